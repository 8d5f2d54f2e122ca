//! Hands parked events to their subscription again, through the redrive type. The letters stay in
//! the store, so that they outlast that type's retention.

use std::collections::HashSet;

use rioni_api::{LetterSelection, PassedOver, Replayed};
use rioni_model::{
    errors::Invalid,
    id::{LetterId, SubscriptionId},
    record::{Header, NewRecord, WriteFailure},
    record_headers::{ADDRESSEE, ORDERING_KEY, UNFILTERED},
    rights::Rights,
    subscription::{Subscription, dead_letter::DeadLetter},
    system_types::SystemType,
};
use rioni_payload::PayloadFormat;
use rioni_runtime::clock;

use super::{Choice, DeadLetters};
use crate::subscription::{DeadLetterError, Result, SubscriptionError, begin_assignment};

const MAX_REASONS: usize = 100;

fn pass_over(outcome: &mut Replayed, id: LetterId, reason: String) {
    *outcome.passed_over.get_or_insert(0) += 1;
    if outcome.reasons.len() < MAX_REASONS {
        outcome.reasons.push(PassedOver { id, reason });
    }
}

impl DeadLetters {
    /// Oldest first. Unless the selection says otherwise, only those that have not been replayed yet.
    pub async fn replay_all(
        &self,
        subscription: &Subscription,
        mut selection: LetterSelection,
        rights: &Rights,
    ) -> Result<Replayed> {
        selection.replayed.get_or_insert(false);
        let mut outcome = Replayed::default();
        let mut walk = self
            .walk(subscription.id, rights, Choice::of(selection).await?)
            .await?;
        if !walk.is_empty() {
            self.attach(subscription).await?;
        }
        while let Some(mut stretch) = walk.next().await? {
            for id in stretch.damaged.drain(..) {
                pass_over(
                    &mut outcome,
                    id,
                    "Its row in the store is damaged".to_owned(),
                );
            }
            let letters = stretch
                .letters
                .drain(..)
                .map(|(_, letter)| letter)
                .collect();
            self.redrive(subscription.id, letters, &mut outcome).await?;
        }
        outcome.filter_failures = Some(walk.filter_failures).filter(|count| *count > 0);
        Ok(outcome)
    }

    pub async fn replay(
        &self,
        subscription: &Subscription,
        id: &str,
        once: bool,
        rights: &Rights,
    ) -> Result<Replayed, DeadLetterError> {
        let (letter, _reservation) = self.find(subscription, id, rights).await?;
        if let Some(time) = letter.replayed_at.filter(|_| once) {
            return Err(DeadLetterError::Replayed(time));
        }
        self.attach(subscription).await?;
        let mut outcome = Replayed::default();
        (self.redrive(subscription.id, vec![letter], &mut outcome)).await?;
        match outcome.reasons.pop() {
            Some(PassedOver { reason, .. }) => {
                Err(Invalid(format!("The dead letter cannot be replayed. {reason}")).into())
            }
            None => Ok(outcome),
        }
    }

    /// Lets the subscription's streams read what the redrive type holds for it, if it exists.
    pub async fn attach_redrive(&self, id: SubscriptionId) -> Result<()> {
        match self.store.subscription(id).await? {
            Some(subscription) => self.attach(&subscription).await,
            None => Ok(()),
        }
    }

    async fn attach(&self, subscription: &Subscription) -> Result<()> {
        self.catalog.ensure(SystemType::Redrive).await?;
        self.cursors.fix_start(subscription).await?;
        let starts = self.cursors.redrive_beginnings().await?;
        let mut assignment = begin_assignment(&self.store, subscription.id).await?;
        if starts
            .iter()
            .all(|(key, _)| assignment.ownerships.contains_key(key))
        {
            return Ok(());
        }
        for (key, position) in starts {
            assignment.add_position(key, position).await?;
        }
        Ok(assignment.save().await?)
    }

    async fn redrive(
        &self,
        subscription: SubscriptionId,
        letters: Vec<DeadLetter>,
        outcome: &mut Replayed,
    ) -> Result<()> {
        let mut records = Vec::new();
        for letter in letters {
            let id = letter.id;
            match self.record_of(letter).await? {
                Ok(record) => records.push((id, record)),
                Err(reason) => pass_over(outcome, id, reason),
            }
        }
        let failures = self.write(subscription, &records, outcome).await?;
        // One record that the log refuses can fail others too, so each is tried again alone.
        for failure in failures {
            let alone = &records[failure.index..=failure.index];
            let last_failure = match records.len() {
                1 => Some(failure),
                _ => self.write(subscription, alone, outcome).await?.pop(),
            };
            if let Some(WriteFailure { cause, .. }) = last_failure {
                let (id, bytes) = (alone[0].0, alone[0].1.size_bytes());
                let reason = format!("The log refuses its record of {bytes} bytes: {cause}");
                pass_over(outcome, id, reason);
            }
        }
        Ok(())
    }

    /// The inner error is for an event at which the subscription's readers would stop.
    async fn record_of(&self, letter: DeadLetter) -> Result<Result<NewRecord, String>> {
        let Ok(value) = letter.stored() else {
            return Ok(Err("Its member avro is not base64".to_owned()));
        };
        if !PayloadFormat::of_stored(&value).is_json()
            && let Err(cause) = (self.schemas_for(&value, &SystemType::Redrive.name())).await?
        {
            return Ok(Err(format!("Its Avro cannot be read: {cause}")));
        }
        let owner = letter.owner.into_iter();
        let owner = owner.flat_map(|owner| Header::of_owner(owner.data_type, owner.value));
        let addressee = Header::new(ADDRESSEE, letter.subscription_id.to_string());
        let unfiltered = (letter.filter_failed).then(|| Header::new(UNFILTERED, "true".to_owned()));
        let ordering_key =
            (letter.ordering_key).map(|key| Header::new(ORDERING_KEY, key.to_string()));
        Ok(Ok(NewRecord {
            partition: 0,
            key: Some(letter.id.to_string().into()),
            value: Some(value),
            headers: owner
                .chain([addressee])
                .chain(unfiltered)
                .chain(ordering_key)
                .collect(),
        }))
    }

    /// Marks only the letters that the log has confirmed, since a replayed one may be dropped for room.
    /// Returns those that it certainly has not stored.
    async fn write(
        &self,
        subscription: SubscriptionId,
        records: &[(LetterId, NewRecord)],
        outcome: &mut Replayed,
    ) -> Result<Vec<WriteFailure>> {
        if records.is_empty() {
            return Ok(Vec::new());
        }
        let (ids, records): (Vec<_>, Vec<_>) = records.iter().cloned().unzip();
        let redrive = SystemType::Redrive.name();
        let permit = self.registry.begin_write(&redrive).await?;
        let failures = self.publisher.write(&permit, records).await?;
        drop(permit);
        let failed: HashSet<_> = failures.iter().map(|failure| ids[failure.index]).collect();
        let confirmed = Vec::from_iter(ids.into_iter().filter(|id| !failed.contains(id)));
        if !confirmed.is_empty() {
            let now = clock::now();
            (self.store.mark_replayed(subscription, &confirmed, now)).await?;
            outcome.replayed += confirmed.len();
        }
        if failures.iter().any(|failure| failure.may_be_stored) {
            return Err(SubscriptionError::Unavailable(
                "The log did not confirm the replay, and some events may be on their way",
            ));
        }
        Ok(failures)
    }
}
