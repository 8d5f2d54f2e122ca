//! Makes one request of a webhook out of leased events.

use std::sync::Arc;

use rioni_model::{
    id::SubscriptionId,
    name::EventTypeName,
    subscription::{Subscription, delivery::Webhook, window::Receipt},
};
use rioni_payload::{Text, paths::Projection, schema::avro::Rendering};
use rioni_runtime::{blocking::off_thread_if_large, clock};
use rioni_store::StoredAttempt;
use tokio::time::Instant;

use super::message;
use crate::{
    registry::Registry,
    subscription::window::{Leased, texts_of},
    webhook::{DeliveryError, Endpoint},
};

pub struct Target {
    pub id: SubscriptionId,
    pub webhook: Webhook,
    event_types: Vec<EventTypeName>,
    endpoint: Endpoint,
    rendering: Rendering,
    projection: Option<Projection>,
    registry: Arc<Registry>,
}

/// A request that has ended.
pub struct Attempt {
    pub receipts: Vec<Receipt>,
    pub record: StoredAttempt,
    pub failure: Option<DeliveryError>,
}

impl Target {
    pub fn new(
        subscription: &Subscription,
        webhook: &Webhook,
        endpoint: Endpoint,
        registry: Arc<Registry>,
    ) -> Self {
        Self {
            id: subscription.id,
            webhook: webhook.clone(),
            event_types: subscription.event_types.clone(),
            endpoint,
            rendering: Rendering::asked(subscription.logical_types),
            projection: webhook.fields.as_deref().map(Projection::of),
            registry,
        }
    }

    pub async fn post(self: Arc<Self>, batch: Vec<Leased>, lease_end: Instant) -> Attempt {
        let (at, began) = (clock::now(), Instant::now());
        let receipts = Vec::from_iter(batch.iter().map(|event| event.receipt));
        let first = &batch[0].entry;
        let (cursor, attempt) = (first.key.cursor(first.position), first.attempts);
        let outcome = self.send(batch, lease_end).await;
        let record = StoredAttempt {
            at,
            duration_ms: began.elapsed().as_millis() as u32,
            status: outcome
                .as_ref()
                .map_or_else(|failure| failure.status, |status| Some(*status)),
            cause: outcome.as_ref().err().map(|failure| failure.cause.clone()),
            cursor,
            events: receipts.len(),
            attempt,
        };
        Attempt {
            receipts,
            record,
            failure: outcome.err(),
        }
    }

    async fn send(
        self: Arc<Self>,
        batch: Vec<Leased>,
        lease_end: Instant,
    ) -> Result<u16, DeliveryError> {
        let mut texts = texts_of(&batch, self.rendering, &self.registry).await.map_err(|error| {
            tracing::warn!(%error, subscription = %self.id, "cannot convert a webhook's events");
            DeliveryError::new("its events could not be converted from Avro")
        })?;
        let bytes = batch.iter().map(|event| event.entry.size_bytes).sum();
        let target = self.clone();
        let message = off_thread_if_large(bytes, move || {
            let events = batch.iter().zip(&texts);
            let origins =
                Vec::from_iter(events.map(|(event, text)| event.origin(text, &target.event_types)));
            if let Some(projection) = &target.projection {
                texts
                    .iter_mut()
                    .for_each(|text| *text = Text::Whole(projection.apply(&text.whole()).into()));
            }
            message::compose(target.id, &target.webhook, &batch, &origins, texts)
                .signed(&target.endpoint.secrets)
        })
        .await;
        // After a freeze or a slow commit, another node may have sent these events, and later ones.
        let left = lease_end.checked_duration_since(Instant::now());
        let left =
            left.ok_or_else(|| DeliveryError::new("its lease ran out before it was sent"))?;
        self.endpoint
            .post(message, self.webhook.timeout().min(left))
            .await
    }
}
