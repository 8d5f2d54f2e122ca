//! Creating, finding, changing and deleting subscriptions.

use uuid::Uuid;

use super::{Result, SubscriptionError, Subscriptions, cursors::Check};
use crate::{
    clock,
    model::{
        faults::Invalid,
        name::EventTypeName,
        subscription::{ReadFrom, Subscription, draft::SubscriptionDraft},
    },
    registry::RegistryError,
    store::{Insertion, PageStart, Signal, SubscriptionFilter},
};

const ATTEMPTS: usize = 8;
const CONTENDED: SubscriptionError =
    SubscriptionError::Unavailable("The subscription is being changed by other requests");

impl Subscriptions {
    /// Also returns whether it is new. One that exists is returned as it is stored.
    pub async fn create(&self, draft: SubscriptionDraft) -> Result<(Subscription, bool)> {
        let new = draft.create(Uuid::new_v4(), clock::now())?;
        for _ in 0..ATTEMPTS {
            if let Some(stored) = self.store.subscription_like(&new).await? {
                return Ok((stored, false));
            }
            self.check_partitions(&new).await?;
            match self.store.insert_subscription(&new).await? {
                Insertion::Inserted => return Ok((new, true)),
                Insertion::EventTypeGone(name) => return Err(unknown(&name).into()),
                Insertion::Exists => {}
            }
        }
        Err(CONTENDED)
    }

    pub async fn get(&self, id: Uuid) -> Result<Subscription> {
        self.store
            .subscription(id)
            .await?
            .ok_or_else(|| SubscriptionError::NoSuchSubscription(id.to_string()))
    }

    pub async fn list(
        &self,
        filter: &SubscriptionFilter,
        start: PageStart,
        limit: i64,
    ) -> Result<Vec<Subscription>> {
        Ok(self.store.subscriptions(filter, start, limit).await?)
    }

    pub async fn update(&self, id: Uuid, draft: SubscriptionDraft) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let old = self.get(id).await?;
            let new = draft.clone().update(&old, clock::now())?;
            if self.store.replace_subscription(&old, &new).await? {
                self.store.signal(Signal::Subscription(id)).await;
                return Ok(());
            }
        }
        Err(CONTENDED)
    }

    pub async fn delete(&self, id: Uuid) -> Result<()> {
        self.get(id).await?;
        self.store.delete_subscription(id).await?;
        self.store.signal(Signal::Subscription(id)).await;
        Ok(())
    }

    async fn check_partitions(&self, new: &Subscription) -> Result<()> {
        let (mut total, most) = (0, self.limits.partitions);
        for name in &new.event_types {
            total += match self.registry.load(name).await {
                Err(RegistryError::NoSuchEventType(_)) => return Err(unknown(name).into()),
                loaded => loaded?.event_type.partition_count as usize,
            };
            if total > most {
                return Err(Invalid(format!("The event types have more than {most} partitions in all, the most for one subscription")).into());
            }
        }
        if new.read_from == ReadFrom::Cursors {
            let given = self
                .locate_distinct(new, &new.initial_cursors, Check::Readable)
                .await?
                .len();
            if given != total {
                return Err(Invalid(format!("Field \"initial_cursors\" needs one cursor for each of the {total} partitions, and has {given}")).into());
            }
        }
        Ok(())
    }
}

fn unknown(name: &EventTypeName) -> Invalid {
    Invalid(format!(
        "Field \"event_types\" names \"{name}\", which does not exist"
    ))
}
