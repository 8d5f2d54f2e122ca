//! Leasing open events and settling them, for the workers of a queue and for webhooks alike.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use derive_new::new;
use rioni_api::AckResult;
use rioni_log::LogError;
use rioni_model::{
    id::SubscriptionId,
    rights::Rights,
    subscription::{
        dead_letter::DeadLetter,
        event_copy::{BATCH_BYTES, batches},
        window::{Entry, Receipt, Verdict},
    },
};
use rioni_payload::{PayloadFormat, Text, cloud_events::Origin, schema::avro::Rendering};
use rioni_runtime::{blocking::off_thread_if_large, clock};
use rioni_store::{Store, StoreError, WindowTx};
use uuid::Uuid;

use super::{Result, SubscriptionError, Wakeups, wakeups::WakeReason};
use crate::{registry::Registry, stream::decoder::JsonDecoder};

/// How long an event that should be parked waits while there is no room for its letter.
const NO_ROOM_DELAY: Duration = Duration::from_secs(60);

pub struct Leased {
    pub receipt: Receipt,
    /// Its `attempts` count this one.
    pub entry: Entry,
    /// JSON, or an Avro envelope.
    pub value: Bytes,
}

impl Leased {
    pub fn origin(&self) -> Origin<'_> {
        let Entry {
            key,
            position,
            appended_at_ms,
            ..
        } = &self.entry;
        Origin {
            event_type: &key.event_type,
            partition: key.partition,
            position: *position,
            appended_at_ms: *appended_at_ms,
        }
    }
}

/// One transaction on the open events of a queue or a webhook.
pub(super) struct QueueTx<'a> {
    open_events: &'a OpenEvents,
    pub window: WindowTx,
    max_attempts: u32,
    pub has_parked: bool,
    has_removed: bool,
    has_released: bool,
}

#[derive(new)]
pub struct OpenEvents {
    store: Store,
    registry: Arc<Registry>,
    wakeups: Arc<Wakeups>,
    max_dead_letters: i64,
}

impl OpenEvents {
    /// The events' JSON forms. Not within a transaction, since it may have to ask the store for a schema.
    pub(super) async fn texts_of(
        &self,
        leased: &[Leased],
        rendering: Rendering,
    ) -> Result<Vec<Text>> {
        let mut texts = Vec::new();
        for run in Vec::from_iter(leased.chunk_by(|a, b| a.entry.key == b.entry.key)) {
            let values = Vec::from_iter(run.iter().map(|one| one.value.clone()));
            if values
                .iter()
                .all(|value| PayloadFormat::of_stored(value).is_json())
            {
                texts.extend(values.into_iter().map(Text::Whole));
                continue;
            }
            let (key, registry) = (run[0].entry.key.clone(), self.registry.clone());
            let schemas = JsonDecoder::of(values.clone(), key, registry).await?;
            let bytes = run.iter().map(|one| one.entry.size_bytes).sum();
            let converted = off_thread_if_large(bytes, move || {
                let texts = values.iter().map(|value| schemas.to_text(value, rendering));
                texts.collect::<Result<Vec<_>, LogError>>()
            });
            texts.extend(converted.await?);
        }
        Ok(texts)
    }

    pub(super) async fn begin(&self, id: SubscriptionId, max_attempts: u32) -> Result<QueueTx<'_>> {
        Ok(QueueTx {
            open_events: self,
            window: begin_window_tx(&self.store, id).await?,
            max_attempts,
            has_parked: false,
            has_removed: false,
            has_released: false,
        })
    }
}

impl QueueTx<'_> {
    /// Parks those of the due events whose last lease has run out, and returns the ones to lease.
    pub async fn without_exhausted(&mut self, mut due: Vec<Entry>) -> Result<Vec<Entry>> {
        let max_attempts = self.max_attempts;
        let is_spent = |entry: &Entry| entry.attempts >= max_attempts && entry.lease.is_some();
        let spent = due.iter().filter(|entry| is_spent(entry));
        let spent = spent.map(|entry| (entry.clone(), exhausted(entry, "its lease ran out")));
        let spent = Vec::from_iter(spent);
        let mut parked = 0..self.park(&spent).await?;
        due.retain(|entry| !is_spent(entry) || parked.next().is_none());
        Ok(due)
    }

    /// Parks those that an earlier principal opened and this one may not read, and returns the others.
    pub async fn without_hidden(&mut self, due: Vec<Entry>, rights: &Rights) -> Result<Vec<Entry>> {
        const REASON: &str = "The webhook's new principal may not read it";
        let is_visible = |entry: &Entry| rights.may_see_events_of(entry.owner.as_ref());
        let (visible, hidden): (Vec<_>, Vec<_>) = due.into_iter().partition(is_visible);
        let hidden = Vec::from_iter(hidden.into_iter().map(|entry| (entry, REASON.to_owned())));
        let parked = self.park(&hidden).await?;
        let waiting = Vec::from_iter(hidden[parked..].iter().map(|(entry, _)| entry.number));
        self.window.put_off(&waiting, NO_ROOM_DELAY, false).await?;
        Ok(visible)
    }

    pub async fn lease(&mut self, entries: Vec<Entry>, time: Duration) -> Result<Vec<Leased>> {
        // It need not be secret from those who may acknowledge, but must not repeat.
        let lease = (Uuid::new_v4().as_u64_pair().1 >> 2) as i64;
        let numbers = Vec::from_iter(entries.iter().map(|entry| entry.number));
        let mut values = self.window.lease(&numbers, lease, time).await?;
        let leased = entries.into_iter().filter_map(|entry| {
            Some(Leased {
                receipt: Receipt {
                    number: entry.number,
                    lease,
                },
                value: values.remove(&entry.number)?,
                entry: Entry {
                    attempts: entry.attempts + 1,
                    ..entry
                },
            })
        });
        Ok(leased.collect())
    }

    /// A lease that has run out still counts until the event is leased again.
    pub async fn settle(&mut self, verdicts: &[(Receipt, Verdict)]) -> Result<Vec<AckResult>> {
        let numbers = Vec::from_iter(verdicts.iter().map(|(receipt, _)| receipt.number));
        let found = self.window.find(&numbers).await?.into_iter();
        let mut held: HashMap<_, _> = found
            .map(|entry| ((entry.number, entry.lease), entry))
            .collect();
        let (mut accepted, mut put_off, mut results) = (Vec::new(), BTreeMap::new(), Vec::new());
        let (mut to_park, mut their_results) = (Vec::new(), Vec::new());
        for (receipt, verdict) in verdicts {
            let (number, lease) = (receipt.number, Some(receipt.lease));
            let Some(entry) = held.remove(&(number, lease)) else {
                results.push(AckResult::Stale);
                continue;
            };
            let reason = match verdict {
                Verdict::Accept => {
                    accepted.push(number);
                    None
                }
                Verdict::Renew(time) => {
                    put_off.insert(number, (*time, true));
                    held.insert((number, lease), entry.clone());
                    None
                }
                Verdict::Release { delay, .. } if entry.attempts < self.max_attempts => {
                    put_off.insert(number, (*delay, false));
                    self.has_released |= delay.is_zero();
                    None
                }
                Verdict::Release { cause, .. } => Some(exhausted(&entry, cause)),
                Verdict::Reject { cause } => Some(format!("Rejected: {cause}")),
            };
            if let Some(reason) = reason {
                to_park.push((entry, reason));
                their_results.push(results.len());
            }
            results.push(AckResult::Done);
        }
        let parked = self.park(&to_park).await?;
        for ((entry, _), index) in to_park.iter().zip(their_results).skip(parked) {
            put_off.insert(entry.number, (NO_ROOM_DELAY, false));
            results[index] = AckResult::DeadLettersFull;
        }
        let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
        put_off
            .into_iter()
            .for_each(|(number, how)| alike.entry(how).or_default().push(number));
        for ((time, keep_lease), numbers) in alike {
            self.window.put_off(&numbers, time, keep_lease).await?;
        }
        self.has_removed |= !accepted.is_empty();
        self.window.remove(&accepted).await?;
        Ok(results)
    }

    pub async fn save(self) -> Result<()> {
        let id = self.window.subscription;
        let wakeups = &self.open_events.wakeups;
        self.window.save().await?;
        if self.has_parked {
            wakeups.letter_parked.notify_one();
        }
        if self.has_parked || self.has_removed {
            wakeups.wake(id, WakeReason::Room);
        }
        if self.has_released {
            wakeups.wake(id, WakeReason::Work);
        }
        Ok(())
    }

    /// Parks the first events, each with its reason, as far as there is room. Returns how many that is.
    async fn park(&mut self, events: &[(Entry, String)]) -> Result<usize> {
        let subscription = self.window.subscription;
        let most = self.open_events.max_dead_letters;
        let mut parked = 0;
        for batch in batches(events, BATCH_BYTES, |(entry, _)| entry.stored_bytes) {
            let numbers = Vec::from_iter(batch.iter().map(|(entry, _)| entry.number));
            let mut copies = self.window.kept(&numbers).await?;
            let (now, mut letters) = (clock::now(), Vec::new());
            for (entry, reason) in batch {
                let kept = copies.remove(&entry.number).ok_or_else(|| {
                    StoreError::Damaged("an open event has lost its text".to_owned())
                })?;
                letters.push(DeadLetter::new(
                    subscription,
                    (&entry.key, entry.position),
                    entry.owner.clone(),
                    kept,
                    reason.clone(),
                    now,
                ));
            }
            let count = self.window.park(&numbers, letters, most).await?;
            for (entry, reason) in &batch[..count] {
                tracing::warn!(%subscription, key = %entry.key, offset = %entry.position, reason, "parking an event");
            }
            parked += count;
            if count < batch.len() {
                tracing::error!(%subscription, most, "the subscription has too many dead letters; events are sent again instead");
                break;
            }
        }
        self.has_parked |= parked > 0;
        Ok(parked)
    }
}

pub async fn begin_window_tx(store: &Store, id: SubscriptionId) -> Result<WindowTx> {
    let window = store.window_tx(id).await?;
    window.ok_or_else(|| SubscriptionError::NoSuchSubscription(id.to_string()))
}

fn exhausted(entry: &Entry, cause: &str) -> String {
    format!("Given up after attempt {}: {cause}", entry.attempts)
}
