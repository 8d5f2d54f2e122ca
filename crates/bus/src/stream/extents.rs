//! The extents of several partitions of one event type, from one request to the log.

use std::collections::{BTreeMap, BTreeSet};

use rioni_model::{
    cursor::{CursorError, Offset, Position, partition_number},
    name::EventTypeName,
    subscription::PartitionKey,
};

use super::{
    StreamError, Streams,
    extent::{self, Extent},
};
use crate::registry::{Loaded, RegistryError};

pub struct Extents<'a> {
    extents: BTreeMap<u32, Extent<'a>>,
    partition_count: u32,
}

impl<'a> Extents<'a> {
    /// In numeric order.
    pub fn iter(&self) -> impl Iterator<Item = &Extent<'a>> {
        self.extents.values()
    }

    /// Makes [`Extent::newest_record`] pass over transaction markers. That may read the log.
    pub async fn find_newest_records(mut self) -> Self {
        extent::find_newest_records(self.extents.values_mut().collect()).await;
        self
    }

    pub fn extent(&self, partition: &str) -> Result<&Extent<'a>, CursorError> {
        let number = partition_number(partition, self.partition_count)?;
        let extent = self.extents.get(&number);
        extent.ok_or_else(|| CursorError::NoSuchPartition {
            name: partition.to_owned(),
            count: self.partition_count,
        })
    }

    pub async fn locate(
        &self,
        partition: &str,
        offset: &str,
    ) -> Result<(&Extent<'a>, Position), StreamError> {
        let extent = self.extent(partition)?;
        Ok((extent, extent.resolve(offset.parse()?).await?))
    }
}

impl Streams {
    /// Covers the partitions that the items name.
    pub async fn extents_of<'a, T: Sync>(
        &'a self,
        loaded: &'a Loaded,
        items: &[T],
        partition_of: fn(&T) -> &str,
    ) -> Result<Extents<'a>, StreamError> {
        let count = loaded.event_type.partition_count;
        let partitions: BTreeSet<u32> = items
            .iter()
            .map(|item| partition_number(partition_of(item), count))
            .collect::<Result<_, _>>()?;
        self.read_extents(loaded, Vec::from_iter(partitions)).await
    }

    pub async fn all_extents<'a>(&'a self, loaded: &'a Loaded) -> Result<Extents<'a>, StreamError> {
        self.read_extents(loaded, (0..loaded.event_type.partition_count).collect())
            .await
    }

    /// What the offset names in each partition of the event types.
    pub async fn everywhere_at(
        &self,
        event_types: &[EventTypeName],
        offset: Offset,
    ) -> Result<Vec<(PartitionKey, Position)>, StreamError> {
        let mut positions = Vec::new();
        for name in event_types {
            let loaded = self.registry.load(name).await?;
            for extent in self.all_extents(&loaded).await?.iter() {
                let key = PartitionKey {
                    event_type: name.clone(),
                    partition: extent.partition,
                };
                positions.push((key, extent.resolve(offset).await?));
            }
        }
        Ok(positions)
    }

    async fn read_extents<'a>(
        &'a self,
        loaded: &'a Loaded,
        partitions: Vec<u32>,
    ) -> Result<Extents<'a>, StreamError> {
        let extents = extent::extents(&self.registry, &loaded.timelines, &partitions).await?;
        // Without the lease this node may have missed a switch, and the topic may end past the timeline's last offset.
        if !partitions.is_empty() && !self.registry.membership.holds_lease() {
            return Err(RegistryError::LeaseExpired.into());
        }
        for extent in &extents {
            loaded.note_reached(extent.partition, extent.newest());
        }
        let extents = extents.into_iter().map(|it| (it.partition, it)).collect();
        Ok(Extents {
            extents,
            partition_count: loaded.event_type.partition_count,
        })
    }
}
