//! Whether this node should be sent work. Checked in the background, so a probe waits for nothing.

use std::{
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use rioni_log::Log;
use rioni_store::{Priority, Store};
use tokio::time::{Instant, sleep};

use crate::registry::Registry;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// One slow answer must not take every node out of service at once.
const MAX_SILENCE: Duration = Duration::from_secs(5);

/// What a node needs to serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Store,
    Log,
    Lease,
}

pub struct Readiness {
    store: Store,
    log: Arc<dyn Log>,
    registry: Arc<Registry>,
    store_answered: Mutex<Instant>,
    log_answered: Mutex<Instant>,
    leaving: AtomicBool,
}

impl Readiness {
    /// The store and the log have just been opened, which counts as an answer.
    pub fn new(store: Store, log: Arc<dyn Log>, registry: Arc<Registry>) -> Self {
        Self {
            store,
            log,
            registry,
            store_answered: Instant::now().into(),
            log_answered: Instant::now().into(),
            leaving: false.into(),
        }
    }

    pub async fn run(&self) {
        tokio::join!(
            watch("store", &self.store_answered, || Priority::Lease
                .scope(self.store.ping())),
            watch("log", &self.log_answered, || self.log.ping()),
        );
    }

    /// From now on the node is never ready.
    pub fn leave(&self) {
        self.leaving.store(true, Relaxed);
    }

    /// Empty if the node is ready. Anyone may ask, so the causes are only in the node's own log.
    pub fn faults(&self, needs: &[Need]) -> Vec<&'static str> {
        let is_silent = |answered: &Mutex<Instant>| answered.lock().elapsed() > MAX_SILENCE;
        let fault = |need: &Need| match need {
            Need::Store => is_silent(&self.store_answered).then_some("the store does not answer"),
            Need::Log => is_silent(&self.log_answered).then_some("the log does not answer"),
            Need::Lease => (!self.registry.holds_lease()).then_some("its lease has run out"),
        };
        let stopping = self.leaving.load(Relaxed).then_some("it is stopping");
        let faults = needs.iter().filter_map(fault);
        stopping.into_iter().chain(faults).collect()
    }
}

async fn watch<Answer, Error>(part: &str, answered: &Mutex<Instant>, ping: impl Fn() -> Answer)
where
    Answer: Future<Output = Result<(), Error>>,
    Error: Display,
{
    let mut failing = false;
    loop {
        match ping().await {
            Ok(()) => {
                *answered.lock() = Instant::now();
                if std::mem::take(&mut failing) {
                    tracing::info!(part, "the readiness check passes again");
                }
            }
            Err(error) if !failing => {
                failing = true;
                tracing::warn!(part, %error, "the readiness check fails");
            }
            Err(_) => {}
        }
        sleep(CHECK_INTERVAL).await;
    }
}
