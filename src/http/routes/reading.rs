//! The low-level stream, and partitions.

use axum::{
    Extension, Json,
    http::{HeaderMap, StatusCode},
    response::Response,
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::NamePath;
use crate::{
    http::{
        State,
        errors::cursor_problem,
        extract::{Last, Named, Query, from_json},
        problem::Problem,
        server::Connection,
        streaming,
    },
    model::{
        cursor::{Cursor, CursorError},
        rights::{Right, Rights},
    },
    stream::{PartitionView, StreamError, parameters::StreamParameters},
};

/// One line of a stream.
#[derive(ToSchema)]
#[expect(
    dead_code,
    reason = "it describes lines that are written from stored bytes"
)]
struct Batch {
    /// Names the last event of the batch.
    cursor: Cursor,
    /// Absent in a keep-alive.
    #[schema(value_type = Option<Vec<Object>>, nullable = false)]
    events: (),
}

/// Stream events.
///
/// One batch on each line. The server keeps no position: reconnect with the last cursor of each partition.
#[utoipa::path(get, path = "/event-types/{name}/events", tag = "events",
    params(
        NamePath,
        StreamParameters,
        ("X-Nakadi-Cursors" = Option<String>, Header, nullable = false, example = r#"[{"partition":"0","offset":"BEGIN"}]"#,
            description = "A JSON array of cursors: only these partitions are read. Without it, all are read from their end."),
    ),
    responses(
        (status = 200, description = "The stream.", body = Batch, content_type = streaming::MEDIA_TYPE),
        (status = 404, description = "No such event type."),
        (status = 412, description = "A cursor is malformed, expired or in the future."),
        (status = 422, description = "A parameter is out of range."),
    ),
)]
pub async fn stream_events(
    bus: State,
    rights: Rights,
    Named(name): Named,
    Query(parameters): Query<StreamParameters>,
    Extension(connection): Extension<Connection>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let loaded = bus.streams.load_to_stream(&name, &rights).await?;
    let cursors = headers
        .get("x-nakadi-cursors")
        .map(|value| header_cursors(value.as_bytes()))
        .transpose()?;
    match bus.streams.open(loaded, rights, cursors, parameters).await {
        Ok(stream) => Ok(streaming::respond(&bus, connection, |sink| {
            stream.run(sink)
        })),
        Err(StreamError::Cursor(error)) => {
            Err(cursor_problem(StatusCode::PRECONDITION_FAILED, error))
        }
        Err(error) => Err(error.into()),
    }
}

fn header_cursors(value: &[u8]) -> Result<Vec<Cursor>, Problem> {
    #[derive(Deserialize)]
    #[serde(expecting = "a cursor object")]
    struct Entry {
        partition: Option<String>,
        offset: Option<String>,
    }
    let entries: Vec<Entry> = from_json(value).map_err(|cause| {
        Problem::bad_request(format!(
            "X-Nakadi-Cursors is not a JSON array of cursors: {cause}"
        ))
    })?;
    let cursors = entries.into_iter().map(|entry| {
        Some(Cursor {
            partition: entry.partition?,
            offset: entry.offset?,
        })
    });
    let incomplete = || {
        Problem::new(
            StatusCode::PRECONDITION_FAILED,
            "Each cursor in X-Nakadi-Cursors needs a partition and an offset.",
        )
    };
    cursors.collect::<Option<_>>().ok_or_else(incomplete)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Consumed {
    /// A JSON array of cursors. Their partitions gain `unconsumed_events`.
    cursors: Option<String>,
}

/// List partitions.
#[utoipa::path(get, path = "/event-types/{name}/partitions", tag = "partitions", params(NamePath, Consumed), responses(
    (status = 200, description = "All of them, in numeric order.", body = Vec<PartitionView>),
    (status = 404, description = "No such event type."),
    (status = 422, description = "A cursor is wrong."),
))]
pub async fn list_partitions(
    bus: State,
    rights: Rights,
    Named(name): Named,
    Query(consumed): Query<Consumed>,
) -> Result<Json<Vec<PartitionView>>, Problem> {
    let loaded = bus.registry.load_for(&name, &rights, Right::View).await?;
    let cursors: Vec<Cursor> = from_json(consumed.cursors.as_deref().unwrap_or("[]").as_bytes())
        .map_err(|cause| {
            Problem::unprocessable(format!(
                "The parameter cursors is not a JSON array of cursors: {cause}"
            ))
        })?;
    Ok(Json(bus.streams.partitions(&loaded, &cursors).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ConsumedOffset {
    /// Adds `unconsumed_events`, counted from this offset.
    consumed_offset: Option<String>,
}

/// Get one partition.
#[utoipa::path(get, path = "/event-types/{name}/partitions/{partition}", tag = "partitions",
    params(NamePath, ("partition" = String, Path, description = "The partition's name.", example = "0"), ConsumedOffset),
    responses(
        (status = 200, description = "The partition.", body = PartitionView),
        (status = 404, description = "No such event type or partition."),
        (status = 422, description = "With `consumed_offset`: the offset or the partition is wrong."),
    ),
)]
pub async fn get_partition(
    bus: State,
    rights: Rights,
    Named(name): Named,
    Last(partition): Last,
    Query(query): Query<ConsumedOffset>,
) -> Result<Json<PartitionView>, Problem> {
    let loaded = bus.registry.load_for(&name, &rights, Right::Read).await?;
    let part_of_a_cursor = query.consumed_offset.is_some();
    match bus
        .streams
        .partition(&loaded, partition, query.consumed_offset)
        .await
    {
        Err(StreamError::Cursor(error @ CursorError::NoSuchPartition { .. }))
            if !part_of_a_cursor =>
        {
            Err(Problem::not_found(error))
        }
        view => Ok(Json(view?)),
    }
}
