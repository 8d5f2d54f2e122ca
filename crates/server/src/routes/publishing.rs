//! Publishing events and tombstones.

use std::{sync::Arc, time::Instant};

use axum::{
    Extension, Json,
    body::Body,
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::stream;
use rioni_api::PublishItem;
use rioni_bus::publish::{Charge, Publication, PublishError, Published};
use rioni_metrics::Cause;
use rioni_model::{
    gateway::Feature, name::EventTypeName, rights::Rights, system_types::SystemType,
};
use rioni_payload::{PayloadFormat, batch::BatchKind};
use utoipa::IntoResponses;

use super::{
    DryRun, NamePath, cloud_events, consumer_tag,
    idempotency::{self, KeyHeader},
};
use crate::{
    Bus, State,
    body::{self, BudgetShare, WorkShare},
    errors,
    extract::Named,
    headers::media_type,
    layers::{FlowId, context_for_events},
    problem::Problem,
};

const ITEMS_PER_PIECE: usize = 1000;

#[derive(IntoResponses)]
pub enum PublishReply {
    /// Every event is stored.
    #[response(status = 200, headers(("Idempotent-Replayed" = String,
        description = "`true` if an earlier request with the same `Idempotency-Key` stored them.")))]
    Stored,
    /// The log failed part of the way. One item for each event; send those again that are not `submitted`,
    /// or, with an `Idempotency-Key`, the whole batch.
    #[response(status = 207)]
    Partly(Vec<PublishItem>),
    /// An event was refused, and nothing is stored. One item for each event, or a problem if no event is at fault.
    #[response(status = 422)]
    Refused(Vec<PublishItem>),
}

impl PublishReply {
    /// A long list is written as the client takes it, and counts against `share` until then.
    fn send(self, mut share: BudgetShare) -> Result<Response, Problem> {
        let (status, cause, items) = match self {
            Self::Stored => return Ok(StatusCode::OK.into_response()),
            Self::Partly(items) => (StatusCode::MULTI_STATUS, None, items),
            Self::Refused(items) => {
                let cause = Some(Extension(Cause::InvalidEvent));
                (StatusCode::UNPROCESSABLE_ENTITY, cause, items)
            }
        };
        if items.len() <= ITEMS_PER_PIECE {
            return Ok((status, cause, Json(items)).into_response());
        }
        let counted = share.count_reply(items.iter().map(PublishItem::memory_bytes).sum());
        // A client must hear what was stored, whatever the node holds.
        if cause.is_some() {
            counted?;
        }
        let json = [(header::CONTENT_TYPE, "application/json")];
        Ok((status, cause, json, in_pieces(items, share)).into_response())
    }
}

fn in_pieces(items: Vec<PublishItem>, share: BudgetShare) -> Body {
    let starts = (0..items.len()).step_by(ITEMS_PER_PIECE);
    Body::from_stream(stream::iter(starts.map(move |start| {
        let _counted = &share;
        let end = items.len().min(start + ITEMS_PER_PIECE);
        let mut piece = serde_json::to_vec(&items[start..end])?;
        if start > 0 {
            piece[0] = b',';
        }
        if end < items.len() {
            piece.pop();
        }
        Ok::<_, serde_json::Error>(piece)
    })))
}

pub(super) fn charge_to(share: &Arc<WorkShare>) -> Charge {
    let share = share.clone();
    Arc::new(move |bytes| share.set_work_bytes(bytes))
}

/// Publish a batch of events.
///
/// All events are validated before any is written. The body may also be one object, or one object on each line.
/// CloudEvents 1.0 are taken in structured, batch and binary form, and an Avro `PublishingBatch` as `application/avro-binary`.
#[utoipa::path(post, path = "/event-types/{name}/events", tag = "events",
    params(NamePath, DryRun, ("X-Consumer-Tag" = Option<String>, Header, nullable = false,
        description = "`consumer_subscription_id=UUID`: only that subscription gets the events."), KeyHeader),
    request_body(content = Vec<Object>,
        description = "An event's form follows from its type's category.\n\n\
            `business`: `metadata`, beside the members that the schema describes, as in the example.\n\n\
            `data`: `metadata`, `data_op` (`C`, `U`, `D` or `S`), `data_type`, and `data`, which the schema describes.\n\n\
            `undefined`: only what the schema describes.\n\n\
            `metadata` needs `eid`, a UUID, and `occurred_at`, a time in RFC 3339. With the strategy `user_defined` it also needs `partition`, \
            and in a compacted type `partition_compaction_key`. Readers also get `received_at`, `event_type`, `partition`, `version`, `flow_id` \
            and `published_by`, which the bus adds.",
        example = json!([{
        "metadata": {"eid": "d765de34-09c0-4bbb-8b1e-7160a33a0791", "occurred_at": "2024-03-15T09:41:27Z"},
        "total": 19.95,
    }])),
    responses(PublishReply, (status = 404, description = "No such event type."),
        (status = 409, description = "A request with this `Idempotency-Key` is in progress."),
        (status = 410, description = "It can no longer be known what an unfinished request with this `Idempotency-Key` stored.")),
)]
pub async fn publish_events(
    bus: State,
    rights: Rights,
    Named(name): Named,
    DryRun { dry_run }: DryRun,
    request: Request,
) -> Response {
    publish(&bus, rights, name, BatchKind::Events, dry_run, request).await
}

/// Delete keys from a compacted event type.
///
/// Writes a tombstone for each event's `metadata.partition_compaction_key`.
#[utoipa::path(post, path = "/event-types/{name}/deleted-events", tag = "events", params(NamePath, DryRun, KeyHeader),
    request_body(content = Vec<Object>, example = json!([{"metadata": {"partition_compaction_key": "order-17"}}])),
    responses(PublishReply, (status = 404, description = "No such event type."),
        (status = 409, description = "A request with this `Idempotency-Key` is in progress."),
        (status = 410, description = "It can no longer be known what an unfinished request with this `Idempotency-Key` stored.")),
)]
pub async fn delete_events(
    bus: State,
    rights: Rights,
    Named(name): Named,
    DryRun { dry_run }: DryRun,
    request: Request,
) -> Response {
    publish(&bus, rights, name, BatchKind::Tombstones, dry_run, request).await
}

async fn publish(
    bus: &Bus,
    rights: Rights,
    name: EventTypeName,
    kind: BatchKind,
    dry_run: bool,
    request: Request,
) -> Response {
    let key = request.headers().get(idempotency::KEY).cloned();
    let mut reply = attempt(bus, rights, name.clone(), kind, dry_run, request)
        .await
        .into_response();
    // It tells a client that the key is honoured: other servers pass over it.
    if let Some(key) = key.filter(|_| !dry_run && reply.status().is_success()) {
        reply.headers_mut().insert(idempotency::KEY, key);
    }
    if !dry_run && let Some(counters) = bus.registry.counters(&name) {
        counters.answered_publish(reply.status().as_u16());
    }
    reply
}

async fn attempt(
    bus: &Bus,
    rights: Rights,
    event_type: EventTypeName,
    kind: BatchKind,
    dry_run: bool,
    request: Request,
) -> Result<Response, Problem> {
    let request = unless_overloaded(bus, request).await?;
    let format = PayloadFormat::of_media_type(&media_type(request.headers()));
    let addressee = match kind {
        BatchKind::Events => consumer_tag::addressee(request.headers())?,
        BatchKind::Tombstones => None,
    };
    let KeyHeader { key } = KeyHeader::of(request.headers())?;
    // Despite its name, this feature turns the attaching off.
    let attaches = !dry_run && !(rights.gateway).has(Feature::DlqRedriveEventTypeAttachmentJob);
    let redriven = addressee.filter(|_| attaches && SystemType::Redrive.is(&event_type));
    let flow_id = FlowId::of(&request);
    let trace = context_for_events(&request);
    let form = cloud_events::form(request.headers())?
        .filter(|_| kind == BatchKind::Events && format.is_json());
    let limit = bus.settings.batch_bytes;
    let budget = &bus.settings.budget;
    let payload = match format.is_json() {
        true => body::read(request, limit, budget).await?,
        false => body::read_binary(request, limit, budget).await?,
    };
    let (payload, sent_digest) =
        cloud_events::convert(form, payload, &bus.publisher, key.is_some()).await?;
    let share = payload.share.for_work();
    let publication = Publication {
        charge: charge_to(&share),
        event_type,
        kind,
        body: payload.bytes,
        format,
        sent_digest,
        flow_id,
        trace,
        rights,
        addressee,
        key,
        dry_run,
    };
    // Before the write, since an error must mean that nothing is stored. Only a batch that will be
    // accepted may change the subscription.
    if let Some(subscription) = redriven {
        if let Err(error) = bus.publisher.publish(dry_run_of(&publication)).await {
            return refusal(error, share.take());
        }
        bus.subscriptions
            .dead_letters
            .attach_redrive(subscription)
            .await?;
    }
    let is_reported = !dry_run && publication.rights.gateway.has(Feature::KpiCollection);
    let reported = is_reported.then(|| {
        (
            publication.rights.clone(),
            publication.event_type.clone(),
            Instant::now(),
        )
    });
    let bytes = publication.body.len();
    match bus.publisher.publish(publication).await {
        Ok(Published::All(events)) => {
            if let Some((by, to, started)) = reported {
                (bus.streams.kpis).batch_published(&by, &to, events, bytes, started.elapsed());
            }
            PublishReply::Stored.send(share.take())
        }
        Ok(Published::Earlier) => {
            Ok(([(idempotency::REPLAYED, "true")], StatusCode::OK).into_response())
        }
        Ok(Published::Partly(items)) => PublishReply::Partly(items).send(share.take()),
        Err(error) => refusal(error, share.take()),
    }
}

fn dry_run_of(publication: &Publication) -> Publication {
    Publication {
        event_type: publication.event_type.clone(),
        body: publication.body.clone(),
        flow_id: publication.flow_id.clone(),
        trace: publication.trace.clone(),
        rights: publication.rights.clone(),
        key: None,
        sent_digest: None,
        dry_run: true,
        charge: publication.charge.clone(),
        ..*publication
    }
}

pub(super) async fn unless_overloaded(bus: &Bus, request: Request) -> Result<Request, Problem> {
    if !bus.publisher.is_overloaded() {
        return Ok(request);
    }
    body::discard(request).await;
    let detail = "This node is overloaded; nothing was done.";
    Err(Problem::overloaded(detail))
}

pub(super) fn refusal(error: PublishError, share: BudgetShare) -> Result<Response, Problem> {
    PublishReply::Refused(errors::rejected_items(error)?).send(share)
}
