//! Makes a busy node hand its batches to the producer together.
//!
//! librdkafka sends one request for each partition, and a request costs both sides far more than
//! an event. A longer linger would fill them too, but would delay a quiet node's events.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A smaller append would spend more on waiting than it saves.
const MIN_BYTES: usize = 16 << 10;
const MAX_BYTES: usize = 2 << 20;
const MAX_WAIT: Duration = Duration::from_millis(8);

#[derive(Default)]
pub struct Gathering {
    /// Of the appends that wait. The first of them decides when all go.
    waiting_bytes: Mutex<Option<usize>>,
    released: Notify,
}

struct Release<'a>(&'a Gathering);

impl Gathering {
    /// Waits only for as long as the node has other work that brings further batches.
    pub async fn join(&self, bytes: usize) {
        if bytes < MIN_BYTES {
            return;
        }
        let released = self.released.notified();
        let before = {
            let mut waiting = self.waiting_bytes.lock();
            let total = waiting.unwrap_or(0) + bytes;
            waiting.replace(total)
        };
        if before.is_some() {
            return released.await;
        }
        let _release = Release(self);
        let started = Instant::now();
        let mut seen = bytes;
        while seen < MAX_BYTES && started.elapsed() < MAX_WAIT {
            tokio::task::yield_now().await;
            match *self.waiting_bytes.lock() {
                Some(now) if now > seen => seen = now,
                _ => break,
            }
        }
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        let mut waiting = self.0.waiting_bytes.lock();
        *waiting = None;
        self.0.released.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn batches_wait_for_the_first_and_go_even_if_it_is_dropped() {
        let gathering = Gathering::default();
        let mut first = Box::pin(gathering.join(MIN_BYTES));
        let mut second = Box::pin(gathering.join(MIN_BYTES));
        assert_eq!((&mut first).now_or_never(), None);
        assert_eq!((&mut second).now_or_never(), None);
        assert_eq!(gathering.join(MIN_BYTES - 1).now_or_never(), Some(()));
        drop(first);
        assert_eq!(second.now_or_never(), Some(()));
        assert_eq!(gathering.join(MAX_BYTES).now_or_never(), Some(()));
    }
}
