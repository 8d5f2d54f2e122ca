//! Gives each error of the layers below its status. No wildcard arms, so a new one must get its own.

use axum::http::StatusCode;
use rioni_bus::{registry::RegistryError, stream::StreamError, subscription::SubscriptionError};
use rioni_log::LogError;
use rioni_metrics::Cause;
use rioni_model::{cursor::CursorError, faults::Invalid, gateway::Feature, rights::Denied};
use rioni_store::StoreError;

use super::problem::Problem;

impl From<Invalid> for Problem {
    fn from(error: Invalid) -> Self {
        Self::unprocessable(error)
    }
}

impl From<Denied> for Problem {
    fn from(error: Denied) -> Self {
        match error {
            Denied::SwitchedOff(Feature::DisableEventTypeCreation) => {
                Self::new(StatusCode::NOT_IMPLEMENTED, error)
            }
            Denied::SwitchedOff(
                Feature::DisableDbWriteOperations | Feature::DisableSubscriptionCreation,
            ) => Self::unavailable(error),
            Denied::SwitchedOff(_)
            | Denied::Forbidden { .. }
            | Denied::Blocked(_)
            | Denied::NoReplicator(_) => Self::forbidden(error),
        }
    }
}

impl From<RegistryError> for Problem {
    fn from(error: RegistryError) -> Self {
        match error {
            RegistryError::NoSuchEventType(_)
            | RegistryError::NoSuchSchema(..)
            | RegistryError::NoMatchingSchema(_)
            | RegistryError::NoSuchStorage(_) => Self::not_found(error),
            RegistryError::NameTaken(_)
            | RegistryError::Subscribed { .. }
            | RegistryError::StorageIdTaken(_)
            | RegistryError::Switching(_) => Self::conflict(error),
            RegistryError::StorageInUse(..) => Self::forbidden(error),
            RegistryError::Contended(_)
            | RegistryError::GatewayContended
            | RegistryError::OldNodes => Self::unavailable(error),
            RegistryError::LeaseExpired => Self::unavailable(error).caused_by(Cause::Lease),
            RegistryError::Denied(error) => error.into(),
            RegistryError::Invalid(error) => error.into(),
            RegistryError::Store(error) => error.into(),
            RegistryError::Log(error) => error.into(),
        }
    }
}

impl From<StreamError> for Problem {
    fn from(error: StreamError) -> Self {
        match error {
            StreamError::Cursor(error) => cursor_problem(StatusCode::UNPROCESSABLE_ENTITY, error),
            StreamError::Parameter(error) => error.into(),
            StreamError::Registry(error) => error.into(),
            StreamError::Log(error) => error.into(),
        }
    }
}

impl From<SubscriptionError> for Problem {
    fn from(error: SubscriptionError) -> Self {
        match error {
            SubscriptionError::NoSuchSubscription(_) | SubscriptionError::NoSuchDeadLetter(_) => {
                Self::not_found(error)
            }
            SubscriptionError::NoRoom(_)
            | SubscriptionError::Resetting
            | SubscriptionError::WrongMode { .. }
            | SubscriptionError::ExistsOtherwise(_)
            | SubscriptionError::Powerless(_) => Self::conflict(error),
            SubscriptionError::NoSuchStream { .. } | SubscriptionError::NotOwned { .. } => {
                Self::unprocessable(error)
            }
            SubscriptionError::AheadOfLog(_) => Self::new(StatusCode::PRECONDITION_FAILED, error),
            SubscriptionError::Unavailable(_) => Self::unavailable(error),
            SubscriptionError::Denied(error) => error.into(),
            SubscriptionError::Stream(error) => error.into(),
            SubscriptionError::Store(error) => error.into(),
        }
    }
}

/// The status of a bad cursor depends on the route.
pub fn cursor_problem(status: StatusCode, error: CursorError) -> Problem {
    let problem = Problem::new(status, &error);
    match error {
        CursorError::Expired {
            partition,
            oldest_usable,
            ..
        } => problem.resumable_at(partition, oldest_usable),
        _ => problem,
    }
}

// The causes of the next two may hold addresses, so they go to the server's log and not to the client.

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        if let StoreError::Locked(id) = error {
            tracing::warn!(%error, "a request gave up waiting");
            let detail = format!("The subscription {id} is locked by other work; try again.");
            return Self::unavailable(detail).caused_by(Cause::Store);
        }
        tracing::error!(%error, "the store failed");
        Self::unavailable(
            "The metadata store is unavailable. The server's log has the cause, under this X-Flow-Id.",
        ).caused_by(Cause::Store)
    }
}

impl From<LogError> for Problem {
    fn from(error: LogError) -> Self {
        let what = match error {
            LogError::Overloaded => {
                return Self::unavailable("The event log is overloaded; nothing was written.")
                    .caused_by(Cause::Overloaded);
            }
            LogError::NoSuchTopic(_) => "The event type's topic is missing from the event log",
            LogError::Damaged(_) => "Stored events are damaged",
            LogError::OutOfRange(_) | LogError::Unavailable(_) => "The event log is unavailable",
        };
        tracing::error!(%error, "the event log failed");
        Self::unavailable(format!(
            "{what}. The server's log has the cause, under this X-Flow-Id."
        ))
        .caused_by(Cause::Log)
    }
}
