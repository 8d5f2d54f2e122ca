//! What can go wrong with any use of a subscription, and what with only one operation.

use rioni_log::LogError;
use rioni_model::{
    cursor::CursorError,
    errors::Invalid,
    id::{StreamId, SubscriptionId},
    quoted,
    rights::Denied,
    subscription::{PartitionKey, assignment::AdmissionError, delivery::Mode, ending::Ending},
    timestamp::Timestamp,
};
use rioni_store::StoreError;

use crate::{
    catalog::CatalogError, publish::PublishError, registry::RegistryError, stream::StreamError,
};

#[derive(Debug, thiserror::Error)]
pub enum SubscriptionError {
    #[error("Subscription with id {} does not exist.", quoted(.0))]
    NoSuchSubscription(String),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("This call needs the delivery mode {needs}, and the subscription's is {is}.")]
    WrongMode { is: Mode, needs: Mode },
    #[error("The subscription's cursors are being reset; try again.")]
    Resetting,
    #[error(
        "The subscription {0} has this id, or this owner, group and event types, and does not follow the source's. Delete it here to have a copy kept in its place."
    )]
    NoStandby(SubscriptionId),
    #[error(
        "The webhook cannot be used: {0}. Give the node the key, or rotate the webhook's secret and give its credentials again."
    )]
    Secrets(String),
    #[error("{0}; try again.")]
    Unavailable(&'static str),
    #[error(transparent)]
    Stream(#[from] StreamError),
    #[error(transparent)]
    Publish(#[from] PublishError),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

macro_rules! from_stream_causes {
    ($($cause:ty),+) => {$(
        impl From<$cause> for SubscriptionError {
            fn from(error: $cause) -> Self {
                Self::Stream(error.into())
            }
        }
    )+};
}
from_stream_causes!(CursorError, Invalid, LogError, RegistryError);

#[derive(Debug, thiserror::Error)]
pub enum CreateError {
    #[error(
        "The subscription {0} has this owner, group and event types, but another filter or delivery, other credentials, or another lifetime of dead letters. Update it with PUT or rioni apply, or use another consumer_group."
    )]
    ExistsOtherwise(SubscriptionId),
    #[error(transparent)]
    Other(SubscriptionError),
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Admission(AdmissionError),
    #[error(
        "{refusal} But the stream {stream} has ended or disconnected, and only waits out the grace in which it may still commit. Try again soon, or free its slot with DELETE /subscriptions/{subscription}/streams/{stream}. A stream that opens with grace_seconds=0 leaves no such wait when it disconnects."
    )]
    InGrace {
        refusal: AdmissionError,
        subscription: SubscriptionId,
        stream: StreamId,
    },
    #[error(
        "The committed cursor of {0} lies beyond the partition's end, so the log has lost events or was replaced. Reset the cursor."
    )]
    AheadOfLog(PartitionKey),
    #[error(transparent)]
    Other(SubscriptionError),
}

#[derive(Debug, thiserror::Error)]
pub enum CommitError {
    #[error("Session with stream id {stream} not found{}", .ending.map(|ending| format!(". It has ended: {}.", ending.explanation())).unwrap_or_default())]
    NoSuchStream {
        stream: StreamId,
        ending: Option<Ending>,
    },
    #[error("Stream {stream} does not own {key}.")]
    NotOwned { stream: StreamId, key: PartitionKey },
    #[error(transparent)]
    Other(SubscriptionError),
}

#[derive(Debug, thiserror::Error)]
pub enum RejectError {
    #[error(transparent)]
    Stream(CommitError),
    #[error(
        "The event is committed already, so it was not parked. Reject a partition's events in their order, and before you commit past them."
    )]
    Committed,
    #[error("No uncommitted event up to this cursor has the eid {}.", quoted(.0))]
    NoSuchEid(String),
    #[error(
        "The log has no event at this cursor; retention or compaction may have removed it. Commit the cursor to go on."
    )]
    Gone,
    #[error("The subscription has {0} dead letters, which is the most: replay or delete some.")]
    Full(i64),
    #[error(transparent)]
    Other(SubscriptionError),
}

#[derive(Debug, thiserror::Error)]
pub enum DeadLetterError {
    #[error("The subscription has no dead letter with id {}.", quoted(.0))]
    NoSuchDeadLetter(String),
    #[error("This dead letter was replayed at {0}.")]
    Replayed(Timestamp),
    #[error(transparent)]
    Other(SubscriptionError),
}

#[derive(Debug, thiserror::Error)]
pub enum ResumeError {
    #[error(
        "The webhook cannot be resumed with its own rights. {0} With take_over=true it gets yours."
    )]
    NoRights(String),
    #[error(transparent)]
    Other(SubscriptionError),
}

macro_rules! from_common_causes {
    ($($operation:ty),+) => {$(
        impl<E: Into<SubscriptionError>> From<E> for $operation {
            fn from(error: E) -> Self {
                Self::Other(error.into())
            }
        }
    )+};
}
from_common_causes!(
    CreateError,
    OpenError,
    CommitError,
    RejectError,
    DeadLetterError,
    ResumeError
);
