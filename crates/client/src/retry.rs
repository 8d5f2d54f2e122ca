//! Trying again, for a bounded time, after faults that may pass.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{ClientError, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Retry {
    patience: Duration,
    /// Told of the first fault of each outage.
    report: Box<dyn Fn(&str) + Send + Sync>,
    has_connected: bool,
    failing_since: Option<Instant>,
    pause: Duration,
}

impl Retry {
    pub fn new(patience: Duration, report: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self {
            patience,
            report: Box::new(report),
            has_connected: false,
            failing_since: None,
            pause: FIRST_PAUSE,
        }
    }

    pub fn succeeded(&mut self) {
        (self.has_connected, self.failing_since, self.pause) = (true, None, FIRST_PAUSE);
    }

    /// Waits for the next try, or gives the error back.
    pub async fn after(&mut self, error: ClientError) -> Result<()> {
        // A server that was never there is more likely a wrong URL than an outage.
        self.has_connected |= !matches!(error, ClientError::Unreachable { .. });
        if !error.may_pass() || !self.has_connected {
            return Err(error);
        }
        self.wait_out(error).await
    }

    /// Like [`Self::after`], for a refusal that the caller knows may pass.
    pub async fn wait_out(&mut self, error: ClientError) -> Result<()> {
        let pause = match error {
            ClientError::Refused {
                retry_after: Some(asked),
                ..
            } => asked,
            _ => self.pause.mul_f32(0.5 + fastrand::f32()),
        };
        if self
            .failing_since
            .map_or(Duration::ZERO, |since| since.elapsed())
            + pause
            > self.patience
        {
            return Err(error);
        }
        if self.failing_since.is_none() {
            (self.report)(&format!(
                "{} (trying again for up to {} s)",
                error,
                self.patience.as_secs()
            ));
            self.failing_since = Some(Instant::now());
        }
        sleep(pause).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }
}
