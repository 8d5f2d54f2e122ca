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
use rioni_runtime::workers::Workers;
use rioni_store::{Priority, Store};
use tokio::time::{Instant, sleep};

use crate::registry::Membership;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// One slow answer must not take every node out of service at once.
const MAX_SILENCE: Duration = Duration::from_secs(5);

/// What a node needs to serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependency {
    Store,
    Log,
    Lease,
}

pub struct Readiness {
    membership: Arc<Membership>,
    store_answered: Arc<Mutex<Instant>>,
    log_answered: Arc<Mutex<Instant>>,
    leaving: AtomicBool,
}

impl Readiness {
    /// The store and the log have just been opened, which counts as an answer.
    pub fn start(
        store: Store,
        log: Arc<dyn Log>,
        membership: Arc<Membership>,
        workers: &mut Workers,
    ) -> Self {
        let store_answered = Arc::new(Mutex::new(Instant::now()));
        let log_answered = Arc::new(Mutex::new(Instant::now()));
        let answered = store_answered.clone();
        workers.spawn("ping the store", async move {
            watch("store", &answered, || Priority::Lease.scope(store.ping())).await;
        });
        let answered = log_answered.clone();
        workers.spawn("ping the log", async move {
            watch("log", &answered, || log.ping()).await;
        });
        Self {
            membership,
            store_answered,
            log_answered,
            leaving: false.into(),
        }
    }

    /// From now on the node is never ready.
    pub fn leave(&self) {
        self.leaving.store(true, Relaxed);
    }

    /// Empty if the node is ready. Anyone may ask, so the causes are only in the node's own log.
    pub fn failures(&self, dependencies: &[Dependency]) -> Vec<&'static str> {
        let is_silent = |answered: &Mutex<Instant>| answered.lock().elapsed() > MAX_SILENCE;
        let failure = |dependency: &Dependency| match dependency {
            Dependency::Store => {
                is_silent(&self.store_answered).then_some("the store does not answer")
            }
            Dependency::Log => is_silent(&self.log_answered).then_some("the log does not answer"),
            Dependency::Lease => {
                (!self.membership.holds_lease()).then_some("its lease has run out")
            }
        };
        let stopping = self.leaving.load(Relaxed).then_some("it is stopping");
        let failures = dependencies.iter().filter_map(failure);
        stopping.into_iter().chain(failures).collect()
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
