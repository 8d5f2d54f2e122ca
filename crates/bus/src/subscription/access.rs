//! The rights that each use of a subscription needs.

use rioni_model::{
    rights::{Denied, Right, Rights},
    subscription::{Subscription, delivery::Mode, ending::Ending},
};
use rioni_store::Priority;
use uuid::Uuid;

use super::{Result, SubscriptionError, Subscriptions};

#[derive(Clone, Copy)]
pub enum Use {
    View,
    Stats,
    Manage,
    ReadCursors,
    Commit,
    Reset,
    Stream,
    ReadDeadLetters,
    ManageDeadLetters,
    /// Receiving from a queue, and acknowledging.
    Work,
    /// Creating or changing a filter, a queue or a webhook.
    SetUpDelivery,
    ManageWebhook,
    /// What a webhook does, with its principal's rights.
    Push,
    /// Filling a queue. Its workers' rights are checked when they receive.
    Fill,
}

impl Use {
    /// The rights on the subscription, the one on each event type, and whether the blacklist applies.
    fn needs(self) -> (&'static [Right], Option<Right>, bool) {
        match self {
            Self::View => (&[Right::View], None, false),
            Self::Stats => (&[Right::View], Some(Right::View), false),
            Self::Manage | Self::ManageWebhook => (&[Right::Admin], None, false),
            Self::ReadCursors => (&[Right::View], None, true),
            Self::Commit => (&[Right::Read], None, true),
            Self::Reset => (&[Right::Admin], None, true),
            Self::Fill => (&[], None, false),
            Self::SetUpDelivery => (&[], Some(Right::Read), false),
            Self::Push => (&[], Some(Right::Read), true),
            Self::Stream | Self::Work | Self::ReadDeadLetters => {
                (&[Right::Read], Some(Right::Read), true)
            }
            Self::ManageDeadLetters => (&[Right::Read, Right::Admin], Some(Right::Read), true),
        }
    }
}

impl Subscriptions {
    pub async fn get_for(&self, id: Uuid, rights: &Rights, intent: Use) -> Result<Subscription> {
        let priority = match intent {
            Use::Commit => Priority::Commit,
            _ => Priority::current(),
        };
        let subscription = priority.scope(self.get(id)).await?;
        self.check(&subscription, rights, intent).await?;
        let needs = match intent {
            Use::Stream | Use::Commit => Mode::Stream,
            Use::ManageWebhook => Mode::Webhook,
            _ => return Ok(subscription),
        };
        match subscription.mode() {
            is if is == needs => Ok(subscription),
            is => Err(SubscriptionError::WrongMode { is, needs }),
        }
    }

    pub(super) async fn check(
        &self,
        subscription: &Subscription,
        rights: &Rights,
        intent: Use,
    ) -> Result<()> {
        let (on_subscription, on_event_types, consumes) = intent.needs();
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

    /// Why an open stream could not be opened again.
    pub(super) async fn recheck(
        &self,
        opened: &Subscription,
        rights: &Rights,
    ) -> Result<Option<Ending>> {
        let intent = match opened.mode() {
            Mode::Stream => Use::Stream,
            Mode::Queue => Use::Fill,
            Mode::Webhook => Use::Push,
        };
        match self.get_for(opened.id, rights, intent).await {
            Ok(now) => Ok((!now.delivers_like(opened)).then_some(Ending::Changed)),
            Err(SubscriptionError::Denied(Denied::Blocked(_))) => Ok(Some(Ending::Blocked)),
            Err(SubscriptionError::Denied(_)) => Ok(Some(Ending::Forbidden)),
            Err(SubscriptionError::NoSuchSubscription(_)) => Ok(Some(Ending::Deleted)),
            Err(error) => Err(error),
        }
    }
}
