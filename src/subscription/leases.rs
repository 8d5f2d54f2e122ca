//! Leasing open events and settling them, for the workers of a queue and for webhooks alike.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use serde_json::value::RawValue;
use uuid::Uuid;

use super::{Result, SubscriptionError, Subscriptions, bells::Tone};
use crate::{
    clock,
    model::{
        cloud_events::Origin,
        rights::Rights,
        subscription::{
            dead_letter::DeadLetter,
            window::{Entry, Receipt, Verdict},
        },
        text_enum,
    },
    store::{StoreError, Window},
};

/// How long an event that should be parked waits while there is no room for its letter.
const NO_ROOM_DELAY: Duration = Duration::from_secs(60);
/// Each takes a few statements, under the subscription's lock.
const MAX_PARKED_AT_ONCE: usize = 100;

text_enum! {
    /// `stale`: the event is settled already, or was leased again. `dead_letters_full`: it could not
    /// be parked, and is delivered again in a minute.
    #[schema(as = AckResult)]
    Settlement { Done = "done", Stale = "stale", NoRoom = "dead_letters_full" }
}

pub struct Leased {
    pub receipt: Receipt,
    /// Its `attempts` count this one.
    pub entry: Entry,
    pub text: String,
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

/// One transaction on a window.
pub(super) struct Desk<'a> {
    subscriptions: &'a Subscriptions,
    pub window: Window,
    max_attempts: u32,
    pub has_parked: bool,
    has_removed: bool,
    has_released: bool,
}

impl Subscriptions {
    pub(super) async fn window(&self, id: Uuid) -> Result<Window> {
        let window = self.store.window(id).await?;
        window.ok_or_else(|| SubscriptionError::NoSuchSubscription(id.to_string()))
    }

    pub(super) async fn desk(&self, id: Uuid, max_attempts: u32) -> Result<Desk<'_>> {
        Ok(Desk {
            subscriptions: self,
            window: self.window(id).await?,
            max_attempts,
            has_parked: false,
            has_removed: false,
            has_released: false,
        })
    }
}

impl Desk<'_> {
    /// Parks those of the due events whose last lease has run out, and returns the ones to lease.
    pub async fn without_exhausted(&mut self, due: Vec<Entry>) -> Result<Vec<Entry>> {
        let (mut living, mut parked, mut has_room) = (Vec::new(), 0, true);
        for entry in due {
            if entry.attempts >= self.max_attempts && entry.lease.is_some() && has_room {
                if parked == MAX_PARKED_AT_ONCE {
                    break;
                }
                has_room = self
                    .park(&entry, exhausted(&entry, "its lease ran out"))
                    .await?;
                if has_room {
                    parked += 1;
                    continue;
                }
            }
            living.push(entry);
        }
        Ok(living)
    }

    /// Parks those that an earlier principal opened and this one may not read, and returns the others.
    pub async fn without_hidden(&mut self, due: Vec<Entry>, rights: &Rights) -> Result<Vec<Entry>> {
        let is_visible = |entry: &Entry| rights.may_see_events_of(entry.owner.as_ref());
        let (visible, hidden): (Vec<_>, Vec<_>) = due.into_iter().partition(is_visible);
        for entry in hidden.iter().take(MAX_PARKED_AT_ONCE) {
            let reason = "The webhook's new principal may not read it".to_owned();
            if !self.park(entry, reason).await? {
                self.window
                    .put_off(&[entry.number], NO_ROOM_DELAY, false)
                    .await?;
            }
        }
        Ok(visible)
    }

    pub async fn lease(&mut self, entries: Vec<Entry>, time: Duration) -> Result<Vec<Leased>> {
        // Not a secret from those who may acknowledge, but never the same twice.
        let lease = (Uuid::new_v4().as_u64_pair().1 >> 2) as i64;
        let numbers = Vec::from_iter(entries.iter().map(|entry| entry.number));
        let mut texts = self.window.lease(&numbers, lease, time).await?;
        let leased = entries.into_iter().filter_map(|entry| {
            Some(Leased {
                receipt: Receipt {
                    number: entry.number,
                    lease,
                },
                text: texts.remove(&entry.number)?,
                entry: Entry {
                    attempts: entry.attempts + 1,
                    ..entry
                },
            })
        });
        Ok(leased.collect())
    }

    /// A lease that has run out still counts until the event is leased again.
    pub async fn settle(&mut self, verdicts: &[(Receipt, Verdict)]) -> Result<Vec<Settlement>> {
        let numbers = Vec::from_iter(verdicts.iter().map(|(receipt, _)| receipt.number));
        let found = self.window.find(&numbers).await?.into_iter();
        let mut held: HashMap<_, _> = found
            .map(|entry| ((entry.number, entry.lease), entry))
            .collect();
        let (mut accepted, mut put_off, mut results) = (Vec::new(), BTreeMap::new(), Vec::new());
        for (receipt, verdict) in verdicts {
            let (number, lease) = (receipt.number, Some(receipt.lease));
            let Some(entry) = held.remove(&(number, lease)) else {
                results.push(Settlement::Stale);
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
            let mut result = Settlement::Done;
            if let Some(reason) = reason
                && !self.park(&entry, reason).await?
            {
                put_off.insert(number, (NO_ROOM_DELAY, false));
                result = Settlement::NoRoom;
            }
            results.push(result);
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
        let (id, subscriptions) = (self.window.subscription, self.subscriptions);
        self.window.save().await?;
        if self.has_parked {
            subscriptions.parked.notify_one();
        }
        if self.has_parked || self.has_removed {
            subscriptions.bells.ring(id, Tone::Room);
        }
        if self.has_released {
            subscriptions.bells.ring(id, Tone::Work);
        }
        Ok(())
    }

    /// False if there is no room for another dead letter.
    async fn park(&mut self, entry: &Entry, reason: String) -> Result<bool> {
        let (subscription, key, most) = (
            self.window.subscription,
            &entry.key,
            self.subscriptions.limits.dead_letters,
        );
        let text = RawValue::from_string(self.window.text_of(entry.number).await?);
        let letter = DeadLetter {
            avro: None,
            id: Uuid::new_v4(),
            subscription_id: subscription,
            event_type: key.event_type.clone(),
            partition: key.partition.to_string(),
            offset: entry.position.to_string(),
            reason,
            parked_at: clock::now(),
            replayed_at: None,
            owner: entry.owner.clone(),
            event: text.map_err(|cause| StoreError::Damaged(cause.to_string()))?,
        };
        let has_room = self.window.park(entry.number, &letter, most).await?;
        if has_room {
            tracing::warn!(%subscription, %key, offset = letter.offset, reason = letter.reason, "parking an event");
        } else {
            tracing::error!(%subscription, most, "the subscription has too many dead letters; the event is sent again instead");
        }
        self.has_parked |= has_room;
        Ok(has_room)
    }
}

fn exhausted(entry: &Entry, cause: &str) -> String {
    format!("Given up after attempt {}: {cause}", entry.attempts)
}
