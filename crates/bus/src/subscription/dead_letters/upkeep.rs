//! The node's background work on dead letters.

use std::time::Duration;

use tokio::time::sleep;
use uuid::Uuid;

use crate::subscription::Subscriptions;

const REMOVAL_INTERVAL: Duration = Duration::from_secs(5);
const RECOUNT_INTERVAL: Duration = Duration::from_mins(10);
/// Between two steps, so that requests have the store most of the time.
const PAUSE: Duration = Duration::from_millis(50);

impl Subscriptions {
    /// A step that fails is made again in the next round.
    pub(in crate::subscription) async fn tend_dead_letters(&self) {
        let remove = async {
            loop {
                let has_removed = self.store.remove_deleted_letters().await.unwrap_or(false);
                sleep(if has_removed { PAUSE } else { REMOVAL_INTERVAL }).await;
            }
        };
        let recount = async {
            loop {
                let mut after = Uuid::nil();
                while let Ok(Some(last)) = self.store.recount_letters(after).await {
                    after = last;
                    sleep(PAUSE).await;
                }
                sleep(RECOUNT_INTERVAL).await;
            }
        };
        tokio::join!(self.announce_dead_letters(), remove, recount);
    }
}
