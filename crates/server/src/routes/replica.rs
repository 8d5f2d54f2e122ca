//! Replication: records that another log has stored.

use axum::{
    Json,
    extract::Request,
    response::{IntoResponse, Response},
};
use rioni_api::PublishItem;
use rioni_bus::publish::Replication;
use rioni_model::{
    replica::{Abilities, ReplicaBatch, ReplicaBatchSize, Replicated},
    rights::{Right, Rights},
};
use rioni_runtime::blocking::off_thread_if_large;

use super::{NamePath, publishing};
use crate::{
    State,
    body::{self, BudgetShare, RequestBody},
    errors,
    extract::{Named, from_json},
    layers::FlowId,
    problem::Problem,
};

/// Of all the records of one request.
const MAX_HEADERS: usize = 1_000_000;

/// Ask whether you may replicate.
#[utoipa::path(get, path = "/event-types/{name}/replica", tag = "events", params(NamePath), responses(
    (status = 200, description = "The right to read or write is needed too.", body = Abilities,
        example = json!({"may_replicate": true, "max_batch_bytes": 67108864, "max_batch_events": 100000})),
    (status = 404, description = "No such event type."),
))]
pub async fn get_replica_abilities(
    bus: State,
    rights: Rights,
    Named(name): Named,
) -> Result<Json<Abilities>, Problem> {
    bus.registry.load_for(&name, &rights, Right::View).await?;
    let limits = bus.publisher.limits();
    Ok(Json(Abilities {
        may_replicate: rights.to_replicate().is_ok(),
        max_batch_bytes: limits.batch_bytes,
        max_batch_events: limits.batch_events,
    }))
}

/// Replicate records.
///
/// They go to the partition of the same number, with their keys, owners and metadata. Those that this source has sent before
/// are skipped. Send a partition's next batch only once the last one is acknowledged.
#[utoipa::path(post, path = "/event-types/{name}/replica", tag = "events", params(NamePath),
    request_body(content = ReplicaBatch, example = json!({"source": "east", "partition": 0, "records": [
        {"offset": "001-0001-000000000000000004", "time_ms": 1710495687000_i64,
         "value": r#"{"metadata":{"eid":"d765de34-09c0-4bbb-8b1e-7160a33a0791","occurred_at":"2024-03-15T09:41:27Z"},"total":19.95}"#},
    ]})),
    responses(
        (status = 200, description = "Every record is stored.", body = Replicated, example = json!({"known": 0})),
        (status = 404, description = "No such event type."),
        (status = 409, description = "Another request for this source and partition is in progress."),
        (status = 422, description = "Nothing is stored. One item for each record, or a problem if no record is at fault.", body = Vec<PublishItem>),
    ),
)]
pub async fn replicate_records(
    bus: State,
    rights: Rights,
    Named(event_type): Named,
    request: Request,
) -> Result<Response, Problem> {
    let request = publishing::unless_overloaded(&bus, request).await?;
    let flow_id = FlowId::of(&request);
    let payload = body::read(request, bus.settings.batch_bytes, &bus.settings.budget).await?;
    let most = bus.publisher.limits().batch_events;
    let (replica_batch, share) =
        off_thread_if_large(payload.bytes.len(), move || parse(payload, most)).await?;
    let share = share.for_work();
    let replication = Replication {
        charge: publishing::charge_to(&share),
        event_type,
        replica_batch,
        flow_id,
        rights,
    };
    match bus.publisher.replicate(replication).await {
        Ok(known) => Ok(Json(Replicated { known }).into_response()),
        Err(error) => publishing::refusal(errors::publish_error(error)?, share.take()),
    }
}

fn parse(
    payload: RequestBody,
    most_records: usize,
) -> Result<(ReplicaBatch, BudgetShare), Problem> {
    let RequestBody { bytes, mut share } = payload;
    let ReplicaBatchSize { records: counts } = from_json(&bytes)?;
    if counts.records > most_records {
        return Err(Problem::too_large(format!(
            "the batch has more than the limit of {most_records} records"
        )));
    }
    if counts.headers > MAX_HEADERS {
        return Err(Problem::too_large(format!(
            "the batch has more than the limit of {MAX_HEADERS} headers"
        )));
    }
    let parsed_bytes = bytes.len() + counts.overhead_bytes();
    share.resize(share.bytes() + parsed_bytes)?;
    let replica_batch = from_json(&bytes)?;
    drop(bytes);
    share.resize(parsed_bytes)?;
    Ok((replica_batch, share))
}
