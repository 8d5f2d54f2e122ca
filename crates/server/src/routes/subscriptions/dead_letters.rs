//! A subscription's parked events.

use axum::{
    Json,
    extract::{FromRequest, Request},
    http::StatusCode,
    response::Response,
};
use rioni_api::{
    DeadLetterPage, DeadLetterQuery, DiscardQuery, Discarded, LetterSelection, ReplayQuery,
    Replayed,
};
use rioni_bus::subscription::{LetterStart, Operation};
use rioni_model::{quoted, rights::Rights};
use serde_json::json;
use utoipa::IntoParams;

use super::{SubscriptionPath, items};
use crate::{
    RouterState, State, body,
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

/// Refuses what may be meant to narrow a selection, and would be ignored.
pub struct OnlySelection;

impl FromRequest<RouterState> for OnlySelection {
    type Rejection = Problem;

    async fn from_request(
        request: Request,
        RouterState(bus): &RouterState,
    ) -> Result<Self, Problem> {
        const KNOWN: [&str; 5] = ["replayed", "parked_from", "parked_before", "filter", "all"];
        let query = request.uri().query().unwrap_or_default().as_bytes();
        for (name, value) in form_urlencoded::parse(query) {
            let rule = match KNOWN.contains(&&*name) {
                false => format!("is not one of: {}", KNOWN.join(", ")),
                true if value.is_empty() => "is empty".to_owned(),
                true => continue,
            };
            return Err(Problem::bad_request(format!(
                "The parameter {} {rule}.",
                quoted(&name)
            )));
        }
        let body = body::read(request, bus.settings.request_bytes, &bus.settings.budget).await?;
        match body.bytes.contains(&b':') {
            true => Err(Problem::bad_request(
                "Letters are selected by query parameters, not in the body.",
            )),
            false => Ok(Self),
        }
    }
}

/// List parked events.
#[utoipa::path(get, path = "/subscriptions/{subscription_id}/dead-letters", tag = "dead-letters", params(SubscriptionPath, Paging, DeadLetterQuery, LetterSelection), responses(
    (status = 200, description = "Oldest first, and at most 100. With a filter, a page may be short or empty and still have a next one.", body = DeadLetterPage),
    (status = 404, description = "No such subscription."),
    (status = 422, description = "The selection is not valid."),
))]
pub async fn list_dead_letters(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    Query(paging): Query<Paging>,
    Query(DeadLetterQuery { after }): Query<DeadLetterQuery>,
    Query(selection): Query<LetterSelection>,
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
        .list(&subscription, rights, selection.clone(), start, page.limit)
        .await?;
    let mut base = format!("/subscriptions/{}/dead-letters?", subscription.id);
    if selection != LetterSelection::default() {
        base += &serde_urlencoded::to_string(&selection).expect("its members are plain values");
        base.push('&');
    }
    let mut links = page.links(&base, letters.next.is_some());
    links.prev.take_if(|_| selection.filter.is_some());
    if let Some((link, key)) = links.next.as_mut().zip(letters.next) {
        link.href += &format!("&after={key}");
    }
    let mut more_members = format!(r#","_links":{}"#, json!(links));
    if letters.filter_failures > 0 {
        more_members += &format!(r#","filter_failures":{}"#, letters.filter_failures);
    }
    items::respond(letters.items, &more_members).await
}

/// Replay the parked events that have not been replayed: all, or a selection.
///
/// They reach this subscription alone, with cursors of `nakadi.dead.letter.redrive`. A letter that cannot be replayed is passed over.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/dead-letters/replay", tag = "dead-letters", params(SubscriptionPath, LetterSelection), responses(
    (status = 200, description = "They are on their way.", body = Replayed),
    (status = 404, description = "No such subscription."),
    (status = 422, description = "The selection is not valid."),
))]
pub async fn replay_dead_letters(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    Query(selection): Query<LetterSelection>,
    _: OnlySelection,
) -> Result<Json<Replayed>, Problem> {
    let subscription = id.load(&bus, &rights, Operation::ManageDeadLetters).await?;
    Ok(Json(
        bus.subscriptions
            .dead_letters
            .replay_all(&subscription, selection, &rights)
            .await?,
    ))
}

/// Delete parked events: a selection, or all.
#[utoipa::path(delete, path = "/subscriptions/{subscription_id}/dead-letters", tag = "dead-letters", params(SubscriptionPath, LetterSelection, DiscardQuery), responses(
    (status = 200, description = "Deleted.", body = Discarded),
    (status = 404, description = "No such subscription."),
    (status = 422, description = "The selection is not valid, or nothing is selected."),
))]
pub async fn discard_dead_letters(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    Query(selection): Query<LetterSelection>,
    Query(DiscardQuery { all }): Query<DiscardQuery>,
    _: OnlySelection,
) -> Result<Json<Discarded>, Problem> {
    let subscription = id.load(&bus, &rights, Operation::ManageDeadLetters).await?;
    if !all && selection == LetterSelection::default() {
        return Err(Problem::unprocessable(
            "Select letters with replayed, parked_from, parked_before or filter, or give all=true.",
        ));
    }
    let discard = (bus.subscriptions.dead_letters).discard_all(&subscription, selection, &rights);
    Ok(Json(discard.await?))
}

/// Replay one parked event, even if it has been replayed before.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/dead-letters/{dead_letter_id}/replay", tag = "dead-letters", params(SubscriptionPath, LetterPath, ReplayQuery), responses(
    (status = 200, description = "It is on its way.", body = Replayed),
    (status = 404, description = "No such subscription or dead letter."),
    (status = 409, description = "With `once`: it has been replayed before."),
    (status = 422, description = "It cannot be replayed."),
))]
pub async fn replay_dead_letter(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    LastSegment(letter): LastSegment,
    Query(ReplayQuery { once }): Query<ReplayQuery>,
) -> Result<Json<Replayed>, Problem> {
    let subscription = id.load(&bus, &rights, Operation::ManageDeadLetters).await?;
    let replay = bus
        .subscriptions
        .dead_letters
        .replay(&subscription, &letter, once, &rights);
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
