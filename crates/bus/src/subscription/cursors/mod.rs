//! From a subscription's cursors to positions in the log, and where it starts.

mod plan;
mod reset;

use std::collections::{BTreeMap, HashMap};

use derive_new::new;
use rioni_model::{
    cursor::{CursorError, Offset, Position, partition_number},
    name::EventTypeName,
    quoted,
    subscription::{PartitionKey, ReadFrom, Subscription, TypedCursor},
    system_types::SystemType,
};
use rioni_store::{Occupancy, Progress, Store};

pub use self::reset::{ENDING_TIMEOUT, await_endings};
use super::{Result, begin_assignment};
use crate::{registry::RegistryError, stream::Streams};

/// What is asked of a cursor beyond its form.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CursorCheck {
    Readable,
    /// Not in the future, though it may have expired. The redrive partition counts too.
    Committable,
    Nothing,
}

#[derive(new)]
pub struct Cursors {
    store: Store,
    streams: Streams,
}

impl Cursors {
    /// Empty until the start is fixed.
    pub async fn committed(&self, subscription: &Subscription) -> Result<Vec<TypedCursor>> {
        // Without the redrive partition, so that the list can be sent back as a reset.
        let progress = self
            .store
            .progress(subscription.id)
            .await?
            .into_iter()
            .filter(|row| !row.key.is_redrive());
        // The stored position of a queue or a webhook is past its open events, which are not done yet.
        let open = occupancy(&self.store, subscription).await?;
        let cursor = |row: Progress| {
            let before_open = open.get(&row.key).map(|open| Position {
                offset: open.oldest.offset - 1,
                ..open.oldest
            });
            row.key
                .cursor(before_open.map_or(row.committed, |before| before.min(row.committed)))
        };
        Ok(progress.map(cursor).collect())
    }

    /// Fixes the start position, unless that has happened.
    pub(super) async fn fix_start(&self, subscription: &Subscription) -> Result<()> {
        if !self.store.progress(subscription.id).await?.is_empty() {
            return Ok(());
        }
        let starts = self.starts_of(subscription).await?;
        let mut assignment = begin_assignment(&self.store, subscription.id).await?;
        for (key, position) in starts {
            assignment.add_position(key, position).await?;
        }
        assignment.cover_new_partitions().await?;
        Ok(assignment.save().await?)
    }

    pub(super) async fn starts_of(
        &self,
        subscription: &Subscription,
    ) -> Result<Vec<(PartitionKey, Position)>> {
        let offset = match (subscription.read_from, subscription.read_from_time) {
            (ReadFrom::Cursors, _) => {
                let cursors = &subscription.initial_cursors;
                return self
                    .locate(subscription, cursors, CursorCheck::Nothing)
                    .await;
            }
            (ReadFrom::Begin, Some(time)) => Offset::Time(time),
            (ReadFrom::Begin, None) => Offset::Begin,
            (ReadFrom::End, _) => Offset::End,
        };
        Ok((self.streams)
            .everywhere_at(&subscription.event_types, offset)
            .await?)
    }

    pub(super) async fn redrive_beginnings(&self) -> Result<Vec<(PartitionKey, Position)>> {
        let names = [SystemType::Redrive.name()];
        Ok(self.streams.everywhere_at(&names, Offset::Begin).await?)
    }

    pub(super) async fn locate_distinct(
        &self,
        subscription: &Subscription,
        cursors: &[TypedCursor],
        check: CursorCheck,
    ) -> Result<BTreeMap<PartitionKey, Position>> {
        let mut positions = BTreeMap::new();
        for (key, position) in self.locate(subscription, cursors, check).await? {
            if positions.insert(key.clone(), position).is_some() {
                return Err(CursorError::Invalid(format!("{key} has more than one cursor")).into());
            }
        }
        Ok(positions)
    }

    /// In the order given.
    pub(super) async fn locate(
        &self,
        subscription: &Subscription,
        cursors: &[TypedCursor],
        check: CursorCheck,
    ) -> Result<Vec<(PartitionKey, Position)>> {
        let mut by_type: HashMap<&str, Vec<(usize, &TypedCursor)>> = HashMap::new();
        for (index, cursor) in cursors.iter().enumerate() {
            by_type
                .entry(&cursor.event_type)
                .or_default()
                .push((index, cursor));
        }
        let mut located = BTreeMap::new();
        for (name, group) in by_type {
            let event_type = match subscription.event_type(name) {
                Some(name) => name.clone(),
                None if check == CursorCheck::Committable
                    && self.is_redrive_in_use(name).await? =>
                {
                    SystemType::Redrive.name()
                }
                None => {
                    return Err(CursorError::Invalid(format!(
                        "the event type {} is not part of the subscription",
                        quoted(name)
                    ))
                    .into());
                }
            };
            for (index, partition, position) in self.locate_in(&event_type, group, check).await? {
                let event_type = event_type.clone();
                let key = PartitionKey {
                    event_type,
                    partition,
                };
                located.insert(index, (key, position));
            }
        }
        Ok(located.into_values().collect())
    }

    /// The redrive type does not exist until the first replay.
    async fn is_redrive_in_use(&self, name: &str) -> Result<bool> {
        if name != SystemType::Redrive.text() {
            return Ok(false);
        }
        match self
            .streams
            .registry
            .load(&SystemType::Redrive.name())
            .await
        {
            Err(RegistryError::NoSuchEventType(_)) => Ok(false),
            loaded => Ok(loaded.map(|_| true)?),
        }
    }

    async fn locate_in(
        &self,
        event_type: &EventTypeName,
        cursors: Vec<(usize, &TypedCursor)>,
        check: CursorCheck,
    ) -> Result<Vec<(usize, u32, Position)>> {
        let highest = cursors
            .iter()
            .filter_map(|(_, cursor)| cursor.partition.parse().ok())
            .max();
        let loaded = self
            .streams
            .registry
            .load_covering(event_type, highest.unwrap_or(0))
            .await?;
        let (mut located, mut unsure) = (Vec::new(), Vec::new());
        for (index, cursor) in cursors {
            let partition = partition_number(&cursor.partition, loaded.event_type.partition_count)?;
            match cursor.offset.parse()? {
                Offset::At(position)
                    if check != CursorCheck::Readable
                        && loaded.known_to_reach(partition, position) =>
                {
                    located.push((index, partition, position))
                }
                _ => unsure.push((index, cursor)),
            }
        }
        let extents = self
            .streams
            .extents_of(&loaded, &unsure, |(_, cursor)| &cursor.partition)
            .await?;
        for (index, cursor) in unsure {
            let (extent, position) = extents.locate(&cursor.partition, &cursor.offset).await?;
            let position = match check {
                CursorCheck::Readable => extent.readable(position)?,
                CursorCheck::Committable => extent.reached(position)?,
                CursorCheck::Nothing => position,
            };
            located.push((index, extent.partition, position));
        }
        Ok(located)
    }
}

/// The open events of a queue or a webhook. Query it after the positions: an event that is opened
/// in between is then counted twice, and never missed.
pub async fn occupancy(
    store: &Store,
    subscription: &Subscription,
) -> Result<HashMap<PartitionKey, Occupancy>> {
    Ok(match subscription.delivery {
        Some(_) => store.occupancy(subscription.id).await?,
        None => HashMap::new(),
    })
}
