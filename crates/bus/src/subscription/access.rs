//! The rights that each use of a subscription needs.

use std::sync::Arc;

use derive_new::new;
use rioni_model::{
    id::SubscriptionId,
    rights::{Caller, Denied, Right, Rights},
    subscription::{Subscription, delivery::Mode, ending::Ending},
};
use rioni_store::{DeliveryState, Priority, Store};

use super::{Result, SubscriptionError};
use crate::{
    registry::{Registry, RegistryError},
    stream::StreamError,
};

#[derive(Clone, Copy)]
pub enum Operation {
    View,
    Stats,
    Manage,
    ReadCursors,
    /// What a relay does to keep a standby in step.
    Replicate,
    Commit,
    Reset,
    Stream,
    /// Ending someone else's stream.
    Evict,
    ReadDeadLetters,
    ManageDeadLetters,
    /// Receiving from a queue, and acknowledging.
    Work,
    /// Creating or changing a filter, a queue or a webhook.
    SetUpDelivery,
    ViewWebhook,
    ManageWebhook,
    /// What a webhook does, with its principal's rights.
    Push,
    /// Filling a queue. Its workers' rights are checked when they receive.
    Fill,
}

impl Operation {
    /// The rights on the subscription, the one on each event type, and whether the blacklist applies.
    fn needs(self) -> (&'static [Right], Option<Right>, bool) {
        match self {
            Self::View => (&[Right::View], None, false),
            Self::Stats | Self::ViewWebhook => (&[Right::View], Some(Right::View), false),
            Self::Manage | Self::ManageWebhook | Self::Evict => (&[Right::Admin], None, false),
            Self::ReadCursors => (&[Right::View], None, true),
            Self::Commit => (&[Right::Read], None, true),
            Self::Reset => (&[Right::Admin], None, true),
            Self::Fill => (&[], None, false),
            Self::SetUpDelivery | Self::Replicate => (&[], Some(Right::Read), false),
            Self::Push => (&[], Some(Right::Read), true),
            Self::Stream | Self::Work | Self::ReadDeadLetters => {
                (&[Right::Read], Some(Right::Read), true)
            }
            Self::ManageDeadLetters => (&[Right::Read, Right::Admin], Some(Right::Read), true),
        }
    }
}

/// Finds a subscription for a caller who may use it.
#[derive(new)]
pub struct SubscriptionAccess {
    store: Store,
    registry: Arc<Registry>,
}

impl SubscriptionAccess {
    pub async fn get_for(
        &self,
        id: SubscriptionId,
        rights: &Rights,
        operation: Operation,
    ) -> Result<Subscription> {
        let priority = match operation {
            Operation::Commit => Priority::Commit,
            _ => Priority::current(),
        };
        let subscription = priority.scope(self.get(id)).await?;
        self.check(&subscription, rights, operation).await?;
        let needs = match operation {
            Operation::Stream | Operation::Commit | Operation::Evict => Mode::Stream,
            Operation::ViewWebhook | Operation::ManageWebhook => Mode::Webhook,
            _ => return Ok(subscription),
        };
        match subscription.mode() {
            is if is == needs => Ok(subscription),
            is => Err(SubscriptionError::WrongMode { is, needs }),
        }
    }

    /// A replicator sees all events of the types that it may read, and so also how far their consumers have come.
    pub async fn get_to_read_cursors(
        &self,
        id: SubscriptionId,
        rights: &Rights,
    ) -> Result<Subscription> {
        match self.get_for(id, rights, Operation::ReadCursors).await {
            Err(SubscriptionError::Denied(Denied::Forbidden { .. }))
                if rights.to_replicate().is_ok() =>
            {
                self.get_for(id, rights, Operation::Replicate).await
            }
            found => found,
        }
    }

    /// Its readers may end a stream, as they may commit for one. So may its admins, as a reset does.
    pub async fn get_to_end_stream(
        &self,
        id: SubscriptionId,
        rights: &Rights,
    ) -> Result<Subscription> {
        match self.get_for(id, rights, Operation::Commit).await {
            Err(SubscriptionError::Denied(_)) => self.get_for(id, rights, Operation::Evict).await,
            found => found,
        }
    }

    pub(super) async fn check(
        &self,
        subscription: &Subscription,
        rights: &Rights,
        operation: Operation,
    ) -> Result<()> {
        let (on_subscription, on_event_types, consumes) = operation.needs();
        for right in on_subscription {
            rights.on_subscription(subscription, *right)?;
        }
        if let Some(right) = on_event_types {
            for name in &subscription.event_types {
                rights.on_event_type(&self.registry.load(name).await?.event_type, right)?;
            }
        }
        if consumes {
            rights.not_blocked_from_consuming(&subscription.event_types)?;
        }
        Ok(())
    }

    /// `None` if the caller may.
    pub async fn refusal(
        &self,
        subscription: &Subscription,
        rights: &Rights,
        operation: Operation,
    ) -> Result<Option<Denied>> {
        match self.check(subscription, rights, operation).await {
            Err(SubscriptionError::Denied(denied)) => Ok(Some(denied)),
            // The subscription has gone with it, since it was read.
            Err(SubscriptionError::Stream(StreamError::Registry(
                RegistryError::NoSuchEventType(name),
            ))) => Ok(Some(Denied::Forbidden {
                caller: rights.name().to_owned(),
                right: Right::View,
                resource: format!("event-type:{name}"),
            })),
            checked => checked.map(|()| None),
        }
    }

    /// Why an open stream has to end, if its rights or its subscription have changed.
    pub(super) async fn recheck(
        &self,
        opened: &Subscription,
        rights: &Rights,
    ) -> Result<Option<Ending>> {
        let operation = match opened.mode() {
            Mode::Stream => Operation::Stream,
            Mode::Queue => Operation::Fill,
            Mode::Webhook => Operation::Push,
        };
        match self.get_for(opened.id, rights, operation).await {
            Ok(now) => Ok((!now.delivers_like(opened)).then_some(Ending::Changed)),
            Err(SubscriptionError::Denied(Denied::Blocked(_))) => Ok(Some(Ending::Blocked)),
            Err(SubscriptionError::Denied(_)) => Ok(Some(Ending::Forbidden)),
            Err(SubscriptionError::NoSuchSubscription(_)) => Ok(Some(Ending::Deleted)),
            Err(error) => Err(error),
        }
    }

    /// It checks no right.
    pub async fn get(&self, id: SubscriptionId) -> Result<Subscription> {
        self.store
            .subscription(id)
            .await?
            .ok_or_else(|| SubscriptionError::NoSuchSubscription(id.to_string()))
    }

    pub(super) async fn delivery_state(&self, id: SubscriptionId) -> Result<DeliveryState> {
        let state = self.store.delivery_state(id).await?;
        state.ok_or_else(|| SubscriptionError::NoSuchSubscription(id.to_string()))
    }

    pub(super) fn rights_of(&self, state: &DeliveryState) -> Rights {
        self.registry.policy.rights(
            state
                .principal
                .clone()
                .map_or(Caller::Anyone, Caller::Bearer),
        )
    }
}
