//! A subscription's stream.

use axum::{
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use rioni_api::{FlowParameters, StreamParameters, StreamRequest};
use rioni_bus::stream::{sink::Framing, sse};
use rioni_model::{quoted, rights::Rights, subscription::SubscriptionCursor};
use rioni_payload::PayloadFormat;
use serde_json::json;
use utoipa::ToSchema;

use super::SubscriptionPath;
use crate::{
    Bus, State, event_source,
    extract::{LastSegment, Object, Query},
    headers,
    problem::Problem,
    streaming::{self, StreamStart},
};

pub const STREAM_ID: &str = "x-nakadi-streamid";

/// One line of a subscription's stream.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it is only for the API document")]
struct SubscriptionBatch {
    /// Commit it once the events are processed.
    cursor: SubscriptionCursor,
    /// Absent in a keep-alive.
    #[schema(value_type = Option<Vec<Object>>, nullable = false)]
    events: (),
    /// Its member `debug` is a note for people. The closing line also has `ending`, such as `end_reached`.
    #[schema(value_type = Option<Object>, nullable = false)]
    info: (),
}

/// Stream a subscription's events.
///
/// One batch on each line. The partitions are shared out among all open streams.
/// With `Accept: text/event-stream` each batch is a Server-Sent Event, after one named `start` that has the `stream_id`.
/// With `Accept: application/avro-binary` alone, each is an Avro `ConsumptionBatch`.
#[utoipa::path(get, path = "/subscriptions/{subscription_id}/events", tag = "subscriptions", params(SubscriptionPath, StreamParameters, FlowParameters), responses(
    (status = 200, description = "The stream.", body = SubscriptionBatch, content_type = streaming::MEDIA_TYPE,
        headers(("X-Nakadi-StreamId" = String, description = "Send it with each commit."))),
    (status = 404, description = "No such subscription."),
    (status = 409, description = "No slot is free, or the cursors are being reset."),
    (status = 412, description = "A committed cursor lies beyond the end of its partition."),
    (status = 422, description = "A parameter is out of range."),
))]
pub async fn stream_subscription(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    Query(pacing): Query<StreamParameters>,
    Query(flow): Query<FlowParameters>,
    opening: StreamStart,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let request = StreamRequest {
        pacing,
        flow,
        partitions: None,
    };
    open(&bus, rights, id, request, opening, &headers).await
}

/// Stream a subscription's events, from chosen partitions.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/events", tag = "subscriptions", params(SubscriptionPath),
    request_body(content = StreamRequest, example = json!({"batch_limit": 10, "partitions": [{"event_type": "order.placed", "partition": "0"}]})),
    responses(
        (status = 200, description = "The stream.", body = SubscriptionBatch, content_type = streaming::MEDIA_TYPE,
            headers(("X-Nakadi-StreamId" = String, description = "Send it with each commit."))),
        (status = 404, description = "No such subscription."),
        (status = 409, description = "No slot is free, a partition is claimed, or the cursors are being reset."),
        (status = 412, description = "A committed cursor lies beyond the end of its partition."),
        (status = 422, description = "A parameter or a partition is wrong."),
    ),
)]
pub async fn stream_subscription_by_post(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    opening: StreamStart,
    headers: HeaderMap,
    Object(request): Object<StreamRequest>,
) -> Result<Response, Problem> {
    open(&bus, rights, id, request, opening, &headers).await
}

/// End a stream, and free its partitions.
///
/// Any node takes it. What the stream has not committed goes to the next one at once, and counts as no failure.
#[utoipa::path(delete, path = "/subscriptions/{subscription_id}/streams/{stream_id}", tag = "subscriptions",
    params(SubscriptionPath, ("stream_id" = String, Path, format = "uuid", description = "From the stream's `X-Nakadi-StreamId`, or from the stats.", example = "b2a7e1c4-6f3d-4c58-9e0a-71d5c8f3a946")),
    responses(
        (status = 204, description = "It has ended, now or within the last two hours."),
        (status = 404, description = "No such subscription or stream."),
        (status = 409, description = "The subscription is a queue or a webhook."),
    ),
)]
pub async fn end_stream(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    LastSegment(stream): LastSegment,
) -> Result<StatusCode, Problem> {
    let (subscriptions, id) = (&bus.subscriptions, id.subscription_id);
    subscriptions.access.get_to_end_stream(id, &rights).await?;
    match stream.parse() {
        Ok(stream) if subscriptions.sessions.end(id, stream).await? => Ok(StatusCode::NO_CONTENT),
        _ => Err(Problem::not_found(format!(
            "The subscription has no stream with id {}.",
            quoted(&stream)
        ))),
    }
}

async fn open(
    bus: &Bus,
    rights: Rights,
    id: SubscriptionPath,
    request: StreamRequest,
    opening: StreamStart,
    headers: &HeaderMap,
) -> Result<Response, Problem> {
    let framing = match event_source::is_preferred(headers) {
        true => Framing::ServerSentEvents,
        false => Framing::Batches(accepted_format(headers)),
    };
    let claims = request.partitions.unwrap_or_default();
    let checked = (bus.subscriptions.sessions)
        .check(
            id.subscription_id,
            rights,
            (request.pacing, framing),
            request.flow,
            claims,
        )
        .await?;
    if opening.is_head {
        bus.subscriptions.sessions.check_room(&checked).await?;
        return Ok(opening.head(bus, framing));
    }
    let session = bus.subscriptions.sessions.open(checked).await?;
    let header = [(STREAM_ID, session.id.to_string())];
    // An `EventSource` cannot read headers.
    let first_message = (framing == Framing::ServerSentEvents)
        .then(|| sse::start(None, &json!({"stream_id": session.id})));
    let response = opening.respond(bus, (framing, first_message), |sink| session.run(sink));
    Ok((header, response).into_response())
}

/// JSON, unless the client accepts one other format and nothing else.
fn accepted_format(headers: &HeaderMap) -> PayloadFormat {
    let entries = headers::entries(headers, "accept");
    let names = entries.map(|entry| entry.split(';').next().unwrap_or_default().trim());
    let mut formats = names.map(PayloadFormat::of_media_type);
    let only = formats
        .next()
        .filter(|first| formats.all(|other| other == *first));
    only.unwrap_or(PayloadFormat::Json)
}
