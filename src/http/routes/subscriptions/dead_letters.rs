//! A subscription's parked events.

use axum::{Json, http::StatusCode};
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use super::Id;
use crate::{
    http::{
        State,
        extract::{Last, Query},
        links::{Links, Page, Paging},
        problem::Problem,
    },
    model::{rights::Rights, subscription::dead_letter::DeadLetter},
    subscription::Use,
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

#[derive(Serialize, ToSchema)]
pub struct DeadLetterPage {
    items: Vec<DeadLetter>,
    #[serde(rename = "_links")]
    links: Links,
}

#[derive(Serialize, ToSchema)]
pub struct Replayed {
    /// How many events were replayed.
    #[schema(example = 1)]
    replayed: usize,
}

/// List parked events.
#[utoipa::path(get, path = "/subscriptions/{subscription_id}/dead-letters", tag = "dead-letters", params(Id, Paging), responses(
    (status = 200, description = "Oldest first, and at most 100.", body = DeadLetterPage),
    (status = 404, description = "No such subscription."),
))]
pub async fn list_dead_letters(
    bus: State,
    rights: Rights,
    id: Id,
    Query(paging): Query<Paging>,
) -> Result<Json<DeadLetterPage>, Problem> {
    let page = paging.page()?;
    let page = Page {
        limit: page.limit.min(MAX_PAGE),
        ..page
    };
    let subscription = bus
        .subscriptions
        .get_for(id.subscription_id, &rights, Use::ReadDeadLetters)
        .await?;
    let mut items = bus
        .subscriptions
        .dead_letters(&subscription, page.offset, page.limit + 1)
        .await?;
    let links = page.links(
        &format!("/subscriptions/{}/dead-letters?", subscription.id),
        items.len() as i64 > page.limit,
    );
    items.truncate(page.limit as usize);
    items.retain(|letter| letter.is_visible_to(&rights));
    Ok(Json(DeadLetterPage { items, links }))
}

/// Replay all parked events that have not been replayed.
///
/// They reach this subscription alone, with cursors of `nakadi.dead.letter.redrive`.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/dead-letters/replay", tag = "dead-letters", params(Id), responses(
    (status = 200, description = "They are on their way.", body = Replayed),
    (status = 404, description = "No such subscription."),
))]
pub async fn replay_dead_letters(
    bus: State,
    rights: Rights,
    id: Id,
) -> Result<Json<Replayed>, Problem> {
    let subscription = bus
        .subscriptions
        .get_for(id.subscription_id, &rights, Use::ManageDeadLetters)
        .await?;
    Ok(Json(Replayed {
        replayed: bus.subscriptions.replay_all(&subscription, &rights).await?,
    }))
}

/// Replay one parked event, even if it has been replayed before.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/dead-letters/{dead_letter_id}/replay", tag = "dead-letters", params(Id, LetterPath), responses(
    (status = 200, description = "It is on its way.", body = Replayed),
    (status = 404, description = "No such subscription or dead letter."),
))]
pub async fn replay_dead_letter(
    bus: State,
    rights: Rights,
    id: Id,
    Last(letter): Last,
) -> Result<Json<Replayed>, Problem> {
    let subscription = bus
        .subscriptions
        .get_for(id.subscription_id, &rights, Use::ManageDeadLetters)
        .await?;
    bus.subscriptions
        .replay(
            bus.subscriptions
                .dead_letter(&subscription, &letter, &rights)
                .await?,
        )
        .await?;
    Ok(Json(Replayed { replayed: 1 }))
}

/// Delete a parked event.
#[utoipa::path(delete, path = "/subscriptions/{subscription_id}/dead-letters/{dead_letter_id}", tag = "dead-letters", params(Id, LetterPath), responses(
    (status = 204, description = "Deleted."),
    (status = 404, description = "No such subscription or dead letter."),
))]
pub async fn delete_dead_letter(
    bus: State,
    rights: Rights,
    id: Id,
    Last(letter): Last,
) -> Result<StatusCode, Problem> {
    let subscription = bus
        .subscriptions
        .get_for(id.subscription_id, &rights, Use::ManageDeadLetters)
        .await?;
    bus.subscriptions
        .discard(
            &bus.subscriptions
                .dead_letter(&subscription, &letter, &rights)
                .await?,
        )
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
