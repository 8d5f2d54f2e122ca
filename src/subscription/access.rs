//! The rights that each use of a subscription needs.

use uuid::Uuid;

use super::{Result, SubscriptionError, Subscriptions};
use crate::model::{
    rights::{Denied, Right, Rights},
    subscription::{Subscription, ending::Ending},
};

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
}

impl Use {
    /// The rights on the subscription, the one on each event type, and whether the blacklist applies.
    fn needs(self) -> (&'static [Right], Option<Right>, bool) {
        match self {
            Self::View => (&[Right::View], None, false),
            Self::Stats => (&[Right::View], Some(Right::View), false),
            Self::Manage => (&[Right::Admin], None, false),
            Self::ReadCursors => (&[Right::View], None, true),
            Self::Commit => (&[Right::Read], None, true),
            Self::Reset => (&[Right::Admin], None, true),
            Self::Stream | Self::ReadDeadLetters => (&[Right::Read], Some(Right::Read), true),
            Self::ManageDeadLetters => (&[Right::Read, Right::Admin], Some(Right::Read), true),
        }
    }
}

impl Subscriptions {
    pub async fn get_for(&self, id: Uuid, rights: &Rights, intent: Use) -> Result<Subscription> {
        let subscription = self.get(id).await?;
        let (on_subscription, on_event_types, consumes) = intent.needs();
        for right in on_subscription {
            rights.on_subscription(&subscription, *right)?;
        }
        if let Some(right) = on_event_types {
            for name in &subscription.event_types {
                rights.on_event_type(&self.registry.load(name).await?.event_type, right)?;
            }
        }
        if consumes {
            rights.not_blocked_from_consuming(&subscription.event_types)?;
        }
        Ok(subscription)
    }

    /// Why an open stream could not be opened again.
    pub(super) async fn recheck(&self, id: Uuid, rights: &Rights) -> Result<Option<Ending>> {
        match self.get_for(id, rights, Use::Stream).await {
            Ok(_) => Ok(None),
            Err(SubscriptionError::Denied(Denied::Blocked(_))) => Ok(Some(Ending::Blocked)),
            Err(SubscriptionError::Denied(_)) => Ok(Some(Ending::Forbidden)),
            Err(SubscriptionError::NoSuchSubscription(_)) => Ok(Some(Ending::Deleted)),
            Err(error) => Err(error),
        }
    }
}
