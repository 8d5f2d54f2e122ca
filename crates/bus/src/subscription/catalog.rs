//! Creating, finding, changing and deleting subscriptions.

use std::{sync::Arc, time::Duration};

use derive_new::new;
use rioni_model::{
    errors::Invalid,
    event_type::{EventType, PartitionStrategy},
    gateway::Feature,
    id::SubscriptionId,
    name::EventTypeName,
    rights::{Right, Rights},
    subscription::{
        ReadFrom, Subscription,
        delivery::{Ordering, credentials::GivenSecrets},
        draft::SubscriptionDraft,
        standby::{STANDBY, STANDS_IN_FOR},
    },
};
use rioni_payload::filter::Filter;
use rioni_runtime::clock;
use rioni_store::{
    Ability, DeliveryState, Insertion, PageStart, Signal, Store, SubscriptionFilter,
};

use super::{
    CreateError, Cursors, Operation, Result, SubscriptionAccess, SubscriptionError, Wakeups,
    Webhooks,
    cursors::{CursorCheck, ENDING_TIMEOUT},
};
use crate::{
    catalog::{CatalogError, OldNodesError},
    registry::{Registry, RegistryError},
};

const ATTEMPTS: usize = 8;
const CONTENDED: SubscriptionError =
    SubscriptionError::Unavailable("The subscription is being changed by other requests");

pub struct Creation {
    /// If it existed already, this is the stored one.
    pub subscription: Subscription,
    pub is_new: bool,
    /// Of a new webhook.
    pub secret: Option<String>,
}

#[derive(new)]
pub struct SubscriptionCatalog {
    store: Store,
    registry: Arc<Registry>,
    access: Arc<SubscriptionAccess>,
    cursors: Arc<Cursors>,
    webhooks: Arc<Webhooks>,
    wakeups: Arc<Wakeups>,
    max_partitions: usize,
}

impl SubscriptionCatalog {
    pub async fn create(
        &self,
        draft: SubscriptionDraft,
        rights: &Rights,
    ) -> Result<Creation, CreateError> {
        let given = draft.secrets();
        let new = draft.create(SubscriptionId::random(), clock::now(), Filter::check)?;
        for _ in 0..ATTEMPTS {
            if let Some(stored) = self.store.subscription_like(&new).await? {
                rights.on_subscription(&stored, Right::View)?;
                if stored.stands_in_for(&new) {
                    return Ok(self.take_over(&stored, new, &given, rights).await?);
                }
                if !self.is_as_wanted(&stored, &new, &given, rights).await? {
                    return Err(CreateError::ExistsOtherwise(stored.id));
                }
                return Ok(Creation {
                    subscription: stored,
                    is_new: false,
                    secret: None,
                });
            }
            rights.refuse_if_on(Feature::DisableSubscriptionCreation)?;
            rights.not_read_only()?;
            rights.check_section(new.authorization.as_ref(), Feature::ForceSubscriptionAuthz)?;
            rights.on_subscription(&new, Right::View)?;
            self.check_partitions(&new, rights).await?;
            self.require_able_nodes(&new).await?;
            let mut starts = Vec::new();
            if !new.is_plain() {
                self.webhooks.check_delivery(&new, rights).await?;
                starts = self.cursors.starts_of(&new).await?;
            }
            let (secret, state) = self.first_state(&new, &given, rights).await?;
            match self
                .store
                .insert_subscription(&new, &starts, state.as_ref())
                .await?
            {
                Insertion::Inserted => {
                    if state.is_some() {
                        self.wakeups.delivery_unassigned.notify_one();
                    }
                    return Ok(Creation {
                        subscription: new,
                        is_new: true,
                        secret,
                    });
                }
                Insertion::EventTypeGone(name) => return Err(unknown(&name).into()),
                Insertion::Exists => {}
            }
        }
        Err(CONTENDED.into())
    }

    pub async fn list(
        &self,
        filter: &SubscriptionFilter,
        start: PageStart,
        limit: i64,
    ) -> Result<Vec<Subscription>> {
        Ok(self.store.subscriptions(filter, start, limit).await?)
    }

    /// Returns the subscription as it was, and as it is now.
    pub async fn update(
        &self,
        id: SubscriptionId,
        draft: SubscriptionDraft,
        rights: &Rights,
    ) -> Result<(Subscription, Subscription)> {
        rights.not_read_only()?;
        for _ in 0..ATTEMPTS {
            let old = self.access.get_for(id, rights, Operation::Manage).await?;
            if let Ok(wanted) = draft.clone().create(id, clock::now(), Filter::check)
                && old.stands_in_for(&wanted)
            {
                let taken = self
                    .take_over(&old, wanted, &draft.secrets(), rights)
                    .await?;
                return Ok((old, taken.subscription));
            }
            let new = draft.clone().update(&old, clock::now(), Filter::check)?;
            rights.check_section(new.authorization.as_ref(), Feature::ForceSubscriptionAuthz)?;
            self.require_able_nodes(&new).await?;
            let secrets = self
                .webhooks
                .change_of_secrets(&old, &new, draft.secrets())
                .await?;
            let delivers_otherwise = secrets.is_some() || !new.delivers_like(&old);
            if delivers_otherwise {
                self.webhooks.check_delivery(&new, rights).await?;
                self.cursors.fix_start(&new).await?;
            }
            if self
                .store
                .replace_subscription(&old, &new, rights.caller.identity(), secrets.as_ref())
                .await?
            {
                self.store.signal(Signal::Subscription(id)).await;
                if delivers_otherwise {
                    // A consumer may take its time to commit, but the old URL must get nothing after the reply.
                    let wait = new
                        .delivery
                        .as_ref()
                        .map_or(Duration::ZERO, |_| ENDING_TIMEOUT);
                    self.webhooks.restart_delivery(id, |_| (), wait).await?;
                }
                return Ok((old, new));
            }
        }
        Err(CONTENDED)
    }

    pub async fn delete(&self, id: SubscriptionId, rights: &Rights) -> Result<Subscription> {
        rights.not_read_only()?;
        let old = self.access.get_for(id, rights, Operation::Manage).await?;
        self.store.delete_subscription(id).await?;
        self.store.signal(Signal::Subscription(id)).await;
        Ok(old)
    }

    /// Makes a standby the queue or the webhook that it stands in for, with its id and its cursors.
    async fn take_over(
        &self,
        standby: &Subscription,
        wanted: Subscription,
        given: &GivenSecrets,
        rights: &Rights,
    ) -> Result<Creation> {
        let mut new = Subscription {
            id: standby.id,
            created_at: standby.created_at,
            updated_at: wanted.updated_at.after(standby.updated_at),
            // A worker that registers without a section must not open it to everyone.
            authorization: wanted
                .authorization
                .clone()
                .or(standby.authorization.clone()),
            ..wanted
        };
        new.annotations
            .retain(|name, _| name != STANDS_IN_FOR && name != STANDBY);
        rights.not_read_only()?;
        rights.on_subscription(standby, Right::Admin)?;
        rights.check_section(new.authorization.as_ref(), Feature::ForceSubscriptionAuthz)?;
        self.count_partitions(&new, rights).await?;
        self.require_able_nodes(&new).await?;
        self.webhooks.check_delivery(&new, rights).await?;
        let (secret, state) = self.first_state(&new, given, rights).await?;
        if !self
            .store
            .change_mode(standby, &new, state.as_ref())
            .await?
        {
            return Err(SubscriptionError::Unavailable(
                "The standby has an open stream, or is being changed by another request",
            ));
        }
        self.wakeups.delivery_unassigned.notify_one();
        Ok(Creation {
            subscription: new,
            is_new: true,
            secret,
        })
    }

    /// With a webhook's secret.
    async fn first_state(
        &self,
        new: &Subscription,
        given: &GivenSecrets,
        rights: &Rights,
    ) -> Result<(Option<String>, Option<DeliveryState>)> {
        let (secret, secrets) = match new.webhook() {
            Some(webhook) => Some(
                self.webhooks
                    .new_secrets(new.id, webhook, given.clone())
                    .await?,
            ),
            None => None,
        }
        .unzip();
        let state = new.delivery.is_some().then(|| DeliveryState {
            principal: rights.caller.identity().cloned(),
            secrets,
            paused: None,
            last_failure: None,
        });
        Ok((secret, state))
    }

    pub(super) async fn require_able_nodes(&self, new: &Subscription) -> Result<()> {
        let is_recent = new.dead_letter_lifetime_seconds.is_some()
            || (new.delivery.iter()).any(|delivery| !delivery.suits_earlier_releases());
        for (needs_it, ability) in [
            (new.logical_types, Ability::Drafts),
            (is_recent, Ability::Ranges),
        ] {
            if needs_it && self.store.has_nodes_without(ability).await? {
                return Err(CatalogError::OldNodes(OldNodesError).into());
            }
        }
        Ok(())
    }

    /// Only an admin learns whether the hidden values are the given ones.
    async fn is_as_wanted(
        &self,
        stored: &Subscription,
        wanted: &Subscription,
        given: &GivenSecrets,
        rights: &Rights,
    ) -> Result<bool> {
        let lifetime = wanted.dead_letter_lifetime_seconds;
        if !stored.delivers_like(wanted)
            || lifetime.is_some() && lifetime != stored.dead_letter_lifetime_seconds
        {
            return Ok(false);
        }
        let is_admin = rights.on_subscription(stored, Right::Admin).is_ok();
        Ok(!is_admin
            || self
                .webhooks
                .change_of_secrets(stored, stored, given.clone())
                .await?
                .is_none())
    }

    /// Fails if an event type is missing or unfit, or they have too many partitions.
    pub(super) async fn count_partitions(
        &self,
        new: &Subscription,
        rights: &Rights,
    ) -> Result<usize> {
        let most = self.max_partitions;
        let mut total = 0;
        for name in &new.event_types {
            let loaded = match self.registry.load_for(name, rights, Right::View).await {
                Err(RegistryError::NoSuchEventType(_)) => return Err(unknown(name).into()),
                loaded => loaded?,
            };
            check_record_keys(new, &loaded.event_type)?;
            total += loaded.event_type.partition_count as usize;
            if total > most {
                return Err(Invalid(format!("The event types have more than {most} partitions in all, the most for one subscription")).into());
            }
        }
        Ok(total)
    }

    async fn check_partitions(&self, new: &Subscription, rights: &Rights) -> Result<()> {
        let total = self.count_partitions(new, rights).await?;
        if new.read_from == ReadFrom::Cursors {
            let given = self
                .cursors
                .locate_distinct(new, &new.initial_cursors, CursorCheck::Readable)
                .await?
                .len();
            if given != total {
                return Err(Invalid(format!("Field \"initial_cursors\" needs one cursor for each of the {total} partitions, and has {given}")).into());
            }
        }
        Ok(())
    }
}

fn check_record_keys(new: &Subscription, of: &EventType) -> Result<(), Invalid> {
    let needs_keys = (new.delivery.iter())
        .any(|it| it.ordering() == Ordering::Key && it.scheduling().ordering_key.is_none());
    let has_keys = of.partition_strategy == PartitionStrategy::Hash
        || of.cleanup_policy.compacts()
        || of.source.is_some();
    match needs_keys && !has_keys {
        true => Err(Invalid(format!(
            "Field \"delivery.ordering_key\" is required, since the records of \"{}\" have no keys: its partition_strategy is not hash",
            of.name
        ))),
        false => Ok(()),
    }
}

fn unknown(name: &EventTypeName) -> Invalid {
    Invalid(format!(
        "Field \"event_types\" names \"{name}\", which does not exist"
    ))
}
