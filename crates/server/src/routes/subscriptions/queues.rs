//! What the workers of a queue call.

use axum::{Json, response::Response};
use futures_util::stream;
use rioni_api::{AckOutcomes, Acks, LeasedEvents, ReceiveRequest};
use rioni_model::rights::Rights;
use rioni_store::Priority;

use super::{SubscriptionPath, items};
use crate::{State, extract::Object, problem::Problem};

/// Lease events from a queue.
///
/// Nobody else gets them until the lease runs out. It returns as soon as there is at least one.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/receive", tag = "subscriptions", params(SubscriptionPath),
    request_body(content = ReceiveRequest, example = json!({"max_events": 10, "wait_seconds": 20})),
    responses(
        (status = 200, description = "The events, oldest first; none if the wait was in vain.", body = LeasedEvents),
        (status = 404, description = "No such subscription."),
        (status = 409, description = "The subscription is not a queue."),
        (status = 422, description = "A parameter is out of range."),
    ),
)]
pub async fn receive_events(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    Object(request): Object<ReceiveRequest>,
) -> Result<Response, Problem> {
    // A worker that waits keeps its connection, as a stream does.
    let slot = request.may_wait().then(|| bus.settings.stream_slots.take());
    let _slot = slot.transpose()?;
    let receive = (bus.subscriptions.queues).receive(id.subscription_id, &rights, request);
    let leased = Priority::Queue.scope(receive).await?;
    items::respond(stream::iter([Ok(leased)]), "").await
}

/// Accept, release, reject, renew or defer leased events.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/acks", tag = "subscriptions", params(SubscriptionPath),
    request_body(content = Acks, example = json!({"items": [{"receipt": "17-2b5c91e07a4d3f68", "action": "accept"}]})),
    responses(
        (status = 200, description = "One result for each item, in order.", body = AckOutcomes),
        (status = 404, description = "No such subscription."),
        (status = 409, description = "The subscription is not a queue."),
        (status = 422, description = "An item is wrong, and nothing was done."),
    ),
)]
pub async fn acknowledge_events(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    Object(acks): Object<Acks>,
) -> Result<Json<AckOutcomes>, Problem> {
    let acknowledge =
        (bus.subscriptions.queues).acknowledge(id.subscription_id, &rights, acks.items);
    let items = Priority::Queue.scope(acknowledge).await?;
    Ok(Json(AckOutcomes { items }))
}
