//! Partitions, lag, distances and shifts. All of it counts offsets; none of it looks at events.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    StreamError, Streams,
    extent::{Extent, extents},
};
use crate::{
    model::{
        cursor::{Cursor, CursorError, Position, partition_number},
        lenient,
    },
    registry::Loaded,
};

/// What a partition holds.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Partition)]
pub struct PartitionView {
    #[schema(example = "0")]
    partition: String,
    /// The oldest retained event itself: used as a cursor, it skips that event.
    #[schema(example = "001-0001-000000000000000000")]
    oldest_available_offset: String,
    #[schema(example = "001-0001-000000000000000009")]
    newest_available_offset: String,
    /// Offsets after the cursor, if one was given. Compaction makes this more than the events left.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    unconsumed_events: Option<i64>,
}

/// Two cursors of one partition.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DistanceQuery {
    pub initial_cursor: Cursor,
    pub final_cursor: Cursor,
}

/// Two cursors as they were sent, and the offsets between them.
#[derive(Debug, Serialize, ToSchema)]
pub struct Distance {
    initial_cursor: Cursor,
    final_cursor: Cursor,
    /// Negative if the final cursor is the earlier one.
    distance: i64,
}

/// A cursor, and by how many offsets to move it.
#[derive(Debug, Deserialize, ToSchema)]
pub struct ShiftQuery {
    #[serde(flatten)]
    pub cursor: Cursor,
    #[serde(default, deserialize_with = "lenient::integer")]
    shift: Option<i64>,
}

/// The extents of the partitions that some cursors name.
pub struct Survey<'a> {
    extents: HashMap<u32, Extent<'a>>,
    partition_count: u32,
}

impl<'a> Survey<'a> {
    pub fn extent(&self, partition: &str) -> Result<&Extent<'a>, CursorError> {
        Ok(&self.extents[&partition_number(partition, self.partition_count)?])
    }

    fn locate(&self, cursor: &Cursor) -> Result<(&Extent<'a>, Position), CursorError> {
        let extent = self.extent(&cursor.partition)?;
        Ok((extent, extent.resolve(cursor.offset.parse()?)?))
    }

    fn lag(&self, cursor: &Cursor) -> Result<PartitionView, CursorError> {
        let (extent, position) = self.locate(cursor)?;
        Ok(PartitionView {
            unconsumed_events: Some(extent.lag(position)?),
            ..view(extent)
        })
    }
}

impl Streams {
    /// Every partition in numeric order, with the lag of those that have a cursor.
    pub async fn partitions(
        &self,
        loaded: &Loaded,
        cursors: &[Cursor],
    ) -> Result<Vec<PartitionView>, StreamError> {
        require_distinct(cursors)?;
        let survey = self.survey_all(loaded).await?;
        let mut views: Vec<_> = (0..survey.partition_count)
            .map(|partition| view(&survey.extents[&partition]))
            .collect();
        for cursor in cursors {
            views[survey.extent(&cursor.partition)?.partition as usize] = survey.lag(cursor)?;
        }
        Ok(views)
    }

    pub async fn partition(
        &self,
        loaded: &Loaded,
        partition: String,
        consumed: Option<String>,
    ) -> Result<PartitionView, StreamError> {
        let survey = self
            .survey(loaded, std::slice::from_ref(&partition), String::as_str)
            .await?;
        Ok(match consumed {
            Some(offset) => survey.lag(&Cursor { partition, offset })?,
            None => view(survey.extent(&partition)?),
        })
    }

    pub async fn lags(
        &self,
        loaded: &Loaded,
        cursors: &[Cursor],
    ) -> Result<Vec<PartitionView>, StreamError> {
        let survey = self
            .survey(loaded, cursors, |cursor| &cursor.partition)
            .await?;
        cursors
            .iter()
            .map(|cursor| Ok(survey.lag(cursor)?))
            .collect()
    }

    pub async fn distances(
        &self,
        loaded: &Loaded,
        queries: Vec<DistanceQuery>,
    ) -> Result<Vec<Distance>, StreamError> {
        let survey = self
            .survey(loaded, &queries, |query| &query.initial_cursor.partition)
            .await?;
        let measure = |DistanceQuery {
                           initial_cursor,
                           final_cursor,
                       }| {
            if initial_cursor.partition != final_cursor.partition {
                return Err(CursorError::Invalid(
                    "the two cursors of a distance must name the same partition".to_owned(),
                )
                .into());
            }
            let ((extent, from), (_, to)) = (
                survey.locate(&initial_cursor)?,
                survey.locate(&final_cursor)?,
            );
            let distance = loaded.timelines.distance(extent.partition, from, to)?;
            Ok(Distance {
                initial_cursor,
                final_cursor,
                distance,
            })
        };
        queries.into_iter().map(measure).collect()
    }

    pub async fn shifted(
        &self,
        loaded: &Loaded,
        queries: Vec<ShiftQuery>,
    ) -> Result<Vec<Cursor>, StreamError> {
        let survey = self
            .survey(loaded, &queries, |query| &query.cursor.partition)
            .await?;
        let shift = |ShiftQuery { cursor, shift }| {
            let (extent, from) = survey.locate(&cursor)?;
            let to = loaded
                .timelines
                .shifted(extent.partition, from, shift.unwrap_or(0))?;
            Ok(Cursor {
                offset: to.to_string(),
                ..cursor
            })
        };
        queries.into_iter().map(shift).collect()
    }

    pub(super) async fn survey<'a, T: Sync>(
        &self,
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

    async fn survey_all<'a>(&self, loaded: &'a Loaded) -> Result<Survey<'a>, StreamError> {
        self.survey_of(loaded, (0..loaded.event_type.partition_count).collect())
            .await
    }

    async fn survey_of<'a>(
        &self,
        loaded: &'a Loaded,
        partitions: Vec<u32>,
    ) -> Result<Survey<'a>, StreamError> {
        let extents = extents(&*self.log, &loaded.timelines, &partitions).await?;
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

fn view(extent: &Extent) -> PartitionView {
    PartitionView {
        partition: extent.partition.to_string(),
        oldest_available_offset: extent.oldest().to_string(),
        newest_available_offset: extent.newest().to_string(),
        unconsumed_events: None,
    }
}

pub fn require_distinct(cursors: &[Cursor]) -> Result<(), CursorError> {
    let mut seen = BTreeSet::new();
    match cursors
        .iter()
        .find(|cursor| !seen.insert(&cursor.partition))
    {
        Some(repeated) => Err(CursorError::Invalid(format!(
            "partition {} has more than one cursor",
            crate::model::quoted(&repeated.partition)
        ))),
        None => Ok(()),
    }
}
