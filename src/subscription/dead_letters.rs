//! Parked events: announcing, listing and replaying them.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use tokio::time::timeout;
use uuid::Uuid;

use super::{Result, SubscriptionError, Subscriptions};
use crate::{
    clock,
    log::{Header, NewRecord},
    model::{
        cursor::Offset,
        record_headers::ADDRESSEE,
        rights::Rights,
        subscription::{Subscription, dead_letter::DeadLetter},
        system_types::SystemType,
    },
    registry::RegistryError,
};

/// For letters whose own node failed to announce them.
const ANNOUNCE_INTERVAL: Duration = Duration::from_secs(10);

impl Subscriptions {
    pub async fn dead_letters(
        &self,
        subscription: &Subscription,
        offset: i64,
        limit: i64,
    ) -> Result<Vec<DeadLetter>> {
        Ok(self
            .store
            .dead_letters(subscription.id, offset, limit)
            .await?)
    }

    pub async fn dead_letter(
        &self,
        subscription: &Subscription,
        id: &str,
        rights: &Rights,
    ) -> Result<DeadLetter> {
        let found = match id.parse() {
            Ok(id) => self.store.dead_letter(subscription.id, id).await?,
            Err(_) => None,
        };
        found
            .filter(|letter| letter.is_visible_to(rights))
            .ok_or_else(|| SubscriptionError::NoSuchDeadLetter(id.to_owned()))
    }

    pub async fn discard(&self, letter: &DeadLetter) -> Result<()> {
        Ok(self.store.delete_dead_letter(letter.id).await?)
    }

    /// Replays every letter that has not been replayed yet, oldest first, and counts them.
    pub async fn replay_all(&self, subscription: &Subscription, rights: &Rights) -> Result<usize> {
        let ids = self.store.unreplayed_dead_letters(subscription.id).await?;
        if !ids.is_empty() {
            self.attach_redrive(subscription.id).await?;
        }
        let mut count = 0;
        for id in ids {
            if let Some(letter) = self.store.dead_letter(subscription.id, id).await?
                && letter.is_visible_to(rights)
            {
                self.redrive(letter).await?;
                count += 1;
            }
        }
        Ok(count)
    }

    pub async fn replay(&self, letter: DeadLetter) -> Result<()> {
        self.attach_redrive(letter.subscription_id).await?;
        self.redrive(letter).await
    }

    /// Lets the subscription's streams read what the redrive type holds for it.
    pub async fn attach_redrive(&self, id: Uuid) -> Result<()> {
        let Some(subscription) = self.store.subscription(id).await? else {
            return Ok(());
        };
        self.registry.ensure(SystemType::Redrive).await?;
        self.start(&subscription).await?;
        let starts = self
            .everywhere_at(&[SystemType::Redrive.name()], Offset::Begin)
            .await?;
        let mut roster = self.roster(id).await?;
        if starts.iter().all(|(key, _)| roster.seats.contains_key(key)) {
            return Ok(());
        }
        for (key, position) in starts {
            roster.add_position(key, position).await?;
        }
        Ok(roster.save().await?)
    }

    /// The letter stays in the store: the redrive type's retention must not be the end of it.
    async fn redrive(&self, letter: DeadLetter) -> Result<()> {
        let owner = letter
            .owner
            .into_iter()
            .flat_map(|owner| Header::of_owner(owner.data_type, owner.value));
        let headers = owner
            .chain([Header::new(ADDRESSEE, letter.subscription_id.to_string())])
            .collect();
        let envelope = letter
            .avro
            .and_then(|text| BASE64_STANDARD.decode(text).ok());
        let value = Bytes::from(envelope.unwrap_or_else(|| letter.event.get().into()));
        let record = NewRecord {
            partition: 0,
            key: Some(letter.id.to_string().into()),
            value: Some(value),
            headers,
        };
        let permit = self
            .registry
            .begin_write(&SystemType::Redrive.name())
            .await?;
        if !self
            .publisher
            .write(&permit, vec![record])
            .await?
            .is_empty()
        {
            return Err(SubscriptionError::Unavailable(
                "The log did not confirm the replay",
            ));
        }
        Ok(self.store.mark_replayed(letter.id, clock::now()).await?)
    }

    pub(super) async fn announce_dead_letters(&self) {
        loop {
            while let Ok(Some(letter)) = self.store.claim_announcement().await {
                if let Err(error) = self.announce(&letter).await {
                    tracing::warn!(%error, id = %letter.id, "a dead letter is parked, but not yet announced");
                    break;
                }
            }
            let _ = timeout(ANNOUNCE_INTERVAL, self.parked.notified()).await;
        }
    }

    /// The queue's readers may have no right to the event, so it is quoted only if everyone has.
    async fn announce(&self, letter: &DeadLetter) -> Result<(), String> {
        let is_open = match self.registry.load(&letter.event_type).await {
            Ok(source) => {
                source.event_type.authorization.is_none()
                    && SystemType::named(&letter.event_type).is_none()
            }
            Err(RegistryError::NoSuchEventType(_)) => false,
            Err(error) => return Err(error.to_string()),
        };
        let quoting =
            (is_open && letter.owner.is_none()).then(|| announcement(letter, Some(&letter.event)));
        let forms: Vec<_> = quoting
            .into_iter()
            .chain([announcement(letter, None)])
            .collect();
        self.publisher
            .publish_own(SystemType::DeadLetterQueue, &forms)
            .await?;
        self.store
            .mark_announced(letter.id)
            .await
            .map_err(|error| error.to_string())
    }
}

/// Its `eid` is the letter's id, so an announcement that is made twice can be told.
fn announcement(letter: &DeadLetter, event: Option<&RawValue>) -> String {
    #[derive(Serialize)]
    struct Announcement<'a> {
        #[serde(flatten)]
        facts: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        event: Option<&'a RawValue>,
    }
    let facts = json!({
        "metadata": {"eid": letter.id, "occurred_at": letter.parked_at},
        "subscription_id": letter.subscription_id,
        "event_type": letter.event_type,
        "partition": letter.partition,
        "offset": letter.offset,
        "error": {"message": letter.reason},
    });
    serde_json::to_string(&Announcement { facts, event }).expect("it has only string keys")
}
