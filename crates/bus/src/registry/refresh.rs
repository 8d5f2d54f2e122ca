//! Renews the node's leases, and applies what other nodes have changed.

use std::sync::Arc;

use rioni_store::{Priority, Signal, StoreError};
use tokio::{
    sync::broadcast,
    time::{Instant, sleep},
};

use super::Registry;

impl Registry {
    pub(super) async fn refresh(&self) -> Result<(), StoreError> {
        // Timed from before the request, so the lease ends here no later than in the store.
        let asked_at = Instant::now();
        let confirmed = self.cache.confirmed_revision();
        let revision = self.membership.renew_in_store(confirmed).await?;
        if revision != self.cache.revision() {
            self.policy.refresh().await?;
            self.logs.drop_changed().await?;
            self.cache
                .apply(revision, self.store.event_type_revisions().await?);
        }
        self.membership.extend_from(asked_at);
        Ok(())
    }

    pub(super) async fn keep_current(self: Arc<Self>) {
        let mut signals = self.store.signals();
        let mut failing = false;
        let interval = self.membership.refresh_interval();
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
}

async fn registry_changed(signals: &mut broadcast::Receiver<Signal>) {
    while signals
        .recv()
        .await
        .is_ok_and(|signal| signal != Signal::Registry)
    {}
}
