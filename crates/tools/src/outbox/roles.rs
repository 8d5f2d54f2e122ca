//! An outbox's life: it stands by until it gets the lease, and publishes until it loses it.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    Outbox, bus,
    database::{DatabaseError, Result},
    lease::{Role, Term},
    rows::Rows,
    scheduler,
};

const STANDBY_PAUSE: Duration = Duration::from_millis(500);
const CHECK_PAUSE: Duration = Duration::from_secs(1);
/// After so many checks of the bus have failed, a standby may have better luck.
const FAILED_CHECKS: u32 = 3;
const MEASURING_PAUSE: Duration = Duration::from_secs(2);
/// A measurement reads the whole table, and takes a twentieth of the time at most.
const MEASURING_FACTOR: u32 = 20;

impl Outbox {
    /// Returns after `stop`.
    pub(super) async fn serve(&self, stop: &CancellationToken) {
        while let Some(term) = stop.run_until_cancelled(self.stand_by()).await {
            tracing::info!("this outbox is active");
            self.metrics.set_active(true);
            let ended = tokio::select! {
                ended = scheduler::run(self, &term, stop) => ended,
                error = self.lease.keep(&term) => Err(error),
                released = self.release_when_cut_off() => released,
            };
            self.metrics.set_active(false);
            match ended {
                Ok(()) => {}
                Err(DatabaseError::LeaseLost) => tracing::warn!("this outbox has lost its lease"),
                Err(error) => self.metrics.database.failed(&error),
            }
            stop.run_until_cancelled(sleep(STANDBY_PAUSE)).await;
        }
    }

    /// An outbox that cannot reach the bus does not ask for the lease.
    async fn stand_by(&self) -> Term {
        let mut last_seen = None;
        loop {
            if self.bus_answers().await {
                match self.lease.acquire().await {
                    Ok(Role::Active(term)) => return term,
                    Ok(Role::Standby(active)) => {
                        self.metrics.database.answered();
                        if let Some(caller) = active.filter(|it| last_seen.as_ref() != Some(it)) {
                            self.announce_standby(&caller);
                            last_seen = Some(caller);
                        }
                    }
                    Err(error) => self.metrics.database.failed(&error),
                }
            }
            sleep(STANDBY_PAUSE).await;
        }
    }

    fn announce_standby(&self, active: &str) {
        tracing::info!("this outbox is a standby");
        if active != self.caller {
            tracing::warn!(
                active,
                this = self.caller,
                "the active outbox has other credentials, so a takeover may set a batch aside as in doubt; \
                 give all the same ones, or the same --caller if the bus takes them for one caller"
            );
        }
    }

    async fn release_when_cut_off(&self) -> Result<()> {
        let mut failures = 0;
        while failures < FAILED_CHECKS {
            sleep(CHECK_PAUSE).await;
            failures = if self.bus_answers().await {
                0
            } else {
                failures + 1
            };
        }
        tracing::warn!("this outbox gives up its lease until it reaches the bus");
        self.lease.release().await
    }

    async fn bus_answers(&self) -> bool {
        let answer = bus::check(&self.client).await;
        match &answer {
            Ok(()) => self.metrics.bus.answered(),
            Err(error) => self.metrics.bus.failed(error),
        }
        answer.is_ok()
    }

    /// Never returns. A standby measures too, so the figures are there when no outbox is active.
    pub(super) async fn measure(&self) {
        let (database, tables) = (&self.connection(), &self.tables);
        loop {
            let began_at = Instant::now();
            let backlog = Rows { database, tables }.backlog().await.unwrap_or(None);
            *self.metrics.backlog.lock() = backlog;
            let took = backlog.map_or(Duration::ZERO, |_| began_at.elapsed());
            sleep(MEASURING_PAUSE.max(took * MEASURING_FACTOR)).await;
        }
    }
}
