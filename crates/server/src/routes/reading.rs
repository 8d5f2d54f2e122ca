//! The low-level stream, and partitions.

use axum::{
    Json,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use rioni_api::{Consumed, ConsumedOffset, PartitionView, StreamParameters};
use rioni_bus::{
    catalog::filter_warnings,
    stream::{LowLevelRequest, Start, StreamError, sink::Framing},
};
use rioni_model::{
    cursor::{Cursor, CursorError, Offset},
    lenient, quoted,
    rights::{Right, Rights},
};
use rioni_payload::PayloadFormat;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::NamePath;
use crate::{
    State,
    errors::cursor_problem,
    event_source,
    extract::{LastSegment, Named, Query, from_json},
    headers,
    problem::Problem,
    streaming::{self, StreamStart},
    warnings::Warnings,
};

/// One line of a stream.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it is only for the API document")]
struct Batch {
    /// Names the last event of the batch, or a later one that the filter left out.
    cursor: Cursor,
    /// Absent in a keep-alive.
    #[schema(value_type = Option<Vec<Object>>, nullable = false)]
    events: (),
    /// Its member `debug` tells of events on which the filter failed. With `until`, the last line has `ending`.
    #[schema(value_type = Option<Object>, nullable = false)]
    info: (),
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    /// A CEL expression over `event`, such as `event.total > 100`. Only events for which it is true are sent.
    filter: Option<String>,
    /// Where all partitions start, in place of `X-Nakadi-Cursors`: `begin`, `end`, or a time in RFC 3339. Default `end`.
    from: Option<String>,
    /// In place of `from`: all partitions start this many offsets before their end.
    #[serde(default, deserialize_with = "lenient::integer")]
    #[param(minimum = 0)]
    last: Option<i32>,
    /// Stands in for the header `Last-Event-ID` while that is absent.
    last_event_id: Option<String>,
}

/// Stream events.
///
/// One batch on each line. The server keeps no position: reconnect with the last cursor of each partition.
/// With `Accept: text/event-stream` each batch is a Server-Sent Event, whose id holds all of them.
#[utoipa::path(get, path = "/event-types/{name}/events", tag = "events",
    params(
        NamePath,
        StreamParameters,
        Selection,
        ("X-Nakadi-Cursors" = Option<String>, Header, nullable = false, example = r#"[{"partition":"0","offset":"BEGIN"}]"#,
            description = "A JSON array of cursors: only these partitions are read. Without it, all are read from their end."),
        ("Last-Event-ID" = Option<String>, Header, nullable = false,
            description = "With Server-Sent Events: go on after the message with this id, whatever other start is given."),
    ),
    responses(
        (status = 200, description = "The stream.", body = Batch, content_type = streaming::MEDIA_TYPE),
        (status = 404, description = "No such event type."),
        (status = 412, description = "A cursor or the last event id is malformed, expired or in the future."),
        (status = 422, description = "A parameter is out of range, or the filter is not valid."),
    ),
)]
pub async fn stream_events(
    bus: State,
    rights: Rights,
    Named(name): Named,
    Query(parameters): Query<StreamParameters>,
    Query(selection): Query<Selection>,
    opening: StreamStart,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let loaded = bus.streams.load_to_stream(&name, &rights).await?;
    let framing = if event_source::is_preferred(&headers) {
        Framing::ServerSentEvents
    } else {
        Framing::Batches(PayloadFormat::Json)
    };
    let request = LowLevelRequest {
        start: selection.start(&headers, framing)?,
        filter: selection.filter.clone(),
        parameters,
        framing,
    };
    match bus.streams.open(loaded, rights.clone(), request).await {
        Ok(_) if opening.is_head => Ok(opening.head(&bus, framing)),
        Ok(stream) => {
            let first_message = stream.first_message();
            let filter = selection.filter.as_deref();
            let warnings = filter_warnings(&bus.registry, filter, &[name], &rights).await;
            let response = opening.respond(&bus, (framing, first_message), |sink| stream.run(sink));
            Ok((Warnings(warnings), response).into_response())
        }
        Err(StreamError::Cursor(error)) => {
            Err(cursor_problem(StatusCode::PRECONDITION_FAILED, error))
        }
        Err(error) => Err(error.into()),
    }
}

impl Selection {
    /// A reconnect repeats the first request and adds the header, so that must win.
    fn start(&self, headers: &HeaderMap, framing: Framing) -> Result<Start, Problem> {
        let id = headers::text(headers, "last-event-id").filter(|id| !id.is_empty());
        match (framing, id.as_deref().or(self.last_event_id.as_deref())) {
            (Framing::ServerSentEvents, Some(id)) => {
                return id.parse().map(Start::Resume).map_err(|_| {
                    let detail = format!("The Last-Event-ID {} is malformed: send the whole id of a message from this stream.", quoted(id));
                    Problem::new(StatusCode::PRECONDITION_FAILED, detail)
                });
            }
            (Framing::Batches(_), _) if self.last_event_id.is_some() => {
                return Err(Problem::unprocessable(
                    "The parameter last_event_id needs Accept: text/event-stream.",
                ));
            }
            _ => {}
        }
        match (headers.get("x-nakadi-cursors"), self.from.as_deref()) {
            (None, None) => match self.last.map(u32::try_from) {
                None => Ok(Start::All(Offset::End)),
                Some(Ok(offsets)) => Ok(Start::Last(offsets)),
                Some(Err(_)) => Err(Problem::unprocessable(
                    "The parameter last must not be negative.",
                )),
            },
            _ if self.last.is_some() => Err(Problem::unprocessable(
                "The parameter last goes with neither from nor X-Nakadi-Cursors.",
            )),
            (Some(cursors), None) => header_cursors(cursors.as_bytes()).map(Start::Cursors),
            (None, Some(from)) => match from.parse() {
                Ok(offset @ (Offset::Begin | Offset::End | Offset::Time(_))) => {
                    Ok(Start::All(offset))
                }
                _ => Err(Problem::unprocessable(format!(
                    "The parameter from is {}: use begin, end, or a time in RFC 3339, with %2B for a plus sign.",
                    quoted(from)
                ))),
            },
            (Some(_), Some(_)) => Err(Problem::unprocessable(
                "Give either the parameter from or X-Nakadi-Cursors, not both.",
            )),
        }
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
    let views = (bus.streams).partitions(&loaded, &cursors, consumed.with_markers);
    Ok(Json(views.await?))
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
    LastSegment(partition): LastSegment,
    Query(query): Query<ConsumedOffset>,
) -> Result<Json<PartitionView>, Problem> {
    let loaded = bus.registry.load_for(&name, &rights, Right::Read).await?;
    let part_of_a_cursor = query.consumed_offset.is_some();
    let view = (bus.streams).partition(&loaded, partition, query.consumed_offset);
    match view.await {
        Err(StreamError::Cursor(error @ CursorError::NoSuchPartition { .. }))
            if !part_of_a_cursor =>
        {
            Err(Problem::not_found(error))
        }
        view => Ok(Json(view?)),
    }
}
