//! Parked events: listing, replaying, announcing and deleting them.

mod announcing;
mod listing;
mod replay;
mod selection;
mod upkeep;

use std::sync::Arc;

use bytes::Bytes;
use derive_new::new;
use rioni_api::{Discarded, LetterSelection};
use rioni_log::LogError;
use rioni_model::{
    name::EventTypeName,
    rights::Rights,
    subscription::{
        PartitionKey, Subscription,
        dead_letter::{DeadLetter, LetterEntry},
    },
};
use rioni_payload::{Text, schema::avro::Rendering};
use rioni_runtime::blocking::off_thread_if_large;
use rioni_store::Store;

pub use self::listing::LetterStart;
use self::selection::Choice;
use super::{
    Cursors, DeadLetterError, Result,
    budget::{EventBudget, Reservation},
};
use crate::{
    catalog::Catalog,
    publish::Publisher,
    registry::{Registry, RegistryError},
    stream::decoder::{JsonDecoder, schema_id},
};

#[derive(new)]
pub struct DeadLetters {
    store: Store,
    registry: Arc<Registry>,
    catalog: Arc<Catalog>,
    publisher: Publisher,
    cursors: Arc<Cursors>,
    replies: EventBudget,
}

impl DeadLetters {
    pub async fn discard(
        &self,
        subscription: &Subscription,
        id: &str,
        rights: &Rights,
    ) -> Result<(), DeadLetterError> {
        let (letter, _reservation) = self.find(subscription, id, rights).await?;
        self.store
            .delete_letters(subscription.id, &[letter.id])
            .await?;
        Ok(())
    }

    pub async fn discard_all(
        &self,
        subscription: &Subscription,
        selection: LetterSelection,
        rights: &Rights,
    ) -> Result<Discarded> {
        let mut walk = self
            .walk(subscription.id, rights, Choice::of(selection).await?)
            .await?;
        let mut discarded = 0;
        while let Some(mut stretch) = walk.next().await? {
            stretch
                .damaged
                .extend(stretch.letters.iter().map(|(entry, _)| entry.key.id));
            discarded += self
                .store
                .delete_letters(subscription.id, &stretch.damaged)
                .await?;
        }
        let filter_failures = Some(walk.filter_failures).filter(|count| *count > 0);
        Ok(Discarded {
            discarded,
            filter_failures,
        })
    }

    async fn find(
        &self,
        subscription: &Subscription,
        id: &str,
        rights: &Rights,
    ) -> Result<(DeadLetter, Reservation), DeadLetterError> {
        let missing = || DeadLetterError::NoSuchDeadLetter(id.to_owned());
        let uuid = id.parse().map_err(|_| missing())?;
        let entry = self.store.letter_entry(subscription.id, uuid).await?;
        let entries = [entry.ok_or_else(missing)?];
        let bytes = memory_bytes(&entries);
        let reservation = self.replies.take_soon(subscription.id, bytes).await?;
        let loaded = self.store.load_letters(&entries).await?.pop();
        let letter = loaded.map(|(_, letter)| letter).transpose()?;
        let letter = letter.filter(|letter| letter.is_visible_to(rights));
        Ok((letter.ok_or_else(missing)?, reservation))
    }

    /// Takes the event out of the letter, as JSON. `None` if it is Avro that can no longer be read.
    async fn take_event(
        &self,
        letter: &mut DeadLetter,
        rendering: Rendering,
    ) -> Result<Option<Text>> {
        if let Some(json) = letter.event.take() {
            return Ok(Some(Text::Whole(
                Box::<str>::from(json).into_string().into(),
            )));
        }
        let Ok(stored) = letter.stored() else {
            return Ok(None);
        };
        let Ok(schemas) = self.schemas_for(&stored, &letter.event_type).await? else {
            return Ok(None);
        };
        let convert =
            off_thread_if_large(stored.len(), move || schemas.to_text(&stored, rendering));
        Ok(convert.await.ok())
    }

    /// What a reader of the event type needs for this value. The inner error says why none could read it.
    async fn schemas_for(
        &self,
        value: &Bytes,
        event_type: &EventTypeName,
    ) -> Result<Result<JsonDecoder, String>> {
        let key = PartitionKey {
            event_type: event_type.clone(),
            partition: 0,
        };
        let id = schema_id(value).ok().flatten().filter(|_| key.is_redrive());
        let named = id.and_then(|(name, _)| name.parse().ok());
        if let Some(name) = named
            && let Err(gone @ RegistryError::NoSuchEventType(_)) = self.registry.load(&name).await
        {
            return Ok(Err(gone.to_string()));
        }
        match JsonDecoder::of(vec![value.clone()], key, self.registry.clone()).await {
            Ok(schemas) => Ok(Ok(schemas)),
            Err(LogError::Damaged(cause)) => Ok(Err(cause)),
            Err(error) => Err(error.into()),
        }
    }
}

/// A letter that is being read is in memory three times: as a row, as its text, and parsed.
fn memory_bytes(entries: &[LetterEntry]) -> usize {
    entries.iter().map(|entry| 3 * entry.size_bytes).sum()
}
