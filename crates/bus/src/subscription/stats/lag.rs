//! The lag of all subscriptions, measured between scrapes so that no scrape waits for it.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rioni_metrics::Sheet;
use rioni_runtime::workers::LogFailure;
use rioni_store::Scope;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::{Stats, lag_report::LagReport};

const LOG_TIMEOUT: Duration = Duration::from_secs(10);

pub struct LagWatch {
    pause: Duration,
    max_subscriptions: i64,
    wanted: Notify,
    latest: Mutex<Option<Arc<LagReport>>>,
}

impl LagWatch {
    pub fn new(pause: Duration, max_subscriptions: u32) -> Self {
        Self {
            pause,
            max_subscriptions: max_subscriptions.into(),
            wanted: Notify::new(),
            latest: Mutex::default(),
        }
    }

    /// Gives the last round's figures and asks for another. A node that nobody scrapes does none.
    pub fn report(&self, sheet: &mut Sheet) {
        self.wanted.notify_one();
        let latest = self.latest.lock().clone();
        if let Some(report) = latest {
            report.write(sheet);
        }
    }

    pub async fn run(self: Arc<Self>, stats: Arc<Stats>) {
        loop {
            self.wanted.notified().await;
            let began = Instant::now();
            let survey = stats
                .survey(Scope::Newest(self.max_subscriptions), LOG_TIMEOUT)
                .await;
            let report = LagReport::new(began, survey.or_log("read positions"));
            *self.latest.lock() = Some(Arc::new(report));
            sleep(self.pause).await;
        }
    }
}
