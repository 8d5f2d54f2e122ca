//! A subscription's cursors: reading, committing and resetting them.

use axum::{
    Json,
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use rioni_api::{
    CommitResult, CommitResults, CursorCommitResult, CursorReset, EventRejection, ParkedEvent,
    ResetQuery, SubscriptionCursors,
};
use rioni_bus::{
    admin::{AuditEntry, Resource},
    subscription::{Operation, Rejected},
};
use rioni_model::{
    errors::{FieldErrors, Invalid},
    id::StreamId,
    quoted,
    rights::Rights,
    subscription::{SubscriptionCursor, draft::CursorDraft},
};
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;
use uuid::Uuid;

use super::{SubscriptionPath, streams::STREAM_ID};
use crate::{
    State,
    extract::{Object, Query},
    headers,
    problem::Problem,
    routes::dry_run::DryRun,
};

/// Each cursor is a write under the subscription's lock.
const MAX_CURSORS: usize = 10_000;

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct StreamIdHeader {
    /// From the stream's reply.
    #[param(
        rename = "X-Nakadi-StreamId",
        format = "uuid",
        example = "b2a7e1c4-6f3d-4c58-9e0a-71d5c8f3a946"
    )]
    text: String,
}

impl<S: Sync> FromRequestParts<S> for StreamIdHeader {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let missing = || Problem::bad_request("The header X-Nakadi-StreamId is missing.");
        let text = headers::text(&parts.headers, STREAM_ID).ok_or_else(missing)?;
        Ok(Self { text: text.into() })
    }
}

impl StreamIdHeader {
    fn id(&self) -> Result<StreamId, Problem> {
        let detail = || format!("The stream id {} is not a UUID.", quoted(&self.text));
        (self.text.parse()).map_err(|_| Problem::unprocessable(detail()))
    }
}

#[derive(Deserialize)]
pub struct CursorDrafts {
    items: Option<Vec<CursorDraft>>,
}

impl CursorDrafts {
    fn checked<T>(
        self,
        check: fn(CursorDraft, &str, &mut FieldErrors) -> Option<T>,
    ) -> Result<Vec<T>, Invalid> {
        let mut errors = FieldErrors::default();
        let items = errors.present("items", self.items).unwrap_or_default();
        errors.require(
            items.len() <= MAX_CURSORS,
            "items",
            format_args!("may have at most {MAX_CURSORS} cursors"),
        );
        let cursors = items
            .into_iter()
            .filter_map(|item| check(item, "items", &mut errors))
            .collect();
        errors.finish_with(Some(cursors))
    }
}

/// Get the committed cursors.
#[utoipa::path(get, path = "/subscriptions/{subscription_id}/cursors", tag = "subscriptions", params(SubscriptionPath), responses(
    (status = 200, description = "One for each partition, or none until the start is fixed.", body = SubscriptionCursors),
    (status = 404, description = "No such subscription."),
))]
pub async fn get_cursors(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
) -> Result<Json<SubscriptionCursors>, Problem> {
    let access = &bus.subscriptions.access;
    let subscription = access
        .get_to_read_cursors(id.subscription_id, &rights)
        .await?;
    let cursors = bus.subscriptions.cursors.committed(&subscription).await?;
    let items = Vec::from_iter(cursors.into_iter().map(|cursor| SubscriptionCursor {
        cursor,
        cursor_token: Uuid::new_v4().to_string(),
    }));
    Ok(Json(SubscriptionCursors { items }))
}

/// Commit cursors.
///
/// A cursor commits everything before it in its partition. Any node takes it, and it is durable before the reply.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/cursors", tag = "subscriptions", params(SubscriptionPath, StreamIdHeader),
    request_body(content = SubscriptionCursors, example = json!({"items": [{
        "event_type": "order.placed", "partition": "0", "offset": "001-0001-000000000000000004",
        "cursor_token": "b75c3102-98a4-4385-a5fd-b96f1d7872f2",
    }]})),
    responses(
        (status = 200, description = "Some cursors were outdated; the others are committed.", body = CommitResults),
        (status = 204, description = "All are committed."),
        (status = 404, description = "No such subscription."),
        (status = 422, description = "Nothing moved: a cursor is wrong, or the stream has ended or does not own its partition."),
    ),
)]
pub async fn commit_cursors(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    stream: StreamIdHeader,
    Object(drafts): Object<CursorDrafts>,
) -> Result<Response, Problem> {
    let sent = drafts.checked(CursorDraft::with_token)?;
    if sent.is_empty() {
        return Err(Problem::unprocessable("Field \"items\" must not be empty"));
    }
    let subscription = id.load(&bus, &rights, Operation::Commit).await?;
    let moved = bus
        .subscriptions
        .committer
        .commit(&subscription, stream.id()?, &sent)
        .await?;
    if moved.iter().all(|moved| *moved) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let result = |(cursor, moved)| CursorCommitResult {
        cursor,
        result: if moved {
            CommitResult::Committed
        } else {
            CommitResult::Outdated
        },
    };
    let items = sent.into_iter().zip(moved).map(result).collect();
    Ok(Json(CommitResults { items }).into_response())
}

/// Park one event, and go on.
///
/// The event becomes a dead letter, and its partition is committed up to it, both or neither. It is safe to repeat.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/reject", tag = "subscriptions", params(SubscriptionPath, StreamIdHeader),
    request_body(content = EventRejection, example = json!({"reason": "no such customer", "cursor": {
        "event_type": "order.placed", "partition": "0", "offset": "001-0001-000000000000000004",
        "cursor_token": "b75c3102-98a4-4385-a5fd-b96f1d7872f2",
    }})),
    responses(
        (status = 200, description = "Parked.", body = ParkedEvent),
        (status = 404, description = "No such subscription."),
        (status = 409, description = "There is no room for another dead letter."),
        (status = 410, description = "The log has no event at the cursor. Commit it to go on."),
        (status = 422, description = "Nothing changed: the cursor or the eid is wrong or committed already, or the stream has ended or does not own the partition."),
    ),
)]
pub async fn reject_event(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    stream: StreamIdHeader,
    Object(EventRejection {
        cursor,
        eid,
        reason,
    }): Object<EventRejection>,
) -> Result<Json<ParkedEvent>, Problem> {
    let subscription = id.load(&bus, &rights, Operation::Stream).await?;
    let rejected = Rejected {
        cursor: cursor.cursor,
        eid,
        reason,
    };
    let letter = (bus.subscriptions.rejections)
        .reject(&subscription, rights, stream.id()?, rejected)
        .await?;
    let dead_letter_id = letter.to_string();
    Ok(Json(ParkedEvent { dead_letter_id }))
}

/// Reset cursors, forwards or backwards.
///
/// All streams end first, which may take a minute. An offset may be `BEGIN`, `END` or a time.
/// A dry run counts the events that would come again, and those that would be skipped.
#[utoipa::path(patch, path = "/subscriptions/{subscription_id}/cursors", tag = "subscriptions", params(SubscriptionPath, ResetQuery, DryRun),
    request_body(content = CursorReset, example = json!({"items": [{"event_type": "order.placed", "partition": "0", "offset": "BEGIN"}]})),
    responses(
        (status = 200, description = "Only for a dry run, which gives a `ResetPlan` as JSON."),
        (status = 204, description = "Reset."),
        (status = 404, description = "No such subscription."),
        (status = 409, description = "Another reset is under way."),
        (status = 422, description = "A cursor is wrong, expired or in the future."),
    ),
)]
pub async fn reset_cursors(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    Query(ResetQuery { drop_waiting }): Query<ResetQuery>,
    DryRun { dry_run }: DryRun,
    Object(drafts): Object<CursorDrafts>,
) -> Result<Response, Problem> {
    let cursors = drafts.checked(CursorDraft::typed)?;
    let subscription = id.load(&bus, &rights, Operation::Reset).await?;
    if dry_run {
        let plan =
            (bus.subscriptions.cursors).plan_reset(&subscription, &cursors, drop_waiting, &rights);
        return Ok(Json(plan.await?).into_response());
    }
    let previous = json!({"items": bus.subscriptions.cursors.committed(&subscription).await?});
    bus.subscriptions
        .cursors
        .reset(&subscription, &cursors, drop_waiting)
        .await?;
    let new = json!({"items": cursors});
    let id = subscription.id;
    let entry = AuditEntry::new(Resource::Cursors, id, Some(&previous), Some(&new));
    bus.audit.record(&rights, entry).await;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// Keep a slow consumer's stream.
///
/// Restarts the stream's commit timeout, and moves no cursor.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/heartbeat", tag = "subscriptions", params(SubscriptionPath, StreamIdHeader), responses(
    (status = 204, description = "The stream goes on."),
    (status = 404, description = "No such subscription."),
    (status = 422, description = "The stream has ended."),
))]
pub async fn send_heartbeat(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    stream: StreamIdHeader,
) -> Result<StatusCode, Problem> {
    let subscription = id.load(&bus, &rights, Operation::Commit).await?;
    bus.subscriptions
        .committer
        .heartbeat(&subscription, stream.id()?)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
