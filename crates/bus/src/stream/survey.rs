//! The extents of several partitions of one event type, from one question to the log.

use std::collections::{BTreeMap, BTreeSet};

use rioni_model::cursor::{CursorError, Position, partition_number};

use super::{
    StreamError, Streams,
    extent::{Extent, extents},
};
use crate::registry::{Loaded, RegistryError};

pub struct Survey<'a> {
    extents: BTreeMap<u32, Extent<'a>>,
    partition_count: u32,
}

impl<'a> Survey<'a> {
    /// In numeric order.
    pub fn extents(&self) -> impl Iterator<Item = &Extent<'a>> {
        self.extents.values()
    }

    pub fn extent(&self, partition: &str) -> Result<&Extent<'a>, CursorError> {
        let extent = self
            .extents
            .get(&partition_number(partition, self.partition_count)?);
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
    pub async fn survey<'a, T: Sync>(
        &'a self,
        loaded: &'a Loaded,
        items: &[T],
        partition_of: fn(&T) -> &str,
    ) -> Result<Survey<'a>, StreamError> {
        let count = loaded.event_type.partition_count;
        let partitions: BTreeSet<u32> = items
            .iter()
            .map(|item| partition_number(partition_of(item), count))
            .collect::<Result<_, _>>()?;
        self.survey_of(loaded, Vec::from_iter(partitions)).await
    }

    pub async fn survey_all<'a>(&'a self, loaded: &'a Loaded) -> Result<Survey<'a>, StreamError> {
        self.survey_of(loaded, (0..loaded.event_type.partition_count).collect())
            .await
    }

    async fn survey_of<'a>(
        &'a self,
        loaded: &'a Loaded,
        partitions: Vec<u32>,
    ) -> Result<Survey<'a>, StreamError> {
        let extents = extents(&self.registry, &loaded.timelines, &partitions).await?;
        // Otherwise the timeline may have closed, and its topic's end lie past the seam.
        if !partitions.is_empty() && !self.registry.membership.holds_lease() {
            return Err(RegistryError::LeaseExpired.into());
        }
        extents
            .iter()
            .for_each(|extent| loaded.note_reached(extent.partition, extent.newest()));
        let extents = extents
            .into_iter()
            .map(|extent| (extent.partition, extent))
            .collect();
        Ok(Survey {
            extents,
            partition_count: loaded.event_type.partition_count,
        })
    }
}
