//! Creating, finding, changing and deleting subscriptions.

use uuid::Uuid;

use super::{Result, SubscriptionError, Subscriptions, Use, cursors::Check};
use crate::{
    clock,
    model::{
        faults::Invalid,
        gateway::Feature,
        name::EventTypeName,
        rights::{Right, Rights},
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
    pub async fn create(
        &self,
        draft: SubscriptionDraft,
        rights: &Rights,
    ) -> Result<(Subscription, bool)> {
        let new = draft.create(Uuid::new_v4(), clock::now())?;
        for _ in 0..ATTEMPTS {
            if let Some(stored) = self.store.subscription_like(&new).await? {
                rights.on_subscription(&stored, Right::View)?;
                return Ok((stored, false));
            }
            rights.unless(Feature::DisableSubscriptionCreation)?;
            rights.not_read_only()?;
            rights.check_section(new.authorization.as_ref(), Feature::ForceSubscriptionAuthz)?;
            rights.on_subscription(&new, Right::View)?;
            self.check_partitions(&new, rights).await?;
            match self.store.insert_subscription(&new).await? {
                Insertion::Inserted => return Ok((new, true)),
                Insertion::EventTypeGone(name) => return Err(unknown(&name).into()),
                Insertion::Exists => {}
            }
        }
        Err(CONTENDED)
    }

    pub(super) async fn get(&self, id: Uuid) -> Result<Subscription> {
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

    /// Returns the subscription as it was, and as it is now.
    pub async fn update(
        &self,
        id: Uuid,
        draft: SubscriptionDraft,
        rights: &Rights,
    ) -> Result<(Subscription, Subscription)> {
        rights.not_read_only()?;
        for _ in 0..ATTEMPTS {
            let old = self.get_for(id, rights, Use::Manage).await?;
            let new = draft.clone().update(&old, clock::now())?;
            rights.check_section(new.authorization.as_ref(), Feature::ForceSubscriptionAuthz)?;
            if self.store.replace_subscription(&old, &new).await? {
                self.store.signal(Signal::Subscription(id)).await;
                return Ok((old, new));
            }
        }
        Err(CONTENDED)
    }

    pub async fn delete(&self, id: Uuid, rights: &Rights) -> Result<Subscription> {
        rights.not_read_only()?;
        let old = self.get_for(id, rights, Use::Manage).await?;
        self.store.delete_subscription(id).await?;
        self.store.signal(Signal::Subscription(id)).await;
        Ok(old)
    }

    async fn check_partitions(&self, new: &Subscription, rights: &Rights) -> Result<()> {
        let (mut total, most) = (0, self.limits.partitions);
        for name in &new.event_types {
            total += match self.registry.load_for(name, rights, Right::View).await {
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
