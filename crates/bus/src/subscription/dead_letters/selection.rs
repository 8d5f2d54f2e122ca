//! Goes through the dead letters that a request means, a few at a time.

use std::{collections::VecDeque, sync::Arc};

use rioni_api::LetterSelection;
use rioni_model::{
    errors::Invalid,
    id::{LetterId, SubscriptionId},
    rights::Rights,
    subscription::{
        dead_letter::{DeadLetter, LetterEntry, LetterKey},
        event_copy::{BATCH_BYTES, batches},
    },
    timestamp::Timestamp,
};
use rioni_payload::{filter::Filter, schema::avro::Rendering};
use rioni_runtime::blocking::off_thread;
use rioni_store::LetterRange;

use super::{DeadLetters, memory_bytes};
use crate::{
    cpu,
    subscription::{Result, budget::Reservation},
};

const LETTERS_AT_ONCE: i64 = 1000;

/// A selection that has been checked.
pub struct Choice {
    pub range: LetterRange,
    pub filter: Option<Arc<Filter>>,
}

impl Choice {
    pub async fn of(selection: LetterSelection) -> Result<Self, Invalid> {
        let LetterSelection {
            replayed,
            parked_from,
            parked_before,
            filter,
        } = selection;
        if parked_from
            .zip(parked_before)
            .is_some_and(|(from, before)| from >= before)
        {
            return Err(Invalid(
                "The parameter parked_from must be earlier than parked_before.".to_owned(),
            ));
        }
        let filter = match filter {
            Some(text) => Some(off_thread(move || Filter::compile(&text).map(Arc::new)).await),
            None => None,
        };
        let after = parked_from.map(|time| LetterKey {
            parked_at_ms: time.millis(),
            id: LetterId::NIL,
        });
        Ok(Self {
            range: LetterRange {
                after: after.unwrap_or(LetterKey::BEFORE_ALL),
                before_ms: parked_before.map_or(i64::MAX, Timestamp::millis),
                replayed,
            },
            filter: filter
                .transpose()
                .map_err(|rule| Invalid(format!("The parameter filter {rule}")))?,
        })
    }
}

pub struct Walk<'a> {
    letters: &'a DeadLetters,
    subscription: SubscriptionId,
    rights: &'a Rights,
    choice: Choice,
    /// A consumer that still fails parks its events again, and those letters are for the next request.
    end: Option<LetterKey>,
    upcoming: VecDeque<Vec<LetterEntry>>,
    pub filter_failures: usize,
}

/// The chosen ones among a few letters.
pub struct Stretch {
    pub letters: Vec<(LetterEntry, DeadLetter)>,
    /// Those whose rows cannot be read, unless there is a filter.
    pub damaged: Vec<LetterId>,
    /// How many were looked at, and the last of them.
    pub passed: (usize, LetterKey),
    _reservation: Reservation,
}

impl DeadLetters {
    pub(super) async fn walk<'a>(
        &'a self,
        subscription: SubscriptionId,
        rights: &'a Rights,
        choice: Choice,
    ) -> Result<Walk<'a>> {
        Ok(Walk {
            end: self.store.newest_letter(subscription, choice.range).await?,
            letters: self,
            subscription,
            rights,
            choice,
            upcoming: VecDeque::new(),
            filter_failures: 0,
        })
    }
}

impl Walk<'_> {
    pub fn is_empty(&self) -> bool {
        self.end.is_none()
    }

    /// Oldest first.
    pub async fn next(&mut self) -> Result<Option<Stretch>> {
        let (store, range) = (&self.letters.store, &mut self.choice.range);
        if self.upcoming.is_empty() && Some(range.after) < self.end {
            let mut entries = store
                .letters_in(self.subscription, *range, LETTERS_AT_ONCE)
                .await?;
            entries.retain(|entry| Some(entry.key) <= self.end);
            self.upcoming = batches(&entries, BATCH_BYTES, |one| one.size_bytes)
                .map(<[_]>::to_vec)
                .collect();
        }
        let Some(entries) = self.upcoming.pop_front() else {
            return Ok(None);
        };
        range.after = entries[entries.len() - 1].key;
        let replayed = range.replayed;
        let mut stretch = Stretch {
            letters: Vec::new(),
            damaged: Vec::new(),
            passed: (entries.len(), range.after),
            _reservation: self
                .letters
                .replies
                .take_soon(self.subscription, memory_bytes(&entries))
                .await?,
        };
        let mut remaining = entries.iter();
        for (id, letter) in store.load_letters(&entries).await? {
            let Some(entry) = remaining.find(|entry| entry.key.id == id) else {
                continue;
            };
            match letter {
                // Another request may have replayed it meanwhile.
                Ok(letter) if replayed == Some(letter.replayed_at.is_none()) => {}
                Ok(letter) if letter.is_visible_to(self.rights) && self.passes(&letter).await? => {
                    stretch.letters.push((*entry, letter))
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::error!(%error, %id, "a dead letter cannot be read");
                    stretch
                        .damaged
                        .extend(self.choice.filter.is_none().then_some(id));
                }
            }
        }
        Ok(Some(stretch))
    }

    async fn passes(&mut self, letter: &DeadLetter) -> Result<bool> {
        let Some(filter) = self.choice.filter.clone() else {
            return Ok(true);
        };
        let verdict = match self
            .letters
            .take_event(&mut letter.clone(), Rendering::ForFilters)
            .await?
        {
            Some(text) => cpu::run_slice(move |_| filter.matches(&text.whole()).ok()).await,
            None => None,
        };
        self.filter_failures += usize::from(verdict.is_none());
        Ok(verdict == Some(true))
    }
}
