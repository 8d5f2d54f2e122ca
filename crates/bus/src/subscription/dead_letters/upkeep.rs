//! The node's background work on dead letters.

use std::{sync::Arc, time::Duration};

use rioni_model::id::SubscriptionId;
use rioni_runtime::workers::{LogFailure, Workers};
use rioni_store::{Priority, Store};
use tokio::time::sleep;

use super::DeadLetters;
use crate::subscription::Wakeups;

const REMOVAL_INTERVAL: Duration = Duration::from_secs(5);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(2);
const RECOUNT_INTERVAL: Duration = Duration::from_mins(10);
/// Between two steps, so that requests have the store most of the time.
const PAUSE: Duration = Duration::from_millis(50);

impl DeadLetters {
    pub(in crate::subscription) fn spawn_workers(
        self: &Arc<Self>,
        wakeups: Arc<Wakeups>,
        workers: &mut Workers,
    ) {
        let announce = self.clone().announce_all(wakeups);
        workers.spawn("announce dead letters", Priority::Queue.scope(announce));
        let remove = remove_deleted(self.store.clone());
        workers.spawn("remove dead letters", Priority::Queue.scope(remove));
        let expire = remove_expired(self.store.clone());
        workers.spawn("expire dead letters", Priority::Queue.scope(expire));
        let recount = recount(self.store.clone());
        workers.spawn("recount dead letters", Priority::Queue.scope(recount));
    }
}

async fn remove_deleted(store: Store) {
    loop {
        let removed = store.remove_deleted_letters().await;
        let has_removed = removed.or_log("remove dead letters") == Some(true);
        sleep(if has_removed { PAUSE } else { REMOVAL_INTERVAL }).await;
    }
}

async fn remove_expired(store: Store) {
    loop {
        let expired = store
            .expired_letters()
            .await
            .or_log("find expired dead letters");
        let mut removed = 0;
        for (subscription, time_ms) in expired.unwrap_or_default() {
            let letters = store.remove_letters_before(subscription, time_ms).await;
            if let Some(letters @ 1..) = letters.or_log("remove expired dead letters") {
                tracing::info!(%subscription, letters, "removed dead letters past their lifetime");
                removed += letters;
            }
        }
        sleep(if removed > 0 { PAUSE } else { EXPIRY_INTERVAL }).await;
    }
}

async fn recount(store: Store) {
    loop {
        let mut after = SubscriptionId::NIL;
        while let Some(Some(last)) = store.recount_letters(after).await.or_log("recount") {
            after = last;
            sleep(PAUSE).await;
        }
        sleep(RECOUNT_INTERVAL).await;
    }
}
