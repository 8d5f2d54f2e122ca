//! Running a webhook.

use std::time::Duration;

use axum::{Json, http::StatusCode};
use rioni_api::{ResumeQuery, SecretRotation, WebhookAttempt, WebhookAttempts, WebhookSecret};
use rioni_bus::admin::{AuditEntry, Resource};
use rioni_model::{errors::FieldErrors, rights::Rights};
use serde_json::json;

use super::SubscriptionPath;
use crate::{
    Bus, State,
    extract::{Object, Query},
    problem::Problem,
};

const DAY_SECONDS: u32 = 24 * 3600;

/// Pause a webhook.
///
/// It answers once the requests under way have ended. Events wait in the log, for as long as that keeps them.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/webhook/pause", tag = "subscriptions", params(SubscriptionPath), responses(
    (status = 204, description = "Paused."),
    (status = 404, description = "No such subscription."),
    (status = 409, description = "The subscription is not a webhook."),
))]
pub async fn pause_webhook(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
) -> Result<StatusCode, Problem> {
    bus.subscriptions
        .webhooks
        .pause(id.subscription_id, &rights)
        .await?;
    audit(&bus, &rights, id, "paused").await;
    Ok(StatusCode::NO_CONTENT)
}

/// Resume a webhook.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/webhook/resume", tag = "subscriptions", params(SubscriptionPath, ResumeQuery), responses(
    (status = 204, description = "Running."),
    (status = 404, description = "No such subscription."),
    (status = 409, description = "The subscription is not a webhook, or its principal may not read."),
    (status = 422, description = "It cannot be taken over as it is defined."),
))]
pub async fn resume_webhook(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    Query(ResumeQuery { take_over }): Query<ResumeQuery>,
) -> Result<StatusCode, Problem> {
    bus.subscriptions
        .webhooks
        .resume(id.subscription_id, &rights, take_over)
        .await?;
    let what = if take_over { "taken over" } else { "resumed" };
    audit(&bus, &rights, id, what).await;
    Ok(StatusCode::NO_CONTENT)
}

/// Give a webhook a new secret.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/webhook/secret", tag = "subscriptions", params(SubscriptionPath),
    request_body(content = SecretRotation, example = json!({"overlap_seconds": 3600})),
    responses(
        (status = 200, description = "The new secret.", body = WebhookSecret),
        (status = 404, description = "No such subscription."),
        (status = 409, description = "The subscription is not a webhook."),
        (status = 422, description = "The overlap is out of range."),
    ),
)]
pub async fn rotate_webhook_secret(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    Object(rotation): Object<SecretRotation>,
) -> Result<Json<WebhookSecret>, Problem> {
    let mut errors = FieldErrors::default();
    let allowed = 0..=30 * DAY_SECONDS;
    let seconds = errors.count("overlap_seconds", rotation.overlap_seconds, allowed);
    errors.finish()?;
    let overlap = Duration::from_secs(seconds.unwrap_or(DAY_SECONDS).into());
    let secret = bus
        .subscriptions
        .webhooks
        .rotate_secret(id.subscription_id, &rights, overlap)
        .await?;
    audit(&bus, &rights, id, "secret rotated").await;
    Ok(Json(WebhookSecret { secret }))
}

/// List a webhook's last attempts.
#[utoipa::path(get, path = "/subscriptions/{subscription_id}/webhook/attempts", tag = "subscriptions", params(SubscriptionPath), responses(
    (status = 200, description = "The last 20 requests, newest first. An accepted one may take a second to appear.", body = WebhookAttempts),
    (status = 404, description = "No such subscription."),
    (status = 409, description = "The subscription is not a webhook."),
))]
pub async fn list_webhook_attempts(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
) -> Result<Json<WebhookAttempts>, Problem> {
    let items = (bus.subscriptions.webhooks)
        .attempts(id.subscription_id, &rights)
        .await?;
    Ok(Json(WebhookAttempts { items }))
}

/// Send a test event to a webhook's endpoint.
///
/// It has the webhook's format, signature and credentials, and the header `X-Rioni-Test: true`. It is not sent again.
#[utoipa::path(post, path = "/subscriptions/{subscription_id}/webhook/test", tag = "subscriptions", params(SubscriptionPath), responses(
    (status = 200, description = "How it went, also if the endpoint failed.", body = WebhookAttempt),
    (status = 404, description = "No such subscription."),
    (status = 409, description = "The subscription is not a webhook, or its secrets cannot be read."),
))]
pub async fn test_webhook(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
) -> Result<Json<WebhookAttempt>, Problem> {
    let attempt = (bus.subscriptions.webhooks)
        .test(id.subscription_id, &rights)
        .await?;
    audit(&bus, &rights, id, "tested").await;
    Ok(Json(attempt))
}

async fn audit(bus: &Bus, rights: &Rights, id: SubscriptionPath, what: &str) {
    let id = id.subscription_id;
    let before = json!({"id": id});
    let after = json!({"id": id, "webhook": what});
    let entry = AuditEntry::new(Resource::Subscription, id, Some(&before), Some(&after));
    bus.audit.record(rights, entry).await;
}
