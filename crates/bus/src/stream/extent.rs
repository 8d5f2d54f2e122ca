//! What a partition holds right now, across its timelines, and where a cursor falls in that.

use std::time::Duration;

use rioni_log::{Bounds, LogError};
use rioni_model::{
    cursor::{CursorError, Offset, Position},
    source::is_alias,
    timeline::{Timeline, Timelines},
    timestamp::Timestamp,
};
use tokio::time::timeout;

use super::StreamError;
use crate::registry::Registry;

const CLOSED_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Extent<'a> {
    pub partition: u32,
    registry: &'a Registry,
    timelines: &'a Timelines,
    /// The live timelines, oldest first. The active one is always among them.
    spans: Vec<(u16, Bounds)>,
    newest_record: Option<Position>,
}

/// Asks the log. The answers are in the order of `partitions`.
pub async fn extents<'a>(
    registry: &'a Registry,
    timelines: &'a Timelines,
    partitions: &[u32],
) -> Result<Vec<Extent<'a>>, LogError> {
    let mut extents: Vec<_> = partitions
        .iter()
        .map(|&partition| Extent {
            partition,
            registry,
            timelines,
            spans: Vec::new(),
            newest_record: None,
        })
        .collect();
    for timeline in timelines.live().filter(|_| !partitions.is_empty()) {
        let all_bounds = bounds(registry, timeline, partitions).await?;
        for (extent, mut bounds) in extents.iter_mut().zip(all_bounds) {
            // Records past a closed timeline's end were never acknowledged.
            if let Some(last) = timeline.last_offset(extent.partition) {
                bounds = Bounds {
                    first: bounds.first.min(last + 1),
                    end: last + 1,
                };
            }
            extent.spans.push((timeline.order, bounds));
        }
    }
    Ok(extents)
}

/// The extents are of one event type.
pub(super) async fn find_newest_records(mut extents: Vec<&mut Extent<'_>>) {
    let Some(&&mut Extent {
        registry,
        timelines,
        ..
    }) = extents.first()
    else {
        return;
    };
    let live = Vec::from_iter(timelines.live().enumerate());
    for (index, timeline) in live.into_iter().rev() {
        let range = |extent: &&mut Extent| (extent.partition, extent.spans[index].1);
        let ranges = Vec::from_iter(extents.iter().map(range));
        let ask = async {
            let log = registry.logs.get(&timeline.storage).await.ok()?;
            Some(log.record_ends(&timeline.topic, &ranges).await)
        };
        let ends = match timeline.last_offsets {
            None => ask.await,
            Some(_) => timeout(CLOSED_TIMEOUT, ask).await.ok().flatten(),
        };
        let ends = ends.unwrap_or_else(|| ranges.iter().map(|(_, it)| it.end).collect());
        for (extent, end) in extents.iter_mut().zip(ends) {
            extent.newest_record = (end > 0 || index == 0).then_some(Position {
                timeline: timeline.order,
                offset: end - 1,
            });
        }
        extents.retain(|extent| extent.newest_record.is_none());
        if extents.is_empty() {
            return;
        }
    }
}

async fn bounds(
    registry: &Registry,
    timeline: &Timeline,
    partitions: &[u32],
) -> Result<Vec<Bounds>, LogError> {
    let ask = async {
        let log = registry.logs.get(&timeline.storage).await?;
        log.bounds(&timeline.topic, partitions).await
    };
    if timeline.last_offsets.is_none() {
        return ask.await;
    }
    // An outage of an earlier timeline's cluster must not stop the active one. The end is known anyway,
    // and a reader finds out for itself what has expired.
    let answer = timeout(CLOSED_TIMEOUT, ask).await.ok().and_then(Result::ok);
    Ok(answer.unwrap_or_else(|| vec![Bounds { first: 0, end: 0 }; partitions.len()]))
}

impl Extent<'_> {
    /// The oldest retained event itself.
    pub fn oldest(&self) -> Position {
        // Closed timelines that retention has emptied are passed over, with any before them.
        let closed = &self.spans[..self.spans.len() - 1];
        let emptied = closed
            .iter()
            .take_while(|(_, bounds)| bounds.first >= bounds.end)
            .count();
        let has_expired = self.spans[..=emptied]
            .iter()
            .any(|(_, bounds)| bounds.first > 0);
        let (timeline, bounds) = self.spans[if has_expired { emptied } else { 0 }];
        Position {
            timeline,
            offset: bounds.first,
        }
    }

    /// The cursor from which everything retained is read.
    pub fn begin(&self) -> Position {
        let oldest = self.oldest();
        Position {
            offset: oldest.offset - 1,
            ..oldest
        }
    }

    pub fn newest(&self) -> Position {
        let written = self.spans.iter().rfind(|(_, bounds)| bounds.end > 0);
        let &(timeline, bounds) = written.unwrap_or(&self.spans[0]);
        Position {
            timeline,
            offset: bounds.end - 1,
        }
    }

    /// One that a batch's cursor can name, once [`find_newest_records`] has run.
    pub fn newest_record(&self) -> Position {
        self.newest_record.unwrap_or_else(|| self.newest())
    }

    /// The position that an offset names, whether or not it can be read.
    pub async fn resolve(&self, offset: Offset) -> Result<Position, StreamError> {
        Ok(match offset {
            Offset::Begin => self.begin(),
            Offset::End => self.newest(),
            Offset::Time(time) => self.before(time).await?,
            Offset::Bare(offset) => self.timelines.normalised(
                self.partition,
                Position {
                    timeline: 1,
                    offset,
                },
            )?,
            Offset::At(position) => self.timelines.normalised(self.partition, position)?,
        })
    }

    async fn before(&self, time: Timestamp) -> Result<Position, LogError> {
        for (timeline, (_, bounds)) in self.timelines.live().zip(&self.spans) {
            // Kafka reads negative times as commands.
            let first = (self.registry.logs.get(&timeline.storage).await?)
                .offset_at(&timeline.topic, self.partition, time.millis().max(0))
                .await?;
            if first < bounds.end {
                return Ok(Position {
                    timeline: timeline.order,
                    offset: first.max(bounds.first) - 1,
                });
            }
        }
        Ok(self.newest())
    }

    pub fn readable(&self, mut position: Position) -> Result<Position, CursorError> {
        let partition = self.partition;
        // A cursor in a topic that was made again goes on at the start of the new one.
        if is_alias(&self.timelines.active().topic) {
            position = self.timelines.normalised(partition, position)?;
        }
        let mut spans = self.spans.iter();
        match spans.find(|(timeline, _)| *timeline == position.timeline) {
            Some((_, bounds)) if position.offset >= bounds.end => Err(CursorError::Future {
                partition,
                position,
                newest: self.newest(),
            }),
            Some((_, bounds)) if position.offset >= bounds.first - 1 => Ok(position),
            _ => Err(CursorError::Expired {
                partition,
                position,
                oldest_usable: self.begin(),
            }),
        }
    }

    /// Like [`Self::readable`], but an expired position passes.
    pub fn reached(&self, position: Position) -> Result<Position, CursorError> {
        match self.readable(position) {
            Err(CursorError::Expired { .. }) => Ok(position),
            verdict => verdict,
        }
    }

    /// Offsets after the position that retention has taken.
    pub fn expired_after(&self, position: Position) -> Result<i64, CursorError> {
        let distance = (self.timelines).distance(self.partition, position, self.begin())?;
        Ok(distance.max(0))
    }

    /// Offsets after the position; negative for one in the future.
    pub fn lag(&self, position: Position) -> Result<i64, CursorError> {
        self.timelines
            .distance(self.partition, position, self.newest())
    }
}
