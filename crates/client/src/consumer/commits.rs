//! Commits what the handler has done, one request at a time, and sends heartbeats while it works.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use reqwest::StatusCode;
use tokio::{sync::Notify, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{ClientError, Result, Retry, SubscriptionClient, views::StreamCursor};

pub struct Commits {
    subscription: SubscriptionClient,
    stream: String,
    state: Mutex<State>,
    more_done: Notify,
}

#[derive(Default)]
struct State {
    /// Received, and not yet done.
    unfinished: usize,
    /// The last that is done in each partition, until it is committed.
    due: HashMap<(String, String), StreamCursor>,
}

fn is_disowned(error: &ClientError) -> bool {
    error.status() == Some(StatusCode::UNPROCESSABLE_ENTITY)
}

impl Commits {
    pub fn new(subscription: SubscriptionClient, stream: String) -> Self {
        Self {
            subscription,
            stream,
            state: Mutex::default(),
            more_done: Notify::new(),
        }
    }

    pub fn note_received(&self) {
        self.state().unfinished += 1;
    }

    pub fn note_done(&self, cursor: StreamCursor) {
        let mut state = self.state();
        state.unfinished -= 1;
        state.due.insert(cursor.partition_key(), cursor);
        self.more_done.notify_one();
    }

    /// A rejection commits its partition, which may then go to another stream.
    pub fn note_rejected(&self, cursor: &StreamCursor) {
        let mut state = self.state();
        state.unfinished -= 1;
        state.due.remove(&cursor.partition_key());
    }

    /// Cancels `over` once the stream can commit no more. It goes on after that, for the handler that is running.
    pub async fn run(self: Arc<Self>, heartbeat_interval: Duration, over: CancellationToken) {
        let commit = async {
            loop {
                self.more_done.notified().await;
                if let Err(error) = self.commit().await {
                    return error;
                }
            }
        };
        let beat = async {
            loop {
                sleep(heartbeat_interval).await;
                let is_working = self.state().unfinished > 0;
                if is_working
                    && let Err(error) = self.subscription.heartbeat(&self.stream).await
                    && is_disowned(&error)
                {
                    return error;
                }
            }
        };
        let error = tokio::select! {
            error = commit => error,
            error = beat => error,
        };
        tracing::warn!("reconnecting: {error}");
        over.cancel();
    }

    /// Tries again through an outage, until all that is done is committed.
    pub async fn commit(&self) -> Result<()> {
        let mut retry = None;
        loop {
            let cursors = Vec::from_iter(self.state().due.values().cloned());
            if cursors.is_empty() {
                return Ok(());
            }
            match self.try_commit(&cursors).await {
                Ok(()) => retry = None,
                // A commit whose reply was lost may have let one partition go. The others are still this stream's.
                Err(error) if is_disowned(&error) && cursors.len() > 1 => {
                    for cursor in cursors {
                        let _ = self.try_commit(&[cursor]).await;
                    }
                    return Err(error);
                }
                Err(error) => {
                    let retry = retry.get_or_insert_with(|| Retry::patient(Duration::MAX));
                    retry.after(error).await?
                }
            }
        }
    }

    async fn try_commit(&self, cursors: &[StreamCursor]) -> Result<()> {
        self.subscription.commit(&self.stream, cursors).await?;
        self.state().due.retain(|_, due| !cursors.contains(due));
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
