//! The routes under `/subscriptions`.

mod cursors;
mod dead_letters;
mod items;
mod listing;
mod queues;
mod resource;
mod standbys;
mod streams;
mod webhooks;

use axum::{extract::FromRequestParts, http::request::Parts};
use rioni_bus::subscription::{Operation, SubscriptionError};
use rioni_model::{id::SubscriptionId, rights::Rights, subscription::Subscription};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::policies::{CONSUMER, LEAVING, LONG_POLL, PROGRESS, REPLICA};
use crate::{Bus, extract::segments, policy::IsStream, problem::Problem, router::Routes};

pub fn add_to(routes: Routes) -> Routes {
    routes
        .route(
            CONSUMER,
            routes!(listing::list_subscriptions, resource::create_subscription),
        )
        .route(
            CONSUMER,
            routes!(
                resource::get_subscription,
                resource::update_subscription,
                resource::delete_subscription
            ),
        )
        .route(CONSUMER, routes!(resource::get_subscription_stats))
        .route(CONSUMER, routes!(resource::get_subscription_health))
        .route(
            CONSUMER.stream(IsStream::Yes),
            routes!(
                streams::stream_subscription,
                streams::stream_subscription_by_post
            ),
        )
        .route(
            PROGRESS,
            routes!(
                cursors::get_cursors,
                cursors::commit_cursors,
                cursors::reset_cursors
            ),
        )
        .route(PROGRESS, routes!(cursors::send_heartbeat))
        .route(PROGRESS, routes!(cursors::reject_event))
        .route(REPLICA, routes!(standbys::follow_subscription))
        .route(LEAVING, routes!(streams::end_stream))
        .route(LONG_POLL, routes!(queues::receive_events))
        .route(PROGRESS, routes!(queues::acknowledge_events))
        .route(CONSUMER, routes!(webhooks::pause_webhook))
        .route(CONSUMER, routes!(webhooks::resume_webhook))
        .route(CONSUMER, routes!(webhooks::rotate_webhook_secret))
        .route(CONSUMER, routes!(webhooks::list_webhook_attempts))
        .route(CONSUMER, routes!(webhooks::test_webhook))
        .route(
            CONSUMER,
            routes!(
                dead_letters::list_dead_letters,
                dead_letters::discard_dead_letters
            ),
        )
        .route(CONSUMER, routes!(dead_letters::replay_dead_letters))
        .route(CONSUMER, routes!(dead_letters::replay_dead_letter))
        .route(CONSUMER, routes!(dead_letters::delete_dead_letter))
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub struct SubscriptionPath {
    /// The subscription's id.
    #[param(value_type = String, format = "uuid", example = "038fc871-1d2c-4e2e-aa29-1579e8f2e71f")]
    pub(super) subscription_id: SubscriptionId,
}

impl<S: Sync> FromRequestParts<S> for SubscriptionPath {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let text = segments(parts).await?.swap_remove(0);
        let subscription_id = text
            .parse()
            .map_err(|_| SubscriptionError::NoSuchSubscription(text))?;
        Ok(Self { subscription_id })
    }
}

impl SubscriptionPath {
    async fn load(
        &self,
        bus: &Bus,
        rights: &Rights,
        purpose: Operation,
    ) -> Result<Subscription, Problem> {
        let id = self.subscription_id;
        Ok(bus
            .subscriptions
            .access
            .get_for(id, rights, purpose)
            .await?)
    }
}
