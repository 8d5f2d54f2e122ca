//! Adding partitions underneath subscriptions.

use tokio::time::Instant;

use super::{Result, SubscriptionError, Subscriptions, reset::ENDING_PATIENCE};
use crate::model::{
    event_type::EventType,
    name::EventTypeName,
    rights::{Right, Rights},
    subscription::ending::Ending,
};

impl Subscriptions {
    /// Returns the event type as it was, and as it is now.
    /// Every step may be done again, so repeating a call that failed finishes it.
    pub async fn repartition(
        &self,
        name: &EventTypeName,
        count: u32,
        rights: &Rights,
    ) -> Result<(EventType, EventType)> {
        rights.not_read_only()?;
        let old = self.registry.get(name).await?.event_type;
        rights.on_gateway(Right::Write)?;
        self.registry.check_growth(&old, count)?;
        for subscription in self.store.subscriptions_to(name).await? {
            match self.start(&subscription).await {
                Err(SubscriptionError::NoSuchSubscription(_)) => {}
                started => started?,
            }
        }
        let new = self.registry.grow(name, count).await?;

        // Taking a roster adds the new positions. Streams end, as in Nakadi, so that clients that
        // name their partitions look again.
        let mut asked = Vec::new();
        for subscription in self.store.subscriptions_to(name).await? {
            if let Some(mut roster) = self.store.roster(subscription.id).await? {
                asked.push((
                    subscription.id,
                    roster.ask_members_to_end(Ending::Repartitioned).await?,
                ));
                roster.save().await?;
            }
        }
        let deadline = Instant::now() + ENDING_PATIENCE;
        for (subscription, streams) in asked {
            self.await_endings(subscription, &streams, deadline).await?;
        }
        Ok((old, new))
    }
}
