//! Announces parked events on `nakadi.dead.letter.queue`.

use std::{collections::HashMap, sync::Arc, time::Duration};

use rioni_model::{
    id::SubscriptionId,
    name::EventTypeName,
    subscription::{dead_letter::DeadLetter, event_copy::BATCH_BYTES},
    system_types::SystemType,
};
use rioni_runtime::workers::LogFailure;
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use tokio::time::timeout;

use super::DeadLetters;
use crate::{
    registry::RegistryError,
    subscription::{Result, SubscriptionError, Wakeups},
};

/// For letters whose own node failed to announce them.
const ANNOUNCE_INTERVAL: Duration = Duration::from_secs(10);

/// What is announced of the letters of one subscription and event type.
#[derive(Clone, Copy, PartialEq)]
enum Disclosure {
    Nothing,
    Facts,
    Event,
}

/// An announcement with its event, if that may be quoted, and then without.
type Forms = Vec<String>;

impl DeadLetters {
    pub(super) async fn announce_all(self: Arc<Self>, wakeups: Arc<Wakeups>) {
        loop {
            if self.announce_next().await.or_log("announce dead letters") == Some(true) {
                continue;
            }
            let _ = timeout(ANNOUNCE_INTERVAL, wakeups.letter_parked.notified()).await;
        }
    }

    /// False if none was due.
    async fn announce_next(&self) -> Result<bool> {
        let Some(letters) = self.store.claim_announcements().await? else {
            return Ok(false);
        };
        let ids = Vec::from_iter(letters.iter().map(|(id, _)| *id));
        let (mut disclosures, mut pending, mut bytes) = (HashMap::new(), Vec::new(), 0);
        for (id, letter) in letters {
            let Ok(letter) = letter else {
                tracing::error!(%id, "a damaged dead letter is not announced");
                continue;
            };
            let source = (letter.subscription_id, letter.event_type.clone());
            let disclosure = match disclosures.get(&source) {
                Some(known) => *known,
                None => self.disclosure(source.0, &source.1).await?,
            };
            disclosures.insert(source, disclosure);
            if disclosure != Disclosure::Nothing {
                let forms = self.forms(letter, disclosure).await?;
                bytes += forms[0].len();
                pending.push(forms);
            }
            if bytes >= BATCH_BYTES {
                self.announce(std::mem::take(&mut pending)).await?;
                bytes = 0;
            }
        }
        self.announce(pending).await?;
        self.store.mark_announced(&ids).await?;
        Ok(true)
    }

    /// A letter about an announcement is not announced, or a failing reader of announcements would
    /// feed itself. The queue's readers may have no right to an event, so it is quoted only if everyone has,
    /// and if that copy would not outlive a letter with a lifetime.
    async fn disclosure(
        &self,
        subscription: SubscriptionId,
        of: &EventTypeName,
    ) -> Result<Disclosure> {
        Ok(match SystemType::named(of) {
            Some(SystemType::DeadLetterQueue) => Disclosure::Nothing,
            Some(SystemType::Redrive) => {
                let reader = self.store.subscription(subscription).await?;
                let queue = SystemType::DeadLetterQueue.text();
                match reader.is_some_and(|reader| reader.event_type(queue).is_some()) {
                    true => Disclosure::Nothing,
                    false => Disclosure::Facts,
                }
            }
            Some(SystemType::AuditLog) => Disclosure::Facts,
            None => match self.registry.load(of).await {
                Ok(source) if source.event_type.authorization.is_none() => {
                    let parker = self.store.subscription(subscription).await?;
                    match parker.is_some_and(|parker| parker.dead_letter_lifetime_seconds.is_some())
                    {
                        true => Disclosure::Facts,
                        false => Disclosure::Event,
                    }
                }
                Ok(_) | Err(RegistryError::NoSuchEventType(_)) => Disclosure::Facts,
                Err(error) => return Err(error.into()),
            },
        })
    }

    async fn forms(&self, mut letter: DeadLetter, disclosure: Disclosure) -> Result<Forms> {
        let mut forms = Vec::new();
        if disclosure == Disclosure::Event
            && letter.owner.is_none()
            && let Some(text) = self.take_event(&mut letter, Default::default()).await?
            && text.len() < self.publisher.limits().event_bytes
            && let Ok(event) = serde_json::from_slice::<Box<RawValue>>(&text.whole())
        {
            forms.push(announcement(&letter, Some(&event)));
        }
        forms.push(announcement(&letter, None));
        Ok(forms)
    }

    /// In one batch or, since one quotation may be past a limit, one by one.
    async fn announce(&self, announcements: Vec<Forms>) -> Result<()> {
        let queue = SystemType::DeadLetterQueue;
        if announcements.len() > 1 {
            let fullest = Vec::from_iter(announcements.iter().map(|forms| forms[0].as_str()));
            let batch = [format!("[{}]", fullest.join(","))];
            if self.publisher.publish_own(queue, &batch).await.is_ok() {
                return Ok(());
            }
        }
        for forms in announcements {
            if let Err(error) = self.publisher.publish_own(queue, &forms).await {
                let cause = error.to_string();
                tracing::warn!(cause, "the dead letter queue takes no announcement");
                return Err(SubscriptionError::Unavailable("The log is unavailable"));
            }
        }
        Ok(())
    }
}

/// Its `eid` is the letter's id, so an announcement that is made twice can be recognised.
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
