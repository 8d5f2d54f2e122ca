//! What became of an event, for whoever waits for it or flushes.

use std::{
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
    task::{Context, Poll},
};

use tokio::sync::oneshot;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    /// Sending it again would not help.
    #[error("the event is refused: {0}")]
    Refused(String),
    #[error("the event is not stored: {0}")]
    NotStored(String),
    /// Sending it again may store it twice.
    #[error("the outcome is unknown, so the event may be stored: {0}")]
    Unknown(String),
    /// From a flush.
    #[error("{count} events failed. Of the first: {first}")]
    Several { count: usize, first: Box<SendError> },
}

impl SendError {
    pub(super) fn stopped() -> Self {
        Self::Unknown("the producer's runtime has stopped".to_owned())
    }
}

/// Resolves once the event is stored, or has failed.
pub struct Receipt(oneshot::Receiver<Outcome>);

pub(super) struct Reply {
    to: oneshot::Sender<Outcome>,
    unseen: Arc<Unseen>,
}

/// A failure that is dropped unread goes to the next flush.
struct Outcome {
    failure: Option<SendError>,
    unseen: Arc<Unseen>,
}

/// The first failure that nobody has been told of, and how many there are.
#[derive(Default)]
pub(super) struct Unseen(Mutex<Option<(SendError, usize)>>);

pub(super) fn pair(unseen: Arc<Unseen>) -> (Reply, Receipt) {
    let (to, outcome) = oneshot::channel();
    (Reply { to, unseen }, Receipt(outcome))
}

impl Reply {
    pub fn give(self, failure: Option<SendError>) {
        let unseen = self.unseen;
        drop(self.to.send(Outcome { failure, unseen }));
    }
}

impl Future for Receipt {
    type Output = Result<(), SendError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|outcome| {
            let failure = outcome.map_err(|_| SendError::stopped())?.failure.take();
            failure.map_or(Ok(()), Err)
        })
    }
}

impl Drop for Outcome {
    fn drop(&mut self) {
        if let Some(failure) = self.failure.take() {
            let mut unseen = self.unseen.0.lock().unwrap_or_else(PoisonError::into_inner);
            unseen.get_or_insert((failure, 0)).1 += 1;
        }
    }
}

impl Unseen {
    pub fn take(&self) -> Result<(), SendError> {
        match self.0.lock().unwrap_or_else(PoisonError::into_inner).take() {
            None => Ok(()),
            Some((only, 1)) => Err(only),
            Some((first, count)) => Err(SendError::Several {
                count,
                first: Box::new(first),
            }),
        }
    }
}
