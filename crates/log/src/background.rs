//! The log's own loops, which run until it is closed.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

/// Nothing joins these loops, so this logs which of them has failed.
pub async fn named(worker: &'static str, work: impl Future<Output = ()>) {
    if AssertUnwindSafe(work).catch_unwind().await.is_err() {
        tracing::error!(worker, "a background task of the log has stopped");
    }
}
