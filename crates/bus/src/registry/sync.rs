//! Keeps nodes in step: each refreshes its cache under a lease, and confirms what it has applied.

use std::{sync::Arc, time::Duration};

use rioni_model::name::EventTypeName;
use rioni_store::{Awaited, Priority, Signal, StoreError};
use tokio::{
    sync::{OwnedRwLockReadGuard, broadcast},
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{Loaded, Registry, RegistryError, lease::Term};

const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// A node that has missed this many refreshes is taken to be in trouble.
const ANSWERING_WITHIN: Duration = REFRESH_INTERVAL.saturating_mul(4);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(5);
const ATTEMPTS: usize = 8;
/// Longer than a dead node's switch lasts.
const HOLD_TIMEOUT: Duration = Duration::from_secs(15);

/// The right to write to one revision of an event type. Changes to the type wait for it.
pub struct WritePermit {
    pub loaded: Arc<Loaded>,
    term: Term,
    _running: OwnedRwLockReadGuard<()>,
}

impl Registry {
    /// From the cache. A name that is not there is looked up, so a new type works at once. Waits
    /// while a switch of timeline holds the type up.
    pub async fn load(&self, name: &EventTypeName) -> Result<Arc<Loaded>, RegistryError> {
        if let Some(loaded) = self.cache.get(name).filter(|loaded| !loaded.is_held) {
            return Ok(loaded);
        }
        Box::pin(self.load_when_free(name)).await
    }

    async fn load_when_free(&self, name: &EventTypeName) -> Result<Arc<Loaded>, RegistryError> {
        let deadline = Instant::now() + HOLD_TIMEOUT;
        loop {
            let loaded = self.load_as_it_is(name).await?;
            if !loaded.is_held {
                return Ok(loaded);
            }
            let freed = timeout_at(deadline, loaded.outdated()).await;
            freed.map_err(|_| RegistryError::Contended(name.clone()))?;
        }
    }

    async fn load_as_it_is(&self, name: &EventTypeName) -> Result<Arc<Loaded>, RegistryError> {
        let _turn = self.cache.turn_to_load(name).await;
        for _ in 0..ATTEMPTS {
            let loaded = match self.cache.get(name) {
                // A commit may be waiting for this turn, whoever has it.
                None => self
                    .cache
                    .insert(Priority::Commit.scope(self.get(name)).await?),
                cached => cached,
            };
            if let Some(loaded) = loaded {
                return Ok(loaded);
            }
        }
        Err(RegistryError::Contended(name.clone()))
    }

    /// For a partition that may be newer than this node's cache.
    pub async fn load_covering(
        &self,
        name: &EventTypeName,
        partition: u32,
    ) -> Result<Arc<Loaded>, RegistryError> {
        let loaded = self.load(name).await?;
        if partition < loaded.event_type.partition_count {
            return Ok(loaded);
        }
        // It is not in the cache, so nothing else would ever tell its users to load it again.
        let fresh = Loaded::from(self.get(name).await?);
        fresh.mark_outdated();
        Ok(Arc::new(fresh))
    }

    pub async fn begin_write(&self, name: &EventTypeName) -> Result<WritePermit, RegistryError> {
        for _ in 0..ATTEMPTS {
            let term = self.lease.term().ok_or(RegistryError::LeaseExpired)?;
            let loaded = self.load(name).await?;
            if let Some(running) = loaded.begin_write() {
                return Ok(WritePermit {
                    loaded,
                    term,
                    _running: running,
                });
            }
        }
        Err(RegistryError::Contended(name.clone()))
    }

    /// False if the lease has lapsed since the permit was given: a change may not have waited.
    pub fn still_holds(&self, permit: &WritePermit) -> bool {
        self.lease.term() == Some(permit.term)
    }

    pub(super) async fn refresh(&self) -> Result<(), StoreError> {
        // Timed from before the request, so the lease ends here no later than in the store.
        let (asked_at, leases) = (Instant::now(), self.settings.leases);
        let revision = self
            .store
            .renew_leases(&self.node, leases, self.cache.confirmed_revision())
            .await?;
        if revision != self.cache.revision() {
            self.refresh_gateway().await?;
            self.drop_changed_logs().await?;
            self.cache
                .apply(revision, self.store.event_type_revisions().await?);
        }
        self.lease.extend_to(asked_at + leases.publishing);
        self.stream_lease.extend_to(asked_at + leases.streaming);
        Ok(())
    }

    pub(super) async fn keep_current(&self) {
        let mut signals = self.store.signals();
        let mut failing = false;
        let leases = self.settings.leases;
        let interval = REFRESH_INTERVAL.min(leases.publishing.min(leases.streaming) / 4);
        loop {
            tokio::select! {
                () = sleep(interval) => {}
                () = self.cache.confirmed.notified() => {}
                () = registry_changed(&mut signals) => {}
            }
            let outcome = Priority::Lease.scope(self.refresh()).await;
            match &outcome {
                Err(error) if !failing => {
                    tracing::warn!(%error, "the store does not answer; publishing stops when this node's lease runs out");
                }
                Ok(()) if failing => tracing::info!("the store answers again"),
                _ => {}
            }
            failing = outcome.is_err();
        }
    }

    pub(super) async fn confirm_revisions(&self) {
        loop {
            self.cache.confirm_next().await;
        }
    }

    /// Waits briefly until healthy nodes have applied the revision, so that the caller's next
    /// request sees it on any of them. For changes that a stale node cannot make unsafe.
    pub(super) async fn settle(&self, revision: i64) {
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

    pub(super) async fn await_nodes(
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

async fn registry_changed(signals: &mut broadcast::Receiver<Signal>) {
    while signals
        .recv()
        .await
        .is_ok_and(|signal| signal != Signal::Registry)
    {}
}
