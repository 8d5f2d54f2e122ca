//! Gives each error of the layers below its status. No wildcard arms, so a new one must get its own.

use axum::http::StatusCode;
use rioni_api::PublishItem;
use rioni_bus::{
    catalog::{CatalogError, SchemaLookupError, StorageError},
    publish::{ClaimError, PublishError, ReplicateError},
    registry::{RegistryError, SettingsError},
    stream::StreamError,
    subscription::{
        CommitError, CreateError, DeadLetterError, OpenError, RejectError, ResumeError,
        SubscriptionError,
    },
};
use rioni_log::LogError;
use rioni_metrics::Cause;
use rioni_model::{cursor::CursorError, errors::Invalid, gateway::Feature, rights::Denied};
use rioni_payload::{batch::BatchError, cloud_events::CloudEventError};
use rioni_store::StoreError;

use super::{body::TOO_MANY_BYTES, extract::JsonError, problem::Problem};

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
            | Denied::ReadOnlySource(_)
            | Denied::NoReplicator(_) => Self::forbidden(error),
        }
    }
}

impl From<RegistryError> for Problem {
    fn from(error: RegistryError) -> Self {
        match error {
            RegistryError::NoSuchEventType(_) => Self::not_found(error),
            RegistryError::Contended(_) => Self::unavailable(error),
            RegistryError::LeaseExpired => Self::unavailable(error).caused_by(Cause::Lease),
            RegistryError::Denied(error) => error.into(),
            RegistryError::Invalid(error) => error.into(),
            RegistryError::Store(error) => error.into(),
            RegistryError::Log(error) => error.into(),
        }
    }
}

impl From<CatalogError> for Problem {
    fn from(error: CatalogError) -> Self {
        match error {
            CatalogError::NameTaken(_)
            | CatalogError::Subscribed { .. }
            | CatalogError::Adopted(_)
            | CatalogError::Switching(_) => Self::conflict(error),
            CatalogError::Outdated(_) => Self::new(StatusCode::PRECONDITION_FAILED, error),
            CatalogError::Incompatible(error) => {
                Self::unprocessable(error.detail).proved_by(error.counterexample)
            }
            CatalogError::WouldBreak(error, impact) => {
                Self::from(CatalogError::from(error)).with_impact(impact)
            }
            CatalogError::OldNodes(_) | CatalogError::SourceUnavailable(_) => {
                Self::unavailable(error)
            }
            CatalogError::Registry(error) => error.into(),
            CatalogError::Denied(error) => error.into(),
            CatalogError::Invalid(error) => error.into(),
            CatalogError::Store(error) => error.into(),
            CatalogError::Log(error) => error.into(),
        }
    }
}

impl From<SchemaLookupError> for Problem {
    fn from(error: SchemaLookupError) -> Self {
        match error {
            SchemaLookupError::NoSuchSchema(..) | SchemaLookupError::NoMatchingSchema(_) => {
                Self::not_found(error)
            }
            SchemaLookupError::Catalog(error) => error.into(),
            SchemaLookupError::Invalid(error) => error.into(),
            SchemaLookupError::Store(error) => error.into(),
        }
    }
}

impl From<StorageError> for Problem {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::NoSuchStorage(_) => Self::not_found(error),
            StorageError::IdTaken(_) => Self::conflict(error),
            StorageError::InUse(..) => Self::forbidden(error),
            StorageError::OldNodes(_) => Self::unavailable(error),
            StorageError::Denied(error) => error.into(),
            StorageError::Invalid(error) => error.into(),
            StorageError::Store(error) => error.into(),
        }
    }
}

impl From<SettingsError> for Problem {
    fn from(error: SettingsError) -> Self {
        match error {
            SettingsError::Contended => Self::unavailable(error),
            SettingsError::Denied(error) => error.into(),
            SettingsError::Invalid(error) => error.into(),
            SettingsError::Store(error) => error.into(),
        }
    }
}

impl From<StreamError> for Problem {
    fn from(error: StreamError) -> Self {
        match error {
            StreamError::Cursor(error) => cursor_problem(StatusCode::UNPROCESSABLE_ENTITY, error),
            StreamError::Parameter(error) => error.into(),
            StreamError::Denied(error) => error.into(),
            StreamError::Registry(error) => error.into(),
            StreamError::Log(error) => error.into(),
        }
    }
}

impl From<SubscriptionError> for Problem {
    fn from(error: SubscriptionError) -> Self {
        match error {
            SubscriptionError::NoSuchSubscription(_) => Self::not_found(error),
            SubscriptionError::Resetting
            | SubscriptionError::NoStandby(_)
            | SubscriptionError::WrongMode { .. }
            | SubscriptionError::Secrets(_) => Self::conflict(error),
            SubscriptionError::Unavailable(_) => Self::unavailable(error),
            SubscriptionError::Denied(error) => error.into(),
            SubscriptionError::Stream(error) => error.into(),
            SubscriptionError::Publish(error) => error.into(),
            SubscriptionError::Catalog(error) => error.into(),
            SubscriptionError::Store(error) => error.into(),
        }
    }
}

impl From<CreateError> for Problem {
    fn from(error: CreateError) -> Self {
        match error {
            CreateError::ExistsOtherwise(_) => Self::conflict(error),
            CreateError::Other(error) => error.into(),
        }
    }
}

impl From<OpenError> for Problem {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::Admission(_) | OpenError::InGrace { .. } => Self::conflict(error),
            OpenError::AheadOfLog(_) => Self::new(StatusCode::PRECONDITION_FAILED, error),
            OpenError::Other(error) => error.into(),
        }
    }
}

impl From<CommitError> for Problem {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::NoSuchStream { .. } | CommitError::NotOwned { .. } => {
                Self::unprocessable(error)
            }
            CommitError::Other(error) => error.into(),
        }
    }
}

impl From<RejectError> for Problem {
    fn from(error: RejectError) -> Self {
        match error {
            RejectError::Stream(error) => error.into(),
            RejectError::Committed | RejectError::NoSuchEid(_) => Self::unprocessable(error),
            RejectError::Gone => Self::new(StatusCode::GONE, error),
            RejectError::Full(_) => Self::conflict(error),
            RejectError::Other(error) => error.into(),
        }
    }
}

impl From<DeadLetterError> for Problem {
    fn from(error: DeadLetterError) -> Self {
        match error {
            DeadLetterError::NoSuchDeadLetter(_) => Self::not_found(error),
            DeadLetterError::Replayed(_) => Self::conflict(error),
            DeadLetterError::Other(error) => error.into(),
        }
    }
}

impl From<ResumeError> for Problem {
    fn from(error: ResumeError) -> Self {
        match error {
            ResumeError::NoRights(_) => Self::conflict(error),
            ResumeError::Other(error) => error.into(),
        }
    }
}

impl From<ClaimError> for Problem {
    fn from(error: ClaimError) -> Self {
        match error {
            ClaimError::OtherRequest => Self::unprocessable(error),
            ClaimError::InProgress => Self::conflict(error).retry_soon(),
            ClaimError::Unknowable(_) => Self::new(StatusCode::GONE, error),
        }
    }
}

impl From<CloudEventError> for Problem {
    fn from(error: CloudEventError) -> Self {
        match error {
            CloudEventError::Malformed(cause) => Self::bad_request(cause),
            CloudEventError::Invalid(cause) => Self::unprocessable(cause),
            CloudEventError::NotJson(cause) => Self::unsupported(cause),
            CloudEventError::TooLarge(cause) => Self::too_large(cause),
        }
    }
}

impl From<JsonError> for Problem {
    fn from(error: JsonError) -> Self {
        Self::bad_request(format!("The body is not the expected JSON: {error}"))
    }
}

/// A batch with invalid events is answered with an item for each event, and not with a problem.
pub fn rejected_items(error: PublishError) -> Result<Vec<PublishItem>, Problem> {
    match error {
        PublishError::Refused(BatchError::Rejected(items)) => Ok(items),
        other => Err(other.into()),
    }
}

impl From<PublishError> for Problem {
    fn from(error: PublishError) -> Self {
        match error {
            PublishError::Refused(BatchError::Rejected(_)) => Self::unprocessable(error),
            PublishError::Refused(BatchError::NoMemory) => Self::overloaded(TOO_MANY_BYTES),
            PublishError::Refused(BatchError::Malformed(cause)) => Self::bad_request(cause),
            PublishError::Refused(BatchError::TooLarge(cause)) => Self::too_large(cause),
            PublishError::SchemaRegistry(_) => Self::unavailable(error),
            PublishError::Claim(error) => error.into(),
            PublishError::Denied(error) => error.into(),
            PublishError::Registry(error) => error.into(),
            PublishError::Log(error) => error.into(),
            PublishError::Store(error) => error.into(),
        }
    }
}

/// What replication shares with publishing is answered in the same way.
pub fn publish_error(error: ReplicateError) -> Result<PublishError, Problem> {
    match error {
        ReplicateError::Publish(error) => Ok(error),
        ReplicateError::ReusedOffset(_) => Err(Problem::unprocessable(error)),
        ReplicateError::Invalid(error) => Err(error.into()),
    }
}

/// The status of a bad cursor depends on the route.
pub fn cursor_problem(status: StatusCode, error: CursorError) -> Problem {
    let problem = Problem::new(status, &error);
    if let CursorError::Expired {
        partition,
        oldest_usable,
        ..
    } = error
    {
        return problem.resumable_at(partition, oldest_usable);
    }
    problem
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
                return Self::overloaded("The event log is overloaded; nothing was written.");
            }
            LogError::Refused(cause) => {
                tracing::warn!("{cause}");
                return Self::new(StatusCode::UNPROCESSABLE_ENTITY, cause);
            }
            LogError::NoSuchTopic(_) => {
                "The event type's topic is missing from the event log, or lacks one of its partitions"
            }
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
