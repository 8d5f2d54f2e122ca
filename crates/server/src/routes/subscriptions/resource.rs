//! One subscription, and its stats.

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use rioni_api::{HealthReport, StatsQuery, SubscriptionStats};
use rioni_bus::{
    admin::{AuditEntry, Resource},
    catalog,
    subscription::{Creation, Operation, StatsDetail},
};
use rioni_model::{
    rights::Rights,
    subscription::{Subscription, delivery::Webhook, draft::SubscriptionDraft},
};
use serde::Serialize;

use super::SubscriptionPath;
use crate::{
    Bus, State,
    extract::{Object, Query},
    problem::Problem,
    warnings::Warnings,
};

#[derive(Serialize)]
struct CreatedSubscription {
    #[serde(flatten)]
    subscription: Subscription,
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
}

/// Create a subscription, or find it.
///
/// Its owner, consumer group and event types identify it, so every replica of a service may make this call.
#[utoipa::path(post, path = "/subscriptions", tag = "subscriptions",
    request_body(content = SubscriptionDraft, example = json!(example())),
    responses(
        (status = 200, description = "It exists, and is unchanged.", body = Subscription, headers(("Location" = String))),
        (status = 201, description = "Created. For a webhook, a further member `secret` holds what it signs with, and is not shown again.", body = Subscription, headers(("Location" = String))),
        (status = 409, description = "It exists, with another filter or delivery."),
        (status = 422, description = "A rule is broken, or an event type does not exist."),
    ),
)]
pub async fn create_subscription(
    bus: State,
    rights: Rights,
    Object(draft): Object<SubscriptionDraft>,
) -> Result<Response, Problem> {
    let Creation {
        subscription,
        is_new,
        secret,
    } = bus.subscriptions.catalog.create(draft, &rights).await?;
    let id = subscription.id;
    let mut status = StatusCode::OK;
    if is_new {
        let entry = AuditEntry::new(Resource::Subscription, id, None, Some(&subscription));
        bus.audit.record(&rights, entry).await;
        status = StatusCode::CREATED;
    }
    let path = format!("/subscriptions/{id}");
    let content_location = is_new.then(|| [(header::CONTENT_LOCATION, path.clone())]);
    let location = [(header::LOCATION, path)];
    let warnings = warnings(&bus, None, &subscription, &rights).await;
    let body = Json(CreatedSubscription {
        subscription,
        secret,
    });
    Ok((status, location, content_location, warnings, body).into_response())
}

async fn warnings(
    bus: &Bus,
    before: Option<&Subscription>,
    of: &Subscription,
    rights: &Rights,
) -> Warnings {
    let filter = of.filter.as_deref();
    let mut warnings =
        catalog::filter_warnings(&bus.registry, filter, &of.event_types, rights).await;
    warnings.extend(catalog::path_warnings(&bus.registry, of, rights).await);
    let has_credentials = |of: &Subscription| of.webhook().is_some_and(Webhook::has_credentials);
    if has_credentials(of) && !bus.subscriptions.webhooks.encrypts_secrets() {
        warnings.push(
            "its credentials are stored unencrypted, since the server has no --secrets-key"
                .to_owned(),
        );
    }
    if let Some((old, new)) = before.and_then(Subscription::webhook).zip(of.webhook())
        && old.url != new.url
        && (new.headers.len() < old.headers.len() || old.oauth2.is_some() && new.oauth2.is_none())
    {
        warnings.push(
            "credentials that were not given again are dropped, since the URL has changed"
                .to_owned(),
        );
    }
    Warnings(warnings)
}

/// Get a subscription.
#[utoipa::path(get, path = "/subscriptions/{subscription_id}", tag = "subscriptions", params(SubscriptionPath), responses(
    (status = 200, description = "The subscription.", body = Subscription),
    (status = 404, description = "No such subscription."),
))]
pub async fn get_subscription(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
) -> Result<Json<Subscription>, Problem> {
    Ok(Json(id.load(&bus, &rights, Operation::View).await?))
}

/// Update a subscription.
///
/// Send the whole of it. Only `authorization`, `annotations`, `labels`, `filter`, `on_filter_failure`, `logical_types`, `dead_letter_lifetime_seconds` and the settings in `delivery` may differ.
#[utoipa::path(put, path = "/subscriptions/{subscription_id}", tag = "subscriptions", params(SubscriptionPath),
    request_body(content = SubscriptionDraft, example = json!(example())),
    responses(
        (status = 204, description = "Updated."),
        (status = 404, description = "No such subscription."),
        (status = 422, description = "A rule is broken."),
    ),
)]
pub async fn update_subscription(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    Object(draft): Object<SubscriptionDraft>,
) -> Result<(StatusCode, Warnings, ()), Problem> {
    let (old, new) = bus
        .subscriptions
        .catalog
        .update(id.subscription_id, draft, &rights)
        .await?;
    let entry = AuditEntry::new(Resource::Subscription, old.id, Some(&old), Some(&new));
    bus.audit.record(&rights, entry).await;
    let warnings = warnings(&bus, Some(&old), &new, &rights).await;
    Ok((StatusCode::NO_CONTENT, warnings, ()))
}

/// Delete a subscription with its positions and dead letters.
#[utoipa::path(delete, path = "/subscriptions/{subscription_id}", tag = "subscriptions", params(SubscriptionPath), responses(
    (status = 204, description = "Deleted. Its streams end."),
    (status = 404, description = "No such subscription."),
))]
pub async fn delete_subscription(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
) -> Result<StatusCode, Problem> {
    let old = bus
        .subscriptions
        .catalog
        .delete(id.subscription_id, &rights)
        .await?;
    let entry = AuditEntry::new(Resource::Subscription, old.id, Some(&old), None);
    bus.audit.record(&rights, entry).await;
    Ok(StatusCode::NO_CONTENT)
}

/// Get each partition's owner and lag.
#[utoipa::path(get, path = "/subscriptions/{subscription_id}/stats", tag = "subscriptions", params(SubscriptionPath, StatsQuery), responses(
    (status = 200, description = "By event type.", body = SubscriptionStats),
    (status = 404, description = "No such subscription."),
))]
pub async fn get_subscription_stats(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    Query(query): Query<StatsQuery>,
) -> Result<Json<SubscriptionStats>, Problem> {
    let subscription = id.load(&bus, &rights, Operation::Stats).await?;
    let depth = if query.show_time_lag {
        StatsDetail::TimeLag
    } else {
        StatsDetail::Lag
    };
    Ok(Json(SubscriptionStats {
        items: bus
            .subscriptions
            .stats
            .partitions(&subscription, depth)
            .await?,
        delivery: bus.subscriptions.stats.delivery(&subscription).await?,
    }))
}

/// Get a subscription's health.
///
/// One state with its cause, the figures behind it, and a short history of lag.
#[utoipa::path(get, path = "/subscriptions/{subscription_id}/health", tag = "subscriptions", params(SubscriptionPath), responses(
    (status = 200, description = "Measured for this request.", body = HealthReport),
    (status = 404, description = "No such subscription."),
))]
pub async fn get_subscription_health(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
) -> Result<Json<HealthReport>, Problem> {
    let subscription = id.load(&bus, &rights, Operation::Stats).await?;
    Ok(Json(
        bus.subscriptions
            .stats
            .report(&subscription, &rights)
            .await?,
    ))
}

fn example() -> serde_json::Value {
    serde_json::json!({"owning_application": "billing", "event_types": ["order.placed"], "read_from": "begin"})
}
