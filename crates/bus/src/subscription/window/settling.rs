//! The step of a turn in which events leave for good, or their leases change.

use std::{collections::BTreeMap, time::Duration};

use rioni_api::AckResult;
use rioni_model::subscription::{
    dead_letter::DeadLetter,
    event_copy::{BATCH_BYTES, EventCopy, batches},
    window::{Entry, Home, Receipt, Verdict},
};
use rioni_payload::PayloadFormat;
use rioni_runtime::clock;

use super::{
    loader::Loaded,
    turn::{Result, Turn},
};

/// How long an event that should be parked waits while there is no room for its letter.
const NO_ROOM_DELAY: Duration = Duration::from_secs(60);

impl Turn<'_> {
    /// Keeps the values that have been read from the log, and gives up the events that it no longer has.
    pub async fn take_in(&mut self, loaded: Vec<Loaded>) -> Result<()> {
        let mut lost = BTreeMap::new();
        for (entry, value) in loaded {
            self.outcome.has_freed = true;
            let window = &mut self.known.window;
            let is_awaited = |open: &Entry| open.is_same_event(&entry) && !open.is_at_hand();
            match value {
                Some(value) => window.hold_value(&entry, value),
                None if window.get(entry.number).is_some_and(is_awaited) => {
                    self.close(entry.number);
                    *lost.entry(entry.key).or_default() += 1;
                }
                None => {}
            }
        }
        for (key, lost) in lost {
            tracing::warn!(subscription = %self.tx.subscription, %key, lost, "the log has removed open events before they were copied");
            self.tx.count_lost(&key, lost).await?;
        }
        Ok(())
    }

    /// A lease that has run out still counts until the event is leased again. `None` if nothing was
    /// done, since an event that is to be parked is not at hand.
    pub async fn settle(
        &mut self,
        verdicts: &[(Receipt, Verdict)],
    ) -> Result<Option<Vec<AckResult>>> {
        let parked = verdicts.iter().filter(|(receipt, verdict)| {
            self.leased_by(*receipt)
                .is_some_and(|entry| self.reason_to_park(entry, verdict).is_some())
        });
        let parked = Vec::from_iter(parked.map(|(receipt, _)| receipt.number));
        if !self.require_values(parked) {
            return Ok(None);
        }
        let mut results = Vec::with_capacity(verdicts.len());
        let (mut to_park, mut their_results) = (Vec::new(), Vec::new());
        for (receipt, verdict) in verdicts {
            let Some(entry) = self.leased_by(*receipt) else {
                results.push(AckResult::Stale);
                continue;
            };
            let (number, attempts) = (entry.number, entry.attempts);
            if let Some(reason) = self.reason_to_park(entry, verdict) {
                self.put_off(number, NO_ROOM_DELAY);
                to_park.push((number, reason));
                their_results.push(results.len());
                results.push(AckResult::Done);
            } else {
                results.push(self.apply(number, attempts, verdict));
            }
        }
        let parked = self.park(&to_park).await?;
        for index in &their_results[parked..] {
            results[*index] = AckResult::DeadLettersFull;
        }
        Ok(Some(results))
    }

    /// Parks the first events, which are at hand, as far as there is room. Returns how many that is.
    pub async fn park(&mut self, events: &[(i64, String)]) -> Result<usize> {
        let (subscription, most) = (self.tx.subscription, self.limits.dead_letters);
        let found = events
            .iter()
            .filter_map(|(number, reason)| Some((self.known.window.get(*number)?.clone(), reason)));
        let events = Vec::from_iter(found);
        let mut parked = 0;
        for batch in Vec::from_iter(batches(&events, BATCH_BYTES, |(entry, _)| {
            entry.stored_bytes
        })) {
            let values = self
                .tx
                .values(&Vec::from_iter(batch.iter().map(|(entry, _)| entry)))
                .await?;
            let now = clock::now();
            let letters = batch.iter().zip(values).map(|((entry, reason), value)| {
                let kept = EventCopy::of(&value, !PayloadFormat::of_stored(&value).is_json());
                let place = (&entry.key, entry.position);
                DeadLetter {
                    ordering_key: entry.ordering_key.map(|key| key.0),
                    ..DeadLetter::new(
                        subscription,
                        place,
                        entry.owner.clone(),
                        kept,
                        (*reason).clone(),
                        now,
                    )
                }
            });
            let letters = Vec::from_iter(letters);
            let count = self.tx.add_letters(letters, most).await?;
            for (entry, reason) in &batch[..count] {
                tracing::warn!(%subscription, key = %entry.key, offset = %entry.position, reason, "parking an event");
                self.close(entry.number);
            }
            parked += count;
            if count < batch.len() {
                tracing::error!(%subscription, most, "the subscription has too many dead letters; events are sent again instead");
                break;
            }
        }
        self.outcome.has_parked |= parked > 0;
        Ok(parked)
    }

    /// Parks events that no worker holds. Those that find no room are tried later.
    pub async fn park_or_put_off(&mut self, events: &[(i64, String)]) -> Result<()> {
        let parked = self.park(events).await?;
        events[parked..]
            .iter()
            .for_each(|(number, _)| self.put_off(*number, NO_ROOM_DELAY));
        Ok(())
    }

    fn leased_by(&self, receipt: Receipt) -> Option<&Entry> {
        (self.known.window.get(receipt.number)).filter(|entry| entry.lease == Some(receipt.lease))
    }

    fn reason_to_park(&self, entry: &Entry, verdict: &Verdict) -> Option<String> {
        match verdict {
            Verdict::Reject { cause } => Some(format!("Rejected: {cause}")),
            Verdict::Release { cause, .. }
                if entry.attempts >= self.rules.delivery.bounds().max_attempts =>
            {
                Some(exhausted(entry, cause))
            }
            _ => None,
        }
    }

    /// For a verdict that parks nothing.
    fn apply(&mut self, number: i64, attempts: u32, verdict: &Verdict) -> AckResult {
        let now_ms = self.rules.now_ms;
        match verdict {
            Verdict::Accept | Verdict::Reject { .. } => self.close(number),
            Verdict::Release { delay, .. } => {
                let backoff = || {
                    Some(
                        self.rules
                            .delivery
                            .backoff()?
                            .after(attempts, fastrand::f64()),
                    )
                };
                self.put_off(number, delay.or_else(backoff).unwrap_or_default());
            }
            Verdict::Renew(time) => {
                if let Some(entry) = self.known.window.change(number) {
                    entry.due_at_ms = now_ms + time.as_millis() as i64;
                }
            }
            Verdict::Defer(_)
                if self.known.window.waiting.room(self.limits.waiting_events) <= self.deferred =>
            {
                return AckResult::TooManyWaiting;
            }
            Verdict::Defer(time) => {
                self.deferred += 1;
                // The store's clock is rounded to milliseconds.
                self.put_off(number, *time + Duration::from_millis(1));
                if let Some(entry) = self.known.window.change(number) {
                    (entry.attempts, entry.not_before_ms) = (attempts - 1, entry.due_at_ms - 1);
                }
            }
            Verdict::GiveBack => {
                self.put_off(number, Duration::ZERO);
                if let Some(entry) = self.known.window.change(number) {
                    entry.attempts = attempts - 1;
                }
            }
        }
        AckResult::Done
    }

    /// Its receipt becomes stale.
    fn put_off(&mut self, number: i64, time: Duration) {
        if let Some(entry) = self.known.window.change(number) {
            (entry.lease, entry.due_at_ms) = (None, self.rules.now_ms + time.as_millis() as i64);
            self.outcome.has_freed = true;
        }
    }

    fn close(&mut self, number: i64) {
        if let Some(entry) = self.known.window.remove(number) {
            self.tx.note_settled(&entry);
            self.freed_keys.extend(entry.ordering_key);
            self.outcome.has_freed |= entry.ordering_key.is_some() || entry.home == Home::LegacyRow;
            self.outcome.has_made_room = true;
        }
    }
}

pub fn exhausted(entry: &Entry, cause: &str) -> String {
    format!("Given up after attempt {}: {cause}", entry.attempts)
}
