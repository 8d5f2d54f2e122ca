//! This node among the others: its leases, and waiting until the others have applied a change.

use std::time::Duration;

use derive_new::new;
use rioni_store::{Awaited, Leases, Signal, Store, StoreError};
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use super::lease::{Lease, Term};

const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// A node that has missed this many refreshes is taken to be in trouble.
const ANSWERING_WITHIN: Duration = REFRESH_INTERVAL.saturating_mul(4);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(new)]
pub struct Membership {
    store: Store,
    lengths: Leases,
    #[new(value = "Uuid::new_v4().to_string()")]
    node: String,
    #[new(default)]
    write_lease: Lease,
    #[new(default)]
    stream_lease: Lease,
}

impl Membership {
    pub fn node(&self) -> &str {
        &self.node
    }

    /// False while this node may have missed a change to an event type.
    pub fn holds_lease(&self) -> bool {
        self.write_term().is_some()
    }

    pub fn write_term(&self) -> Option<Term> {
        self.write_lease.term()
    }

    /// `None` while other nodes may have taken this node's streams for dead.
    pub fn stream_term(&self) -> Option<Term> {
        self.stream_lease.term()
    }

    /// Gives up the leases, so that no change waits for this node.
    pub async fn leave(&self) -> Result<(), StoreError> {
        self.store.remove_node(&self.node).await
    }

    pub(super) fn refresh_interval(&self) -> Duration {
        REFRESH_INTERVAL.min(self.lengths.publishing.min(self.lengths.streaming) / 4)
    }

    /// Reports the revision that this node has applied, and returns the registry's.
    pub(super) async fn renew_in_store(&self, confirmed: i64) -> Result<i64, StoreError> {
        (self.store.renew_leases(&self.node, self.lengths, confirmed)).await
    }

    pub(super) fn extend_from(&self, start: Instant) {
        self.write_lease.extend_to(start + self.lengths.publishing);
        self.stream_lease.extend_to(start + self.lengths.streaming);
    }

    /// Waits briefly until healthy nodes have applied the revision, so that the caller's next
    /// request sees it on any of them. For changes that a stale node cannot make unsafe.
    pub(crate) async fn await_healthy_nodes(&self, revision: i64) {
        let settled = timeout(
            SETTLE_TIMEOUT,
            self.await_nodes(revision, Awaited::SeenWithin(ANSWERING_WITHIN)),
        )
        .await;
        if !matches!(settled, Ok(Ok(()))) {
            tracing::warn!(
                revision,
                "not every node has confirmed a change to the registry yet"
            );
        }
    }

    pub(crate) async fn await_nodes(
        &self,
        revision: i64,
        awaited: Awaited,
    ) -> Result<(), StoreError> {
        self.store.signal(Signal::Registry).await;
        let mut pause = Duration::from_millis(2);
        while self.store.nodes_behind(revision, awaited).await? > 0 {
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
        Ok(())
    }
}
