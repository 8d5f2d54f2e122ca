//! Skips or parks an event that a stream's consumer cannot get past.

use rioni_model::subscription::PartitionKey;
use rioni_store::{Parking, StreamKey};

use super::Session;
use crate::subscription::Result;

impl Session {
    pub(super) async fn give_up(&mut self, key: &PartitionKey) -> Result<()> {
        let (Some(event), Some(policy)) = (
            self.schedule.partitions[key].next_event(),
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
        let sends = policy.max_sends;
        let reason = format!("Sent on its own {sends} times and never committed");
        let letters = vec![event.letter(subscription, key, reason)];
        let most = self.sessions.windows.limits().dead_letters;
        let stream = StreamKey {
            subscription,
            id: self.id,
        };
        let store = &self.sessions.store;
        let parking = store.park(stream, key, position, letters, most).await?;
        match parking {
            Parking::Parked => {
                tracing::warn!(%subscription, %key, offset = %position, "parked an event that was never committed");
                self.sessions.wakeups.letter_parked.notify_one();
                self.schedule.info = Some("An event was parked as a dead letter");
            }
            // The store did not park it, since the partition or its cursor has moved. Reload the stream's state.
            Parking::NotDue => {
                self.sessions.mailboxes.mark_stream_stale(self.id);
                return Ok(());
            }
            Parking::Full => {
                tracing::error!(%subscription, most, "the subscription has too many dead letters; the event is sent again instead");
                self.schedule.info = Some("No room for another dead letter: replay or delete some");
                if let Some(partition) = self.schedule.partitions.get_mut(key) {
                    partition.strikes = None;
                }
                return Ok(());
            }
        }
        self.schedule.commit(key, position);
        Ok(())
    }
}
