//! Skips or parks an event that a stream's consumer cannot get past.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::Session;
use crate::{
    clock,
    log::LogError,
    model::subscription::{PartitionKey, dead_letter::DeadLetter},
    schema::avro::is_single_object,
    store::Parking,
    stream::avro::AvroSchemas,
    subscription::Result,
};

impl Session {
    pub(super) async fn give_up(&mut self, key: &PartitionKey) -> Result<()> {
        let (Some(event), Some(policy)) = (
            self.schedule.lanes[key].next_event(),
            self.schedule.rules.policy,
        ) else {
            return Ok(());
        };
        let (subscription, position) = (self.subscription, event.position);
        if !policy.park {
            tracing::warn!(%subscription, %key, offset = %position, "skipping an event that was never committed");
            self.schedule.info = Some("An event was skipped");
            return self.skip(key, position, 0).await;
        }
        let (stored, registry) = (event.original(), self.subscriptions.registry.clone());
        let schemas = AvroSchemas::of(vec![stored.clone()], key.clone(), registry).await?;
        let text: Box<RawValue> = serde_json::from_slice(&schemas.to_json(stored)?)
            .map_err(|_| LogError::Damaged(format!("offset {position} of {key} is not JSON")))?;
        let letter = DeadLetter {
            id: Uuid::new_v4(),
            subscription_id: subscription,
            event_type: key.event_type.clone(),
            partition: key.partition.to_string(),
            offset: position.to_string(),
            reason: format!(
                "Sent on its own {} times and never committed",
                policy.max_sends
            ),
            parked_at: clock::now(),
            replayed_at: None,
            owner: event.owner_attribute(),
            event: text,
            avro: is_single_object(stored).then(|| BASE64_STANDARD.encode(stored)),
        };
        let most = self.subscriptions.limits.dead_letters;
        let parking = self
            .subscriptions
            .store
            .park(self.id, key, position, &letter, most)
            .await?;
        match parking {
            Parking::Parked => {
                tracing::warn!(%subscription, %key, offset = %position, "parked an event that was never committed");
                self.subscriptions.parked.notify_one();
                self.schedule.info = Some("An event was parked as a dead letter");
            }
            Parking::NotDue => {}
            Parking::Full => {
                tracing::error!(%subscription, most, "the subscription has too many dead letters; the event is sent again instead");
                self.schedule.info = Some("No room for another dead letter: replay or delete some");
                if let Some(lane) = self.schedule.lanes.get_mut(key) {
                    lane.strikes = None;
                }
                return Ok(());
            }
        }
        self.schedule.commit(key, position);
        Ok(())
    }
}
