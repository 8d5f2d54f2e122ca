//! A page of dead letters, of which only a few are in memory at a time.

use std::sync::Arc;

use bytes::BytesMut;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use rioni_api::LetterSelection;
use rioni_model::{
    errors::Invalid,
    id::SubscriptionId,
    rights::Rights,
    subscription::{
        Subscription,
        dead_letter::{LetterEntry, LetterKey},
        event_copy::{BATCH_BYTES, batches},
    },
};
use rioni_payload::{Text, schema::avro::Rendering};

use super::{Choice, DeadLetters, memory_bytes};
use crate::subscription::{
    Result,
    items::{Item, Items},
};

/// For one page with a filter.
const MAX_SEARCHED: usize = 10_000;

#[derive(Clone, Copy)]
pub enum LetterStart {
    After(LetterKey),
    Offset(i64),
}

pub struct LetterPage {
    pub items: BoxStream<'static, Result<Items>>,
    /// Where the next page starts, if there is one.
    pub next: Option<LetterKey>,
    pub filter_failures: usize,
}

#[derive(Default)]
struct Found {
    entries: Vec<LetterEntry>,
    /// Where a search has stopped short.
    searched_to: Option<LetterKey>,
    filter_failures: usize,
}

impl DeadLetters {
    /// Oldest first.
    pub async fn list(
        self: &Arc<Self>,
        subscription: &Subscription,
        rights: Rights,
        selection: LetterSelection,
        start: LetterStart,
        limit: i64,
    ) -> Result<LetterPage> {
        let id = subscription.id;
        let mut choice = Choice::of(selection).await?;
        let after = match start {
            LetterStart::After(key) => Some(key),
            LetterStart::Offset(0) => Some(LetterKey::BEFORE_ALL),
            LetterStart::Offset(_) if choice.filter.is_some() => {
                return Err(Invalid(
                    "With a filter, follow _links.next instead of giving an offset.".to_owned(),
                )
                .into());
            }
            LetterStart::Offset(offset) => {
                self.store
                    .letter_key_at(id, choice.range, offset - 1)
                    .await?
            }
        };
        choice.range.after = choice
            .range
            .after
            .max(after.unwrap_or(LetterKey::BEFORE_ALL));
        let Found {
            mut entries,
            searched_to,
            filter_failures,
        } = match after {
            None => Found::default(),
            Some(_) if choice.filter.is_some() => {
                self.search(id, &rights, choice, limit as usize + 1).await?
            }
            Some(_) => Found {
                entries: self.store.letters_in(id, choice.range, limit + 1).await?,
                ..Found::default()
            },
        };
        let has_next = entries.len() > limit as usize;
        entries.truncate(limit as usize);
        let next = (entries.last().filter(|_| has_next).map(|last| last.key)).or(searched_to);

        let groups = batches(&entries, BATCH_BYTES, |entry| entry.size_bytes);
        let groups = Vec::from_iter(groups.map(<[LetterEntry]>::to_vec).enumerate());
        let letters = self.clone();
        let rendering = Rendering::asked(subscription.logical_types);
        let items = stream::iter(groups).then(move |(index, group)| {
            let letters = letters.clone();
            let rights = rights.clone();
            async move {
                letters
                    .letter_items((id, rendering), &group, &rights, index == 0)
                    .await
            }
        });
        let items = items.boxed();
        Ok(LetterPage {
            items,
            next,
            filter_failures,
        })
    }

    /// Finds at least `wanted` letters or all, or else says where it has stopped.
    async fn search(
        &self,
        id: SubscriptionId,
        rights: &Rights,
        choice: Choice,
        wanted: usize,
    ) -> Result<Found> {
        let mut walk = self.walk(id, rights, choice).await?;
        let (mut found, mut searched) = (Found::default(), 0);
        while found.entries.len() < wanted
            && found.searched_to.is_none()
            && let Some(stretch) = walk.next().await?
        {
            found
                .entries
                .extend(stretch.letters.iter().map(|(entry, _)| *entry));
            searched += stretch.passed.0;
            found.searched_to = Some(stretch.passed.1).filter(|_| searched >= MAX_SEARCHED);
        }
        found.filter_failures = walk.filter_failures;
        Ok(found)
    }

    async fn letter_items(
        &self,
        (subscription, rendering): (SubscriptionId, Rendering),
        entries: &[LetterEntry],
        rights: &Rights,
        may_refuse: bool,
    ) -> Result<Items> {
        let bytes = memory_bytes(entries);
        let reservation = Some(match may_refuse {
            true => self.replies.take_soon(subscription, bytes).await?,
            false => self.replies.take(subscription, bytes).await,
        });
        let mut items = Vec::new();
        for (id, letter) in self.store.load_letters(entries).await? {
            match letter {
                Ok(mut letter) if letter.is_visible_to(rights) => {
                    let event = self.take_event(&mut letter, rendering).await?;
                    let event = event.unwrap_or_else(|| Text::Whole("null".into()));
                    items.push(Item::new(&letter, event, &mut BytesMut::new()));
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::error!(%error, %id, "a dead letter is left out of a listing")
                }
            }
        }
        Ok(Items { items, reservation })
    }
}
