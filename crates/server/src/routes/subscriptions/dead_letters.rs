//! A subscription's parked events.

use axum::{Json, http::StatusCode, response::Response};
use rioni_api::{DeadLetterPage, DeadLetterQuery, Replayed};
use rioni_bus::subscription::{LetterStart, Operation};
use rioni_model::rights::Rights;
use serde_json::json;
use utoipa::IntoParams;

use super::{SubscriptionPath, items};
use crate::{
    State,
    extract::{LastSegment, Query},
    links::Paging,
    problem::Problem,
};

/// Each item holds a whole event.
const MAX_PAGE: i64 = 100;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it describes the placeholder in the API document")]
struct LetterPath {
    /// The dead letter's id.
    #[param(format = "uuid", example = "5c1f7a30-2b8e-4d69-a4c7-93e0d6b1f825")]
    dead_letter_id: String,
}

/// List parked events.
#[utoipa::path(get, path = "/subscriptions/{subscription_id}/dead-letters", tag = "dead-letters", params(SubscriptionPath, Paging, DeadLetterQuery), responses(
    (status = 200, description = "Oldest first, and at most 100.", body = DeadLetterPage),
    (status = 404, description = "No such subscription."),
))]
pub async fn list_dead_letters(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    Query(paging): Query<Paging>,
    Query(DeadLetterQuery { after }): Query<DeadLetterQuery>,
) -> Result<Response, Problem> {
    let mut page = paging.page()?;
    page.limit = page.limit.min(MAX_PAGE);
    let start = match after.map(|after| after.parse()) {
        None => LetterStart::Offset(page.offset),
        Some(Ok(key)) => LetterStart::After(key),
        Some(Err(())) => {
            return Err(Problem::bad_request(
                "The parameter after is not one from a link.",
            ));
        }
    };
    let subscription = id.load(&bus, &rights, Operation::ReadDeadLetters).await?;
    let letters = bus
        .subscriptions
        .dead_letters
        .list(&subscription, rights, start, page.limit)
        .await?;
    let base = format!("/subscriptions/{}/dead-letters?", subscription.id);
    let mut links = page.links(&base, letters.next.is_some());
    if let Some((link, key)) = links.next.as_mut().zip(letters.next) {
        link.href += &format!("&after={key}");
    }
    items::respond(letters.items, &format!(r#","_links":{}"#, json!(links))).await
}

/// Replay all parked events that have not been replayed.
///
/// They reach this subscription alone, with cursors of `nakadi.dead.letter.redrive`. A letter that cannot be replayed is passed over.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/dead-letters/replay", tag = "dead-letters", params(SubscriptionPath), responses(
    (status = 200, description = "They are on their way.", body = Replayed),
    (status = 404, description = "No such subscription."),
))]
pub async fn replay_dead_letters(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
) -> Result<Json<Replayed>, Problem> {
    let subscription = id.load(&bus, &rights, Operation::ManageDeadLetters).await?;
    Ok(Json(
        bus.subscriptions
            .dead_letters
            .replay_all(&subscription, &rights)
            .await?,
    ))
}

/// Replay one parked event, even if it has been replayed before.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/dead-letters/{dead_letter_id}/replay", tag = "dead-letters", params(SubscriptionPath, LetterPath), responses(
    (status = 200, description = "It is on its way.", body = Replayed),
    (status = 404, description = "No such subscription or dead letter."),
    (status = 422, description = "It cannot be replayed."),
))]
pub async fn replay_dead_letter(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    LastSegment(letter): LastSegment,
) -> Result<Json<Replayed>, Problem> {
    let subscription = id.load(&bus, &rights, Operation::ManageDeadLetters).await?;
    let replay = bus
        .subscriptions
        .dead_letters
        .replay(&subscription, &letter, &rights);
    Ok(Json(replay.await?))
}

/// Delete a parked event.
#[utoipa::path(delete, path = "/subscriptions/{subscription_id}/dead-letters/{dead_letter_id}", tag = "dead-letters", params(SubscriptionPath, LetterPath), responses(
    (status = 204, description = "Deleted."),
    (status = 404, description = "No such subscription or dead letter."),
))]
pub async fn delete_dead_letter(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    LastSegment(letter): LastSegment,
) -> Result<StatusCode, Problem> {
    let subscription = id.load(&bus, &rights, Operation::ManageDeadLetters).await?;
    bus.subscriptions
        .dead_letters
        .discard(&subscription, &letter, &rights)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
