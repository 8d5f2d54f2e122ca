//! All subscriptions with their health, to be searched and sorted. One survey serves all who ask meanwhile.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use rioni_api::SubscriptionOrder;
use rioni_model::{
    id::SubscriptionId,
    rights::Rights,
    subscription::{
        Subscription,
        health::{Health, HealthState},
    },
};
use rioni_runtime::{clock, workers::LogFailure};
use rioni_store::{Scope, SubscriptionFilter};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, timeout},
};

use super::{MAX_SURVEYED, Stats, health::LOG_TIMEOUT, survey::Surveyed};
use crate::subscription::{Result, SubscriptionError};

/// A survey that took longer is costly. It is used again, and renewed while a caller gets the one before.
const COSTLY: Duration = Duration::from_millis(100);
/// A costly survey is renewed once it is so many times as old as it took.
const RENEWED_AFTER: u32 = 4;
/// Counted from its end. Nobody gets an older one, and its memory is freed.
const USABLE_FOR: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Roster {
    wanted: Notify,
    latest: watch::Sender<Option<Arc<Snapshot>>>,
}

struct Snapshot {
    began: Instant,
    took: Duration,
    /// Newest first. `None` if the store did not answer.
    entries: Option<Vec<Entry>>,
}

struct Entry {
    definition: Subscription,
    health: Health,
    /// What a search looks in, in lower case.
    names: String,
}

pub struct RosterQuery {
    pub filter: SubscriptionFilter,
    pub search: String,
    /// Empty for all.
    pub states: Vec<HealthState>,
    pub order: SubscriptionOrder,
    pub offset: usize,
    pub limit: usize,
}

#[derive(Default)]
pub struct RosterPage {
    pub items: Vec<(Subscription, Health)>,
    pub total: usize,
    /// Of those that meet all conditions but the states.
    pub states: BTreeMap<&'static str, usize>,
}

impl Entry {
    fn of(Surveyed { status, health, .. }: Surveyed) -> Self {
        let it = status.definition;
        let mut names = format!("{} {} {}", it.id, it.owning_application, it.consumer_group);
        names.extend(it.event_types.iter().flat_map(|name| [" ", name.as_str()]));
        Self {
            names: names.to_lowercase(),
            definition: it,
            health,
        }
    }
}

impl Snapshot {
    fn entries(&self) -> Result<&[Entry]> {
        let entries = self.entries.as_deref();
        entries.ok_or(SubscriptionError::Unavailable(
            "The store did not list the subscriptions",
        ))
    }
}

/// Healthy ones keep their places, though their figures change all the time.
fn rank(health: &Health) -> impl Ord + use<> {
    match health.worst.state {
        HealthState::Working | HealthState::CaughtUp => {
            (HealthState::Working, Reverse((None, None)))
        }
        state => (
            state,
            Reverse((health.oldest_waiting_seconds, health.dead_letters)),
        ),
    }
}

impl Stats {
    pub async fn search(&self, query: RosterQuery, rights: &Rights) -> Result<RosterPage> {
        let snapshot = self.recent_snapshot().await;
        let words = query.search.to_lowercase();
        let (mut found, mut states) = (Vec::new(), BTreeMap::new());
        for entry in snapshot.entries()? {
            tokio::task::consume_budget().await;
            if !query.filter.admits(&entry.definition)
                || !words
                    .split_whitespace()
                    .all(|word| entry.names.contains(word))
            {
                continue;
            }
            let health = self
                .as_seen_with(rights, &entry.definition, &entry.health)
                .await?;
            *states.entry(health.worst.state.text()).or_default() += 1;
            if query.states.is_empty() || query.states.contains(&health.worst.state) {
                found.push((&entry.definition, health));
            }
        }
        if query.order == SubscriptionOrder::Health {
            found.sort_by_cached_key(|(_, health)| rank(health));
        }
        let total = found.len();
        let page = found.into_iter().skip(query.offset).take(query.limit);
        let items = page
            .map(|(definition, health)| (definition.clone(), health.into_owned()))
            .collect();
        Ok(RosterPage {
            items,
            total,
            states,
        })
    }

    /// For a page that was read from the store.
    pub async fn health_of(&self, page: &[Subscription], rights: &Rights) -> Result<Vec<Health>> {
        let find_in = |snapshot: &Snapshot| -> Result<HashMap<SubscriptionId, Option<Health>>> {
            let mut found = HashMap::from_iter(page.iter().map(|it| (it.id, None)));
            for entry in snapshot.entries()? {
                found
                    .entry(entry.definition.id)
                    .and_modify(|it| *it = Some(entry.health.clone()));
            }
            Ok(found)
        };
        let mut found = find_in(&*self.recent_snapshot().await)?;
        if found.values().any(Option::is_none) {
            found = find_in(&*self.new_snapshot().await)?;
        }
        let mut all = Vec::new();
        for one in page {
            all.push(match found.remove(&one.id).flatten() {
                Some(health) => self.as_seen_with(rights, one, &health).await?.into_owned(),
                None => Health::not_checked(
                    "It was not measured with the others. Ask for its own health.",
                    clock::now(),
                ),
            });
        }
        Ok(all)
    }

    async fn recent_snapshot(&self) -> Arc<Snapshot> {
        let latest = self.roster.latest.borrow().clone();
        let is_usable = |it: &Arc<Snapshot>| {
            it.entries.is_some() && it.took >= COSTLY && it.began.elapsed() < it.took + USABLE_FOR
        };
        let Some(costly) = latest.filter(is_usable) else {
            return self.new_snapshot().await;
        };
        if costly.began.elapsed() > costly.took * RENEWED_AFTER {
            self.roster.wanted.notify_one();
        }
        costly
    }

    async fn new_snapshot(&self) -> Arc<Snapshot> {
        let (asked_at, mut latest) = (Instant::now(), self.roster.latest.subscribe());
        self.roster.wanted.notify_one();
        loop {
            let found = latest.borrow_and_update().clone();
            if let Some(snapshot) = found.filter(|it| it.began >= asked_at) {
                return snapshot;
            }
            // The sender lives as long as `self`.
            let _ = latest.changed().await;
        }
    }

    pub(super) async fn keep_roster(self: Arc<Self>) {
        loop {
            if timeout(USABLE_FOR, self.roster.wanted.notified())
                .await
                .is_err()
            {
                self.roster.latest.send_replace(None);
                continue;
            }
            let began = Instant::now();
            let survey = self.survey(Scope::Newest(MAX_SURVEYED), LOG_TIMEOUT).await;
            let survey = survey.or_log("survey subscriptions");
            let entries = survey.map(|it| it.subscriptions.into_iter().map(Entry::of).collect());
            let took = began.elapsed();
            self.roster.latest.send_replace(Some(Arc::new(Snapshot {
                began,
                took,
                entries,
            })));
        }
    }
}
