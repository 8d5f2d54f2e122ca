//! Creating, updating and deleting event types.

use rioni_model::{
    access::Authorization,
    draft::{ChangeOutcome, EventTypeDraft, SchemaText},
    event_type::{CompatibilityMode, EventType},
    gateway::Feature,
    kpi::KpiType,
    limits::RegistryLimits,
    name::EventTypeName,
    precondition::Precondition,
    rights::{Caller, Right, Rights},
    schema_version::Version,
    storage::OWN_STORAGE,
    subscription::Subscription,
    system_types::SystemType,
};
use rioni_runtime::{blocking::off_thread, clock};
use rioni_store::{Ability, Deletion};

use super::{
    Catalog, CatalogError, CatalogSettings, OldNodesError, history, require_own_topics, review,
};
use crate::registry::{CHANGE_ATTEMPTS, RegistryError};

impl Catalog {
    pub async fn create(
        &self,
        draft: EventTypeDraft,
        rights: &Rights,
        dry_run: bool,
    ) -> Result<ChangeOutcome, CatalogError> {
        rights.refuse_if_on(Feature::DisableEventTypeCreation)?;
        rights.not_read_only()?;
        let outcome = self.review_new(draft, rights, self.settings).await?;
        if !dry_run {
            self.insert(&outcome.event_type).await?;
        }
        Ok(outcome)
    }

    /// Creates one of the bus's own event types, unless it exists.
    pub async fn ensure(&self, system_type: SystemType) -> Result<(), CatalogError> {
        self.ensure_own(&system_type.name(), || system_type.draft(), None)
            .await
    }

    /// A new one has empty lists, so an operator decides who reads it.
    pub async fn ensure_kpi(&self, kpi: KpiType) -> Result<(), CatalogError> {
        self.ensure_own(&kpi.name(), || kpi.draft(), Some(Authorization::default()))
            .await
    }

    /// The limits for users do not apply.
    async fn ensure_own(
        &self,
        name: &EventTypeName,
        draft: impl FnOnce() -> EventTypeDraft,
        authorization: Option<Authorization>,
    ) -> Result<(), CatalogError> {
        match self.registry.load(name).await {
            Err(RegistryError::NoSuchEventType(_)) => {}
            found => return Ok(found.map(drop)?),
        }
        let limits = RegistryLimits {
            schema_bytes: usize::MAX,
            retention_min_ms: 1,
            retention_max_ms: i64::MAX,
            ..self.settings.limits
        };
        let settings = CatalogSettings {
            limits,
            ..self.settings
        };
        let create = async {
            let mut outcome = self
                .review_new(
                    draft(),
                    &self.registry.policy.rights(Caller::Server),
                    settings,
                )
                .await?;
            outcome.event_type.authorization = authorization;
            self.insert(&outcome.event_type).await
        };
        match create.await {
            Err(CatalogError::NameTaken(_)) => Ok(()),
            created => created,
        }
    }

    async fn review_new(
        &self,
        draft: EventTypeDraft,
        rights: &Rights,
        settings: CatalogSettings,
    ) -> Result<ChangeOutcome, CatalogError> {
        let fields = draft.checked()?;
        rights.to_create(&fields.name)?;
        if fields.source.is_some() {
            rights.to_set_source()?;
        }
        let mut outcome =
            off_thread(move || review::creation(fields, &settings, clock::now())).await?;
        let event_type = &outcome.event_type;
        rights.check_section(
            event_type.authorization.as_ref(),
            Feature::ForceEventTypeAuthz,
        )?;
        if event_type.authorization.is_none() && rights.caller.identity().is_some() {
            outcome.warnings.push("it has no authorization, so every caller may read it, publish to it, change it and delete it".to_owned());
        }
        if rights.on_event_type(event_type, Right::Admin).is_err() {
            outcome
                .warnings
                .push("you are not among its admins, so you cannot change or delete it".to_owned());
        }
        self.require_free(&event_type.name).await?;
        self.require_able_nodes(event_type).await?;
        self.attach_source(&mut outcome).await?;
        Ok(outcome)
    }

    async fn insert(&self, event_type: &EventType) -> Result<(), CatalogError> {
        // As in Nakadi, compacted types stay on the nodes' own storage, since they cannot be moved.
        let storage = match &event_type.source {
            Some(source) => source.storage.clone(),
            None if event_type.cleanup_policy.compacts() => OWN_STORAGE.to_owned(),
            None => self.store.default_storage().await?,
        };
        let job = self.topics.plan(event_type, &storage).await?;
        self.topics.make(event_type, &job).await?;
        if !self.store.insert_event_type(event_type, &job).await? {
            self.topics.try_job(&job).await;
            self.require_free(&event_type.name).await?;
            return Err(CatalogError::contended(&event_type.name));
        }
        Ok(())
    }

    /// Returns the event type as it was, and as it is now.
    pub async fn update(
        &self,
        name: &EventTypeName,
        draft: EventTypeDraft,
        rights: &Rights,
        precondition: &Precondition,
        dry_run: bool,
    ) -> Result<(EventType, ChangeOutcome), CatalogError> {
        let fields = draft.checked()?;
        let (author, sent) = (rights.clone(), fields.clone());
        let revise = move |old: &EventType, settings: &CatalogSettings| {
            review::update(old, sent, &author, settings, clock::now()).map(Some)
        };
        match self
            .change(name, rights, precondition, dry_run, revise)
            .await
        {
            Err(CatalogError::Incompatible(cause)) if dry_run => {
                let (old, settings) = (self.registry.get(name).await?.event_type, self.settings);
                let before = old.clone();
                let Ok(new) =
                    off_thread(move || review::unjudged(&before, fields, &settings, clock::now()))
                        .await
                else {
                    return Err(cause.into());
                };
                let impact = self.impact(&old, &new, rights).await?;
                Err(CatalogError::WouldBreak(cause, impact.into()))
            }
            outcome => outcome,
        }
    }

    /// Returns the event type as it was, and as it is now.
    pub async fn add_schema(
        &self,
        name: &EventTypeName,
        sent: SchemaText,
        preferred: Option<Version>,
        rights: &Rights,
        precondition: &Precondition,
    ) -> Result<(EventType, ChangeOutcome), CatalogError> {
        let revise = move |old: &EventType, settings: &CatalogSettings| {
            let mut outcome = review::new_schema(old, sent, settings, clock::now())?;
            let version = &mut outcome.event_type.schema.version;
            if *version == old.schema.version {
                return Ok(None);
            }
            *version = preferred
                .filter(|it| *it > old.schema.version)
                .unwrap_or(*version);
            Ok(Some(outcome))
        };
        self.change(name, rights, precondition, false, revise).await
    }

    /// Returns the event type and the subscriptions that were deleted with it.
    pub async fn delete(
        &self,
        name: &EventTypeName,
        rights: &Rights,
        precondition: &Precondition,
    ) -> Result<(EventType, Vec<Subscription>), CatalogError> {
        rights.to_delete_any()?;
        let cascade = rights
            .gateway
            .has(Feature::DeleteEventTypeWithSubscriptions);
        let dispensable = if cascade {
            |_: &Subscription| true
        } else {
            Subscription::is_archiver
        };
        for _ in 0..CHANGE_ATTEMPTS {
            let old = self.registry.get(name).await?;
            rights.to_delete(&old.event_type)?;
            precondition.check(&old.event_type)?;
            match self.store.delete_event_type(&old, dispensable).await? {
                Deletion::Outdated => {}
                Deletion::Subscribed(ids) => {
                    return Err(CatalogError::Subscribed {
                        name: name.clone(),
                        count: ids.len(),
                        example: ids[0],
                    });
                }
                Deletion::Done(change, subscriptions) => {
                    // No need to wait out a dead node's lease: without its topic, it can write nothing.
                    self.topics.carry_out(change).await;
                    return Ok((old.event_type, subscriptions));
                }
            }
        }
        Err(CatalogError::contended(name))
    }

    /// `revise` gives the event type as it should be, or `None` to leave it alone.
    async fn change<Revise>(
        &self,
        name: &EventTypeName,
        rights: &Rights,
        precondition: &Precondition,
        dry_run: bool,
        revise: Revise,
    ) -> Result<(EventType, ChangeOutcome), CatalogError>
    where
        Revise: FnOnce(&EventType, &CatalogSettings) -> Result<Option<ChangeOutcome>, CatalogError>
            + Clone
            + Send
            + 'static,
    {
        rights.not_read_only()?;
        for _ in 0..CHANGE_ATTEMPTS {
            // The write below succeeds only on this very revision, so the right cannot go stale.
            let old = self.registry.get(name).await?;
            rights.on_event_type(&old.event_type, Right::Admin)?;
            precondition.check(&old.event_type)?;
            let revise = revise.clone();
            let before = old.event_type.clone();
            let settings = self.settings;
            let Some(mut outcome) = off_thread(move || revise(&before, &settings)).await? else {
                let unchanged = ChangeOutcome::new(old.event_type.clone(), Vec::new());
                return Ok((old.event_type, unchanged));
            };
            let new = &outcome.event_type;
            let has_new_schema = new.schema != old.event_type.schema;
            if has_new_schema {
                let warning = history::check(&self.store, &old.event_type, new, settings).await?;
                outcome.warnings.extend(warning);
            }
            self.require_able_nodes(new).await?;
            // Compaction can only be turned on, and must not reach the events that are there.
            let starts_compacting = new.cleanup_policy != old.event_type.cleanup_policy;
            if starts_compacting || new.options != old.event_type.options {
                require_own_topics(&self.store, new).await?;
                self.topics.check_retention(&old, new).await?;
            }
            if let Some(source) = new
                .source
                .as_ref()
                .filter(|_| new.source != old.event_type.source)
            {
                rights.to_set_source()?;
                self.check_source_change(new, source).await?;
            }
            let ability = Ability::SparingClosedTimelines;
            if starts_compacting && self.store.has_nodes_without(ability).await? {
                return Err(OldNodesError.into());
            }
            if dry_run {
                let checks = |of: &EventType| {
                    (
                        of.category,
                        of.compatibility_mode == CompatibilityMode::Compatible,
                    )
                };
                if has_new_schema || checks(new) != checks(&old.event_type) {
                    let impact = self.impact(&old.event_type, new, rights).await?;
                    outcome.warnings.splice(..0, impact.warnings());
                    outcome.impact = Some(impact);
                }
                return Ok((old.event_type, outcome));
            }
            let stored = match starts_compacting {
                true => self.switcher.start_compacting(&old, new).await?,
                false => self.store.replace_event_type(&old, new).await?,
            };
            if let Some(change) = stored {
                if !self.topics.carry_out(change).await {
                    outcome.warnings.push(
                        "the log did not answer; the retention changes as soon as it does"
                            .to_owned(),
                    );
                }
                return Ok((old.event_type, outcome));
            }
        }
        Err(CatalogError::contended(name))
    }

    async fn require_able_nodes(&self, event_type: &EventType) -> Result<(), CatalogError> {
        if review::needs_knowledge_of_sources(event_type)
            && self.store.has_nodes_without(Ability::Sources).await?
        {
            return Err(OldNodesError.into());
        }
        if !self.store.has_nodes_without(Ability::Drafts).await? {
            return Ok(());
        }
        let event_type = event_type.clone();
        match off_thread(move || review::suits_earlier_releases(&event_type)).await {
            true => Ok(()),
            false => Err(OldNodesError.into()),
        }
    }

    async fn require_free(&self, name: &EventTypeName) -> Result<(), CatalogError> {
        match self.store.event_type(name).await? {
            Some(_) => Err(CatalogError::NameTaken(name.clone())),
            None => Ok(()),
        }
    }
}
