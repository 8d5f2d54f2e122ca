//! A page of dead letters, of which only a few are in memory at a time.

use std::sync::Arc;

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use rioni_model::{
    id::SubscriptionId,
    rights::Rights,
    subscription::{
        Subscription,
        dead_letter::{LetterEntry, LetterKey},
        event_copy::{BATCH_BYTES, batches},
    },
};
use rioni_payload::{Text, schema::avro::Rendering};

use super::{DeadLetters, memory_bytes};
use crate::subscription::{
    Result,
    items::{Item, Items},
};

#[derive(Clone, Copy)]
pub enum LetterStart {
    After(LetterKey),
    Offset(i64),
}

pub struct LetterPage {
    pub items: BoxStream<'static, Result<Items>>,
    /// Where the next page starts, if there is one.
    pub next: Option<LetterKey>,
}

impl DeadLetters {
    /// Oldest first.
    pub async fn list(
        self: &Arc<Self>,
        subscription: &Subscription,
        rights: Rights,
        start: LetterStart,
        limit: i64,
    ) -> Result<LetterPage> {
        let id = subscription.id;
        let after = match start {
            LetterStart::After(key) => Some(key),
            LetterStart::Offset(0) => Some(LetterKey::BEFORE_ALL),
            LetterStart::Offset(offset) => self.store.letter_key_at(id, offset - 1).await?,
        };
        let mut entries = match after {
            Some(after) => self.store.letters_after(id, after, limit + 1).await?,
            None => Vec::new(),
        };
        let has_next = entries.len() > limit as usize;
        entries.truncate(limit as usize);
        let next = entries.last().filter(|_| has_next).map(|last| last.key);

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
        Ok(LetterPage { items, next })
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
                    items.push(Item::new(&letter, event));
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
