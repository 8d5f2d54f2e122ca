//! Keeps the copy of another site's subscription in step with it, until it is first read here.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use derive_new::new;
use futures_util::{StreamExt, TryStreamExt, stream};
use rioni_api::{SourceCursor, StandbyPartition, StandbyReport, StandbyRequest};
use rioni_model::{
    cursor::{CursorError, Offset, Position, partition_number},
    errors::{FieldErrors, Invalid},
    gateway::Feature,
    id::SubscriptionId,
    name::EventTypeName,
    replica::position,
    rights::{Right, Rights},
    subscription::{
        PartitionKey, Subscription,
        delivery::Mode,
        standby::{CopyMark, STANDBY},
    },
};
use rioni_payload::filter::Filter;
use rioni_runtime::clock;
use rioni_store::{Insertion, Store};
use tokio::time::Instant;

use super::{Result, SubscriptionCatalog, SubscriptionError, begin_assignment};
use crate::stream::{
    Streams,
    counterpart::{Found, Search},
};

const SEARCH_STEP: Duration = Duration::from_secs(1);
const SEARCH_TIMEOUT: Duration = Duration::from_secs(15);
const PARTITIONS_AT_ONCE: usize = 8;
const CONTENDED: SubscriptionError =
    SubscriptionError::Unavailable("The standby is being changed by another request");

#[derive(new)]
pub struct Standbys {
    store: Store,
    streams: Streams,
    catalog: Arc<SubscriptionCatalog>,
}

/// A change of definition: what it was, and what it is.
pub type Change = (Option<Subscription>, Subscription);

/// What a request asks of one partition.
struct Wanted {
    partition: u32,
    at_source: Position,
    searched: Option<Position>,
}

impl Standbys {
    /// `changed` gets a change of the definition, which stays even if the cursors then fail to move.
    pub async fn follow(
        &self,
        id: SubscriptionId,
        request: StandbyRequest,
        rights: &Rights,
        changed: &mut Option<Change>,
    ) -> Result<StandbyReport> {
        rights.to_replicate()?;
        let mut original =
            (request.subscription.clone()).create(id, request.created_at, Filter::check)?;
        original
            .annotations
            .insert(STANDBY.to_owned(), "true".to_owned());
        let mut errors = FieldErrors::default();
        errors.require(
            original.mode() == Mode::Stream,
            "subscription.delivery",
            "must be absent",
        );
        let name = original.event_type(&request.event_type).cloned();
        errors.require(
            name.is_some(),
            "event_type",
            "must be one of the subscription's",
        );
        let name = errors.finish_with(name)?;
        let loaded = self
            .streams
            .registry
            .load_for(&name, rights, Right::Write)
            .await?;
        let wanted = wanted(&request.cursors, loaded.event_type.partition_count)?;
        rights.not_read_only()?;

        let taken_over = StandbyReport {
            taken_over: true,
            items: Vec::new(),
        };
        match self.store.subscription(id).await? {
            None => *changed = Some((None, self.create(original, rights).await?)),
            Some(stored) if self.has_own_life(&stored, &original).await? => {
                return Ok(taken_over);
            }
            Some(stored)
                if !stored.is_standby_of(&original) || !stored.is_named_like(&original) =>
            {
                return Err(SubscriptionError::NoStandby(id));
            }
            Some(stored) => *changed = self.update(stored, original, rights).await?,
        }

        let current = self.positions(id, &name).await?;
        let now = Instant::now();
        let search = Search {
            streams: &self.streams,
            loaded: &loaded,
            mark: CopyMark::of(&request.source),
            origin: &request.origin,
            deadlines: [now + SEARCH_STEP, now + SEARCH_TIMEOUT],
        };
        let extents = self.streams.all_extents(&loaded).await?;
        let mut searches = Vec::new();
        for one in &wanted {
            let extent = extents.extent(&one.partition.to_string())?;
            let current = current
                .get(&one.partition)
                .copied()
                .unwrap_or(extent.begin());
            let searching = search.run(extent, current, one.searched, one.at_source);
            searches
                .push(async move { searching.await.map(|found| (one.partition, current, found)) });
        }
        let found: Vec<(u32, Position, Found)> = stream::iter(searches)
            .buffered(PARTITIONS_AT_ONCE)
            .try_collect()
            .await?;

        let (mut moves, mut items) = (BTreeMap::new(), Vec::new());
        for (partition, current, found) in found {
            let cursor = found.read.unwrap_or(current);
            if cursor != current {
                moves.insert(
                    PartitionKey {
                        event_type: name.clone(),
                        partition,
                    },
                    cursor,
                );
            }
            items.push(StandbyPartition {
                partition: partition.to_string(),
                offset: cursor.to_string(),
                searched: found.searched.map(|it| it.to_string()),
                progress: found.progress,
            });
        }
        if !moves.is_empty() {
            // A consumer may have come during the search.
            let mut assignment = begin_assignment(&self.store, id).await?;
            if assignment.has_been_read().await? {
                return Ok(taken_over);
            }
            assignment.reset_positions(&moves, false).await?;
            assignment.save().await?;
        }
        Ok(StandbyReport {
            taken_over: false,
            items,
        })
    }

    /// It is in use here, or is the original of which the source has the standby.
    async fn has_own_life(&self, stored: &Subscription, at_source: &Subscription) -> Result<bool> {
        Ok(stored.mode() != Mode::Stream
            || at_source.is_standby_of(stored)
            || self.store.has_been_read(stored.id).await?)
    }

    /// It starts at the beginning whatever its `read_from`, and so skips nothing before its cursors have come.
    async fn create(&self, original: Subscription, rights: &Rights) -> Result<Subscription> {
        let namesake = self.store.subscription_like(&original).await?;
        match &namesake {
            Some(other) if other.id == original.id => return Err(CONTENDED),
            Some(other)
                if !other.is_standby_before(&original)
                    || self.store.has_been_read(other.id).await? =>
            {
                return Err(SubscriptionError::NoStandby(other.id));
            }
            _ => {}
        }
        let created_at = clock::now().after(original.created_at);
        let new = Subscription {
            created_at,
            updated_at: created_at,
            ..original
        };
        rights.refuse_if_on(Feature::DisableSubscriptionCreation)?;
        rights.check_section(new.authorization.as_ref(), Feature::ForceSubscriptionAuthz)?;
        self.catalog.count_partitions(&new, rights).await?;
        self.catalog.require_able_nodes(&new).await?;
        let starts = self
            .streams
            .everywhere_at(&new.event_types, Offset::Begin)
            .await?;
        if let Some(outdated) = namesake {
            self.store.delete_subscription(outdated.id).await?;
        }
        match self.store.insert_subscription(&new, &starts, None).await? {
            Insertion::Inserted => Ok(new),
            Insertion::Exists | Insertion::EventTypeGone(_) => Err(CONTENDED),
        }
    }

    async fn update(
        &self,
        stored: Subscription,
        original: Subscription,
        rights: &Rights,
    ) -> Result<Option<Change>> {
        let mut new = Subscription {
            created_at: stored.created_at,
            updated_at: stored.updated_at,
            ..original
        };
        if new == stored {
            return Ok(None);
        }
        new.updated_at = clock::now().after(stored.updated_at);
        rights.check_section(new.authorization.as_ref(), Feature::ForceSubscriptionAuthz)?;
        self.catalog.require_able_nodes(&new).await?;
        match self
            .store
            .replace_subscription(&stored, &new, None, None)
            .await?
        {
            true => Ok(Some((Some(stored), new))),
            false => Err(CONTENDED),
        }
    }

    async fn positions(
        &self,
        id: SubscriptionId,
        of: &EventTypeName,
    ) -> Result<BTreeMap<u32, Position>> {
        let rows = self.store.progress(id).await?.into_iter();
        let rows = rows.filter(|row| row.key.event_type == *of);
        Ok(rows.map(|row| (row.key.partition, row.committed)).collect())
    }
}

fn wanted(cursors: &[SourceCursor], partitions: u32) -> Result<Vec<Wanted>> {
    let fixed = |offset: &str| {
        position(offset).ok_or_else(|| {
            Invalid(
                "Field \"cursors\" takes only offsets such as 001-0001-000000000000000004"
                    .to_owned(),
            )
        })
    };
    let mut all = BTreeMap::new();
    for cursor in cursors {
        let partition = partition_number(&cursor.partition, partitions)?;
        let wanted = Wanted {
            partition,
            at_source: match cursor.offset.parse()? {
                Offset::Begin => Position {
                    timeline: 0,
                    offset: -1,
                },
                _ => fixed(&cursor.offset)?,
            },
            searched: cursor.searched.as_deref().map(fixed).transpose()?,
        };
        if all.insert(partition, wanted).is_some() {
            return Err(CursorError::Invalid(format!(
                "partition {partition} has more than one cursor"
            ))
            .into());
        }
    }
    Ok(all.into_values().collect())
}
