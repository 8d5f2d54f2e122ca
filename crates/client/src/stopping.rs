//! The signals that ask a program to stop.

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{ClientError, Result};

/// What a shell reports for SIGINT.
const INTERRUPTED: i32 = 130;

/// From when it is made, SIGINT and SIGTERM no longer end the process.
pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

/// While the handle is kept, the first signal cancels `stop`, and a second ends the process.
pub(crate) fn on_signals(stop: CancellationToken) -> Result<AbortOnDropHandle<()>> {
    let mut signals = StopSignals::listen()
        .map_err(|error| ClientError::Unusable(format!("cannot listen for signals: {error}")))?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        signals.next().await;
        stop.cancel();
        signals.next().await;
        std::process::exit(INTERRUPTED);
    })))
}
