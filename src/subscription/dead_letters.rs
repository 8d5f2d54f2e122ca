//! Parked events: announcing, listing and replaying them.

use std::time::Duration;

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
        record_headers::{ADDRESSEE, OWNER_TYPE, OWNER_VALUE},
        subscription::{Subscription, dead_letter::DeadLetter},
        system_types::SystemType,
    },
    publish::{BatchKind, Publication, PublishError, Published},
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

    pub async fn dead_letter(&self, subscription: &Subscription, id: &str) -> Result<DeadLetter> {
        let found = match id.parse() {
            Ok(id) => self.store.dead_letter(subscription.id, id).await?,
            Err(_) => None,
        };
        found.ok_or_else(|| SubscriptionError::NoSuchDeadLetter(id.to_owned()))
    }

    pub async fn discard(&self, letter: &DeadLetter) -> Result<()> {
        Ok(self.store.delete_dead_letter(letter.id).await?)
    }

    /// Replays every letter that has not been replayed yet, oldest first, and counts them.
    pub async fn replay_all(&self, subscription: &Subscription) -> Result<usize> {
        let ids = self.store.unreplayed_dead_letters(subscription.id).await?;
        if !ids.is_empty() {
            self.attach_redrive(subscription.id).await?;
        }
        let mut count = 0;
        for id in ids {
            if let Some(letter) = self.store.dead_letter(subscription.id, id).await? {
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
        let owner = letter.owner.into_iter().flat_map(|owner| {
            [
                Header::new(OWNER_TYPE, owner.data_type),
                Header::new(OWNER_VALUE, owner.value),
            ]
        });
        let headers = owner
            .chain([Header::new(ADDRESSEE, letter.subscription_id.to_string())])
            .collect();
        let value = Bytes::copy_from_slice(letter.event.get().as_bytes());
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

    async fn announce(&self, letter: &DeadLetter) -> Result<()> {
        self.registry.ensure(SystemType::DeadLetterQueue).await?;
        let mut outcome = self
            .publisher
            .publish(announcement(letter, Some(&letter.event)))
            .await;
        if let Err(PublishError::Refused(_)) = outcome {
            // An event near the limits does not fit into another one. The store has it whole.
            outcome = self.publisher.publish(announcement(letter, None)).await;
        }
        match outcome {
            Ok(Published::All) => Ok(self.store.mark_announced(letter.id).await?),
            Err(PublishError::Registry(error)) => Err(error.into()),
            Err(PublishError::Refused(_)) => Err(SubscriptionError::Unavailable(
                "The dead letter queue's schema refuses the announcement",
            )),
            Ok(Published::Partly(_)) => Err(SubscriptionError::Unavailable(
                "The log did not confirm the announcement",
            )),
        }
    }
}

/// Its `eid` is the letter's id, so an announcement that is made twice can be told.
fn announcement(letter: &DeadLetter, event: Option<&RawValue>) -> Publication {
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
    Publication {
        event_type: SystemType::DeadLetterQueue.name(),
        kind: BatchKind::Events,
        body: serde_json::to_vec(&[Announcement { facts, event }])
            .expect("it has only string keys")
            .into(),
        flow_id: letter.id.to_string(),
        published_by: "rioni".to_owned(),
        addressee: None,
        dry_run: false,
    }
}
