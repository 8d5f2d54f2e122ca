//! A webhook's last requests, on their way to the store. No I/O.

use std::{collections::VecDeque, time::Duration};

use rioni_api::WebhookAttempt;
use rioni_model::timestamp::Timestamp;
use rioni_store::{AttemptNotes, StoredAttempt, StoredFailure};
use tokio::time::Instant;

const KEPT: usize = 20;
/// While all are accepted, the list is written no more often.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Attempts {
    /// Oldest first.
    last: VecDeque<StoredAttempt>,
    unwritten_failure: Option<StoredFailure>,
    has_unwritten: bool,
    may_write_at: Instant,
}

impl Attempts {
    pub fn new(stored: Vec<StoredAttempt>) -> Self {
        Self {
            last: stored.into(),
            unwritten_failure: None,
            has_unwritten: false,
            may_write_at: Instant::now(),
        }
    }

    pub fn add(&mut self, attempt: StoredAttempt) {
        if let Some(cause) = attempt.cause.clone() {
            self.unwritten_failure = Some(StoredFailure {
                at: Timestamp::from_millis(attempt.at.millis() + i64::from(attempt.duration_ms)),
                cause,
                status: attempt.status,
                cursor: attempt.cursor.clone(),
                attempt: attempt.attempt,
            });
            self.may_write_at = Instant::now();
        }
        self.last
            .drain(..(self.last.len() + 1).saturating_sub(KEPT));
        self.last.push_back(attempt);
        self.has_unwritten = true;
    }

    /// When [`Self::take_notes`] has something.
    pub fn due_at(&self) -> Option<Instant> {
        self.has_unwritten.then_some(self.may_write_at)
    }

    pub fn take_notes(&mut self, is_last_chance: bool) -> AttemptNotes {
        let now = Instant::now();
        if !self.due_at().is_some_and(|at| at <= now || is_last_chance) {
            return AttemptNotes::default();
        }
        (self.has_unwritten, self.may_write_at) = (false, now + WRITE_INTERVAL);
        AttemptNotes {
            last_failure: self.unwritten_failure.take(),
            attempts: Some(self.last.iter().cloned().collect()),
        }
    }

    /// For notes that the store may not have taken.
    pub fn put_back(&mut self, notes: AttemptNotes) {
        self.has_unwritten |= notes.attempts.is_some();
        self.unwritten_failure = self.unwritten_failure.take().or(notes.last_failure);
    }
}

pub fn shown(stored: StoredAttempt) -> WebhookAttempt {
    WebhookAttempt {
        at: stored.at,
        accepted: stored.cause.is_none(),
        status: stored.status,
        duration_ms: stored.duration_ms,
        cause: stored.cause,
        events: stored.events,
        cursor: Some(stored.cursor),
        attempt: stored.attempt,
    }
}
