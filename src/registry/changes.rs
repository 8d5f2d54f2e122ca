//! Creating, updating and deleting event types.

use super::{Registry, RegistryError, RegistrySettings, review, topics};
use crate::{
    blocking::off_thread,
    clock,
    model::{
        draft::{EventTypeDraft, Outcome, SchemaText},
        event_type::EventType,
        limits::RegistryLimits,
        name::EventTypeName,
        subscription::Subscription,
        system_types::SystemType,
    },
    store::{Change, Deletion},
};

/// A change starts over when another one got in between; each round, one of them wins.
pub const ATTEMPTS: usize = 16;

impl Registry {
    pub async fn create(&self, draft: EventTypeDraft) -> Result<Outcome, RegistryError> {
        self.create_under(draft, self.settings.clone()).await
    }

    /// Creates one of the bus's own event types, unless it exists. Users' limits do not bind it.
    pub async fn ensure(&self, system_type: SystemType) -> Result<(), RegistryError> {
        match self.load(&system_type.name()).await {
            Err(RegistryError::NoSuchEventType(_)) => {}
            found => return found.map(drop),
        }
        let limits = RegistryLimits {
            schema_bytes: usize::MAX,
            retention_min_ms: 1,
            retention_max_ms: i64::MAX,
            ..self.settings.limits
        };
        match self
            .create_under(
                system_type.draft(),
                RegistrySettings {
                    limits,
                    ..self.settings.clone()
                },
            )
            .await
        {
            Err(RegistryError::NameTaken(_)) => Ok(()),
            created => created.map(drop),
        }
    }

    async fn create_under(
        &self,
        draft: EventTypeDraft,
        settings: RegistrySettings,
    ) -> Result<Outcome, RegistryError> {
        let fields = draft.checked()?;
        let outcome = off_thread(move || review::creation(fields, &settings, clock::now())).await?;
        let event_type = &outcome.event_type;
        self.require_free(&event_type.name).await?;

        // The chore removes the topic if this node dies before the registry has adopted it.
        let topic = topics::new_topic_name(&self.settings.topic_prefix, &event_type.name);
        let chore = self.store.plan_chore(&topic).await?;
        self.log
            .create_topic(
                &topic,
                event_type.partition_count,
                topics::policy(event_type),
            )
            .await?;
        if !self.store.insert_event_type(event_type, &chore).await? {
            self.try_chore(&chore).await;
            self.require_free(&event_type.name).await?;
            return Err(RegistryError::Contended(event_type.name.clone()));
        }
        Ok(outcome)
    }

    pub async fn update(
        &self,
        name: &EventTypeName,
        draft: EventTypeDraft,
        dry_run: bool,
    ) -> Result<Outcome, RegistryError> {
        let fields = draft.checked()?;
        let judge = move |old: &EventType, settings: &RegistrySettings| {
            review::update(old, fields, settings, clock::now()).map(Some)
        };
        self.change(name, dry_run, judge).await
    }

    pub async fn add_schema(
        &self,
        name: &EventTypeName,
        sent: SchemaText,
    ) -> Result<Outcome, RegistryError> {
        let judge = move |old: &EventType, settings: &RegistrySettings| {
            let outcome = review::new_schema(old, sent, settings, clock::now())?;
            Ok((outcome.event_type.schema.version != old.schema.version).then_some(outcome))
        };
        self.change(name, false, judge).await
    }

    pub async fn delete(&self, name: &EventTypeName) -> Result<(), RegistryError> {
        for _ in 0..ATTEMPTS {
            match self
                .store
                .delete_event_type(&self.get(name).await?, Subscription::is_archiver)
                .await?
            {
                Deletion::Outdated => {}
                Deletion::Subscribed(ids) => {
                    return Err(RegistryError::Subscribed {
                        name: name.clone(),
                        count: ids.len(),
                        example: ids[0],
                    });
                }
                Deletion::Done(change) => {
                    // No need to wait out a dead node's lease: without its topic, it can write nothing.
                    self.carry_out(change).await;
                    return Ok(());
                }
            }
        }
        Err(RegistryError::Contended(name.clone()))
    }

    /// `judge` gives the event type as it should be, or `None` to leave it alone.
    async fn change<Judge>(
        &self,
        name: &EventTypeName,
        dry_run: bool,
        judge: Judge,
    ) -> Result<Outcome, RegistryError>
    where
        Judge: FnOnce(&EventType, &RegistrySettings) -> Result<Option<Outcome>, RegistryError>
            + Clone
            + Send
            + 'static,
    {
        for _ in 0..ATTEMPTS {
            let old = self.get(name).await?;
            let (judge, before, settings) =
                (judge.clone(), old.event_type.clone(), self.settings.clone());
            let Some(mut outcome) = off_thread(move || judge(&before, &settings)).await? else {
                return Ok(Outcome {
                    event_type: old.event_type,
                    warnings: Vec::new(),
                });
            };
            if dry_run {
                return Ok(outcome);
            }
            if let Some(change) = self
                .store
                .replace_event_type(&old, &outcome.event_type)
                .await?
            {
                if !self.carry_out(change).await {
                    outcome.warnings.push(
                        "the log did not answer; retention and cleanup change as soon as it does"
                            .to_owned(),
                    );
                }
                return Ok(outcome);
            }
        }
        Err(RegistryError::Contended(name.clone()))
    }

    /// False if work on a topic is left for later.
    async fn carry_out(&self, change: Change) -> bool {
        self.settle(change.revision).await;
        let mut done = true;
        for chore in &change.chores {
            done &= self.try_chore(chore).await;
        }
        done
    }

    async fn require_free(&self, name: &EventTypeName) -> Result<(), RegistryError> {
        match self.store.event_type(name).await? {
            Some(_) => Err(RegistryError::NameTaken(name.clone())),
            None => Ok(()),
        }
    }
}
