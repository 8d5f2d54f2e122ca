//! The routes under `/subscriptions`.

mod cursors;
mod dead_letters;
mod items;
mod listing;
mod queues;
mod resource;
mod streams;
mod webhooks;

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use rioni_bus::subscription::SubscriptionError;
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};
use uuid::Uuid;

use crate::{Bus, extract::segments, problem::Problem};

pub fn router() -> OpenApiRouter<Arc<Bus>> {
    OpenApiRouter::new()
        .routes(routes!(
            listing::list_subscriptions,
            resource::create_subscription
        ))
        .routes(routes!(
            resource::get_subscription,
            resource::update_subscription,
            resource::delete_subscription
        ))
        .routes(routes!(resource::get_subscription_stats))
        .routes(routes!(
            streams::stream_subscription,
            streams::stream_subscription_by_post
        ))
        .routes(routes!(
            cursors::get_cursors,
            cursors::commit_cursors,
            cursors::reset_cursors
        ))
        .routes(routes!(cursors::send_heartbeat))
        .routes(routes!(queues::receive_events))
        .routes(routes!(queues::acknowledge_events))
        .routes(routes!(webhooks::pause_webhook))
        .routes(routes!(webhooks::resume_webhook))
        .routes(routes!(webhooks::rotate_webhook_secret))
        .routes(routes!(dead_letters::list_dead_letters))
        .routes(routes!(dead_letters::replay_dead_letters))
        .routes(routes!(dead_letters::replay_dead_letter))
        .routes(routes!(dead_letters::delete_dead_letter))
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Id {
    /// The subscription's id.
    #[param(value_type = String, format = "uuid", example = "038fc871-1d2c-4e2e-aa29-1579e8f2e71f")]
    subscription_id: Uuid,
}

impl<S: Sync> FromRequestParts<S> for Id {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let text = segments(parts)
            .await?
            .into_iter()
            .next()
            .unwrap_or_default();
        let subscription_id = text
            .parse()
            .map_err(|_| SubscriptionError::NoSuchSubscription(text))?;
        Ok(Self { subscription_id })
    }
}
