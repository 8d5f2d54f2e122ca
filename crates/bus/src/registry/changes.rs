//! Creating, updating and deleting event types.

use rioni_model::{
    draft::{EventTypeDraft, Outcome, SchemaText},
    event_type::EventType,
    gateway::Feature,
    limits::RegistryLimits,
    name::EventTypeName,
    rights::{Caller, Right, Rights},
    storage::OWN_STORAGE,
    subscription::Subscription,
    system_types::SystemType,
};
use rioni_runtime::{blocking::off_thread, clock};
use rioni_store::{Ability, Change, Deletion};

use super::{Registry, RegistryError, RegistrySettings, review};

/// A change starts over when another one got in between; each round, one of them wins.
pub const ATTEMPTS: usize = 16;

impl Registry {
    pub async fn create(
        &self,
        draft: EventTypeDraft,
        rights: &Rights,
        dry_run: bool,
    ) -> Result<Outcome, RegistryError> {
        rights.unless(Feature::DisableEventTypeCreation)?;
        rights.not_read_only()?;
        let outcome = self.judge_new(draft, rights, self.settings.clone()).await?;
        if !dry_run {
            self.insert(&outcome.event_type).await?;
        }
        Ok(outcome)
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
        let settings = RegistrySettings {
            limits,
            ..self.settings.clone()
        };
        let create = async {
            let outcome = self
                .judge_new(system_type.draft(), &self.rights(Caller::Server), settings)
                .await?;
            self.insert(&outcome.event_type).await
        };
        match create.await {
            Err(RegistryError::NameTaken(_)) => Ok(()),
            created => created,
        }
    }

    async fn judge_new(
        &self,
        draft: EventTypeDraft,
        rights: &Rights,
        settings: RegistrySettings,
    ) -> Result<Outcome, RegistryError> {
        let fields = draft.checked()?;
        rights.to_create(&fields.name)?;
        let outcome = off_thread(move || review::creation(fields, &settings, clock::now())).await?;
        let event_type = &outcome.event_type;
        rights.check_section(
            event_type.authorization.as_ref(),
            Feature::ForceEventTypeAuthz,
        )?;
        self.require_free(&event_type.name).await?;
        Ok(outcome)
    }

    async fn insert(&self, event_type: &EventType) -> Result<(), RegistryError> {
        // As in Nakadi, compacted types stay on the nodes' own storage, since they cannot be moved.
        let storage = match event_type.cleanup_policy.compacts() {
            true => OWN_STORAGE.to_owned(),
            false => self.store.default_storage().await?,
        };
        let job = self.plan_topic(event_type, &storage).await?;
        self.make_topic(event_type, &job).await?;
        if !self.store.insert_event_type(event_type, &job).await? {
            self.try_job(&job).await;
            self.require_free(&event_type.name).await?;
            return Err(RegistryError::Contended(event_type.name.clone()));
        }
        Ok(())
    }

    /// Returns the event type as it was, and as it is now.
    pub async fn update(
        &self,
        name: &EventTypeName,
        draft: EventTypeDraft,
        rights: &Rights,
        dry_run: bool,
    ) -> Result<(EventType, Outcome), RegistryError> {
        let (fields, author) = (draft.checked()?, rights.clone());
        let judge = move |old: &EventType, settings: &RegistrySettings| {
            review::update(old, fields, &author, settings, clock::now()).map(Some)
        };
        self.change(name, rights, dry_run, judge).await
    }

    /// Returns the event type as it was, and as it is now.
    pub async fn add_schema(
        &self,
        name: &EventTypeName,
        sent: SchemaText,
        rights: &Rights,
    ) -> Result<(EventType, Outcome), RegistryError> {
        let judge = move |old: &EventType, settings: &RegistrySettings| {
            let outcome = review::new_schema(old, sent, settings, clock::now())?;
            Ok((outcome.event_type.schema.version != old.schema.version).then_some(outcome))
        };
        self.change(name, rights, false, judge).await
    }

    /// Returns all that is gone.
    pub async fn delete(
        &self,
        name: &EventTypeName,
        rights: &Rights,
    ) -> Result<(EventType, Vec<Subscription>), RegistryError> {
        rights.not_read_only()?;
        if !rights.is_operator() {
            rights.unless(Feature::DisableEventTypeDeletion)?;
            if !rights.holds_on_gateway(Right::Admin) {
                rights.unless(Feature::EventTypeDeletionOnlyAdmins)?;
            }
        }
        let cascade = rights
            .gateway
            .has(Feature::DeleteEventTypeWithSubscriptions);
        let dispensable = if cascade {
            |_: &Subscription| true
        } else {
            Subscription::is_archiver
        };
        for _ in 0..ATTEMPTS {
            let old = self.get(name).await?;
            rights.on_event_type(&old.event_type, Right::Admin)?;
            if old.event_type.authorization.is_none() {
                rights.unless(Feature::ForceEventTypeAuthz)?;
            }
            match self.store.delete_event_type(&old, dispensable).await? {
                Deletion::Outdated => {}
                Deletion::Subscribed(ids) => {
                    return Err(RegistryError::Subscribed {
                        name: name.clone(),
                        count: ids.len(),
                        example: ids[0],
                    });
                }
                Deletion::Done(change, subscriptions) => {
                    // No need to wait out a dead node's lease: without its topic, it can write nothing.
                    self.carry_out(change).await;
                    return Ok((old.event_type, subscriptions));
                }
            }
        }
        Err(RegistryError::Contended(name.clone()))
    }

    /// `judge` gives the event type as it should be, or `None` to leave it alone.
    async fn change<Judge>(
        &self,
        name: &EventTypeName,
        rights: &Rights,
        dry_run: bool,
        judge: Judge,
    ) -> Result<(EventType, Outcome), RegistryError>
    where
        Judge: FnOnce(&EventType, &RegistrySettings) -> Result<Option<Outcome>, RegistryError>
            + Clone
            + Send
            + 'static,
    {
        rights.not_read_only()?;
        for _ in 0..ATTEMPTS {
            // The write below succeeds only on this very revision, so the right cannot go stale.
            let old = self.get(name).await?;
            rights.on_event_type(&old.event_type, Right::Admin)?;
            let (judge, before, settings) =
                (judge.clone(), old.event_type.clone(), self.settings.clone());
            let Some(mut outcome) = off_thread(move || judge(&before, &settings)).await? else {
                let unchanged = Outcome {
                    event_type: old.event_type.clone(),
                    warnings: Vec::new(),
                };
                return Ok((old.event_type, unchanged));
            };
            let new = &outcome.event_type;
            // Compaction can only be turned on, and must not reach the events that are there.
            let starts_compacting = new.cleanup_policy != old.event_type.cleanup_policy;
            if starts_compacting {
                self.require_of_all_nodes(Ability::SparingClosedTimelines)
                    .await?;
            }
            if dry_run {
                return Ok((old.event_type, outcome));
            }
            let stored = match starts_compacting {
                true => self.start_compacting(&old, new).await?,
                false => self.store.replace_event_type(&old, new).await?,
            };
            if let Some(change) = stored {
                if !self.carry_out(change).await {
                    outcome.warnings.push(
                        "the log did not answer; the retention changes as soon as it does"
                            .to_owned(),
                    );
                }
                return Ok((old.event_type, outcome));
            }
        }
        Err(RegistryError::Contended(name.clone()))
    }

    /// False if work on a topic is left for later.
    pub(super) async fn carry_out(&self, change: Change) -> bool {
        self.settle(change.revision).await;
        let mut done = true;
        for job in &change.jobs {
            done &= self.try_job(job).await;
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
