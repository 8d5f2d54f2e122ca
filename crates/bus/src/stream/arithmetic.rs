//! Partitions, lag, distances and shifts. All of it counts offsets, and not events.

use std::collections::BTreeSet;

use rioni_api::{Distance, DistanceQuery, PartitionView, ShiftQuery};
use rioni_model::cursor::{Cursor, CursorError};

use super::{StreamError, Streams, extent::Extent, extents::Extents};
use crate::registry::Loaded;

impl Streams {
    /// Every partition in numeric order, with the lag of those that have a cursor.
    pub async fn partitions(
        &self,
        loaded: &Loaded,
        cursors: &[Cursor],
        with_markers: bool,
    ) -> Result<Vec<PartitionView>, StreamError> {
        require_distinct(cursors)?;
        let mut extents = self.all_extents(loaded).await?;
        if !with_markers {
            extents = extents.find_newest_records().await;
        }
        let mut views: Vec<_> = extents.iter().map(view).collect();
        for cursor in cursors {
            views[extents.extent(&cursor.partition)?.partition as usize] =
                lag(&extents, cursor).await?;
        }
        Ok(views)
    }

    pub async fn partition(
        &self,
        loaded: &Loaded,
        partition: String,
        consumed: Option<String>,
    ) -> Result<PartitionView, StreamError> {
        let extents = self
            .extents_of(loaded, std::slice::from_ref(&partition), String::as_str)
            .await?
            .find_newest_records()
            .await;
        match consumed {
            Some(offset) => lag(&extents, &Cursor { partition, offset }).await,
            None => Ok(view(extents.extent(&partition)?)),
        }
    }

    pub async fn lags(
        &self,
        loaded: &Loaded,
        cursors: &[Cursor],
    ) -> Result<Vec<PartitionView>, StreamError> {
        let extents = self
            .extents_of(loaded, cursors, |cursor| &cursor.partition)
            .await?
            .find_newest_records()
            .await;
        let mut views = Vec::new();
        for cursor in cursors {
            views.push(lag(&extents, cursor).await?);
        }
        Ok(views)
    }

    pub async fn distances(
        &self,
        loaded: &Loaded,
        queries: Vec<DistanceQuery>,
    ) -> Result<Vec<Distance>, StreamError> {
        let extents = self
            .extents_of(loaded, &queries, |query| &query.initial_cursor.partition)
            .await?;
        let mut distances = Vec::new();
        for DistanceQuery {
            initial_cursor,
            final_cursor,
        } in queries
        {
            if initial_cursor.partition != final_cursor.partition {
                let cause = "the two cursors of a distance must name the same partition";
                return Err(CursorError::Invalid(cause.to_owned()).into());
            }
            let (extent, from) = extents
                .locate(&initial_cursor.partition, &initial_cursor.offset)
                .await?;
            let to = extent.resolve(final_cursor.offset.parse()?).await?;
            let distance = loaded.timelines.distance(extent.partition, from, to)?;
            distances.push(Distance {
                initial_cursor,
                final_cursor,
                distance,
            });
        }
        Ok(distances)
    }

    pub async fn shifted(
        &self,
        loaded: &Loaded,
        queries: Vec<ShiftQuery>,
    ) -> Result<Vec<Cursor>, StreamError> {
        let extents = self
            .extents_of(loaded, &queries, |query| &query.cursor.partition)
            .await?;
        let mut cursors = Vec::new();
        for ShiftQuery { cursor, shift } in queries {
            let (extent, from) = extents.locate(&cursor.partition, &cursor.offset).await?;
            let to = loaded
                .timelines
                .shifted(extent.partition, from, shift.unwrap_or(0))?;
            cursors.push(Cursor {
                offset: to.to_string(),
                ..cursor
            });
        }
        Ok(cursors)
    }
}

async fn lag(extents: &Extents<'_>, cursor: &Cursor) -> Result<PartitionView, StreamError> {
    let (extent, position) = extents.locate(&cursor.partition, &cursor.offset).await?;
    let behind = extent.lag(position)?;
    let markers = extent.lag(extent.newest_record())?;
    Ok(PartitionView {
        unconsumed_events: Some(behind - markers.min(behind.max(0))),
        ..view(extent)
    })
}

fn view(extent: &Extent) -> PartitionView {
    PartitionView {
        partition: extent.partition.to_string(),
        oldest_available_offset: extent.oldest().to_string(),
        newest_available_offset: extent.newest_record().to_string(),
        unconsumed_events: None,
    }
}

pub fn require_distinct(cursors: &[Cursor]) -> Result<(), CursorError> {
    let mut seen = BTreeSet::new();
    match cursors.iter().find(|it| !seen.insert(&it.partition)) {
        Some(repeated) => Err(CursorError::Invalid(format!(
            "partition {} has more than one cursor",
            rioni_model::quoted(&repeated.partition)
        ))),
        None => Ok(()),
    }
}
