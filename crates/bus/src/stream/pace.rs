//! How a stream is paced, and when it ends.

use std::time::Duration;

use rioni_api::StreamParameters;
use rioni_model::errors::{FieldErrors, Invalid};

const DEFAULT_FLUSH_SECONDS: u32 = 30;
const MAX_STREAM_SECONDS: u32 = 4200;

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub batch_limit: usize,
    pub stream_limit: Option<usize>,
    flush_timeout: Duration,
    pub stream_timeout: Duration,
    pub keep_alive_limit: Option<usize>,
}

impl Pace {
    pub fn new(asked: StreamParameters, errors: &mut FieldErrors) -> Self {
        let batch_limit = asked.batch_limit.unwrap_or(1);
        errors.require(batch_limit >= 1, "batch_limit", "must be at least 1");
        let flush_seconds = positive("batch_flush_timeout", asked.batch_flush_timeout, errors)
            .unwrap_or(DEFAULT_FLUSH_SECONDS);
        let timeout = asked
            .stream_timeout
            .and_then(|seconds| u32::try_from(seconds).ok());
        // Spread out, so that clients which connected together do not reconnect together.
        let default =
            || fastrand::u32(3000..MAX_STREAM_SECONDS).max(flush_seconds.min(MAX_STREAM_SECONDS));
        let stream_seconds = timeout
            .filter(|seconds| (1..=MAX_STREAM_SECONDS).contains(seconds))
            .unwrap_or_else(default);
        let mut limit = |field, value| positive(field, value, errors).map(|limit| limit as usize);
        Self {
            batch_limit: batch_limit.unsigned_abs() as usize,
            stream_limit: limit("stream_limit", asked.stream_limit),
            flush_timeout: Duration::from_secs(flush_seconds.into()),
            stream_timeout: Duration::from_secs(stream_seconds.into()),
            keep_alive_limit: limit("stream_keep_alive_limit", asked.stream_keep_alive_limit),
        }
    }

    /// The low-level stream also checks the parameters against each other.
    pub(super) fn low_level(asked: StreamParameters) -> Result<Self, Invalid> {
        let mut errors = FieldErrors::default();
        let pace = Self::new(asked, &mut errors);
        if (pace.stream_limit).is_some_and(|limit| limit < pace.batch_limit) {
            errors.add("stream_limit", "must be 0 or at least batch_limit");
        }
        if pace.stream_timeout < pace.flush_timeout {
            let least = pace.flush_timeout.as_secs();
            let rule = format!("must be at least batch_flush_timeout, which is {least} seconds");
            errors.add("stream_timeout", rule);
        }
        errors.finish_with(Some(pace))
    }

    /// For a reader inside the node, which has no client to keep alive. It fetches for a partition
    /// only when it has nothing left of it, so one that is stuck holds a single fetch.
    pub fn unhurried(batch_limit: usize) -> Self {
        let longest = Duration::from_secs(MAX_STREAM_SECONDS.into());
        Self {
            batch_limit,
            stream_limit: None,
            flush_timeout: longest,
            stream_timeout: longest,
            keep_alive_limit: None,
        }
    }

    /// A little short of the timeout, since some clients give up after exactly that long.
    pub fn flush_interval(&self) -> Duration {
        self.flush_timeout - (self.flush_timeout / 100).min(Duration::from_secs(1))
    }
}

/// `None` for zero or absent.
pub fn positive(field: &str, value: Option<i32>, errors: &mut FieldErrors) -> Option<u32> {
    errors.require(
        value.is_none_or(|value| value >= 0),
        field,
        "must not be negative",
    );
    u32::try_from(value?).ok().filter(|value| *value > 0)
}
