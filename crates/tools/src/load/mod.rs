//! The benchmark's load: its events, pace and clocks, and the check that every event came back.
//!
//! `rioni bench` drives it over HTTP, and `bench/bare` straight against Kafka.

mod events;
mod ledger;
mod order;
mod phases;
mod plan;
mod report;
#[cfg(test)]
mod tests;

use std::{ops::Range, sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

pub use self::{events::Events, ledger::Ledger, phases::run, plan::Plan};

#[expect(async_fn_in_trait, reason = "a run stays on one thread")]
pub trait Publisher {
    /// How many event types or topics the batches are spread over.
    fn destinations(&self) -> usize;

    /// Returns once the events are acknowledged, with how many times it had to try again.
    async fn publish(
        &self,
        destination: usize,
        events: &Events,
        numbers: Range<u32>,
    ) -> anyhow::Result<u64>;
}

#[expect(async_fn_in_trait, reason = "a run stays on one thread")]
pub trait Reader {
    /// The most events that may wait for a flush timeout, in batches that are not full.
    fn held_back(&self) -> u64;

    /// Opens its stream, and gives the ledger all that comes until the ledger is complete.
    async fn read(&self, ledger: &Arc<Ledger>) -> anyhow::Result<()>;
}

/// Ctrl-C, caught so that a driver can remove what it has made.
pub struct Interrupt(CancellationToken);

impl Interrupt {
    pub fn catch() -> Self {
        let token = CancellationToken::new();
        let caught = token.clone();
        tokio::spawn(async move {
            if tokio::signal::ctrl_c().await.is_ok() {
                caught.cancel();
            }
        });
        Self(token)
    }

    /// `None` if Ctrl-C came first.
    pub async fn unless_caught<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.0.run_until_cancelled(work).await
    }

    /// The same, with some time to finish: a resource cannot be removed if the reply to its creation is lost.
    pub async fn with_grace<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let overdue = async {
            self.0.cancelled().await;
            tokio::time::sleep(Duration::from_secs(10)).await;
        };
        tokio::select! {
            done = work => Some(done),
            () = overdue => None,
        }
    }
}
