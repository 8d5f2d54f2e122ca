//! Waiting with a deadline.

use std::time::Duration;

/// Only a failing test waits this long, so it is generous enough for a busy machine.
const DEADLINE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Awaits the future, and fails the test if `what` does not happen in time.
pub async fn within_deadline<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future)
        .await
        .unwrap_or_else(|_| panic!("waited {DEADLINE:?} in vain for {what}"))
}

/// Repeats the check until it holds.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    within_deadline(what, async {
        while !holds().await {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    })
    .await;
}
