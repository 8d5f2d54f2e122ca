//! Trying again, for a bounded time, after transient errors.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{ClientError, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Retry {
    timeout: Duration,
    /// Told of the first error of each outage.
    report: Box<dyn Fn(&str) + Send + Sync>,
    has_connected: bool,
    failing_since: Option<Instant>,
    pause: Duration,
}

impl Retry {
    pub fn new(timeout: Duration, report: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self {
            timeout,
            report: Box::new(report),
            has_connected: false,
            failing_since: None,
            pause: FIRST_PAUSE,
        }
    }

    /// For a service, which may well start before its bus. It reports to `tracing`.
    pub fn patient(timeout: Duration) -> Self {
        Self {
            has_connected: true,
            ..Self::new(timeout, |text| tracing::warn!("{text}"))
        }
    }

    pub fn succeeded(&mut self) {
        self.has_connected = true;
        self.failing_since = None;
        self.pause = FIRST_PAUSE;
    }

    /// Waits for the next try, or gives the error back.
    pub async fn after(&mut self, error: ClientError) -> Result<()> {
        // A server that was never there is more likely a wrong URL than an outage.
        self.has_connected |= !matches!(error, ClientError::Unreachable { .. });
        if !error.is_transient() || !self.has_connected {
            return Err(error);
        }
        self.back_off(error).await
    }

    /// Like [`Self::after`], for a refusal that the caller knows to be transient.
    pub async fn back_off(&mut self, error: ClientError) -> Result<()> {
        let pause = match error {
            ClientError::Refused {
                retry_after: Some(asked),
                ..
            } => asked,
            _ => self.pause.mul_f32(0.5 + fastrand::f32()),
        };
        let failing_for = self.failing_since.map(|since| since.elapsed());
        if failing_for.unwrap_or_default() + pause > self.timeout {
            return Err(error);
        }
        if self.failing_since.is_none() {
            (self.report)(&match self.timeout {
                Duration::MAX => format!("{error} (trying again)"),
                limit => format!("{error} (trying again for up to {} s)", limit.as_secs()),
            });
            self.failing_since = Some(Instant::now());
        }
        sleep(pause).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }
}
