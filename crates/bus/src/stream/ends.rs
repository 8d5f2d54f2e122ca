//! Where a stream that was opened with `until` stops, in each partition.

use std::{collections::HashMap, time::Duration};

use rioni_api::Until;
use rioni_model::{
    cursor::{Offset, Position},
    name::EventTypeName,
    subscription::PartitionKey,
    timestamp::Timestamp,
};
use rioni_runtime::clock;
use tokio::time::Instant;

use super::{StreamError, Streams, source::Selected};

/// Longer than any stream, so that no time overflows a timer.
const LONGEST_WAIT_MS: i64 = 86_400_000;

pub struct Ends {
    event_types: Vec<EventTypeName>,
    /// A time that is still to come, and so names no positions yet.
    pending: Option<Timestamp>,
    positions: HashMap<PartitionKey, Position>,
}

impl Ends {
    pub async fn of(
        streams: &Streams,
        event_types: Vec<EventTypeName>,
        until: Until,
    ) -> Result<Box<Self>, StreamError> {
        let mut ends = Box::new(Self {
            event_types,
            pending: None,
            positions: HashMap::new(),
        });
        match until {
            Until::End => ends.locate(streams, Offset::End).await?,
            Until::Time(time) => {
                ends.pending = Some(time);
                ends.settle(streams).await?;
            }
        }
        Ok(ends)
    }

    /// When to call [`Self::settle`].
    pub fn due_at(&self) -> Option<Instant> {
        let left_ms = self.pending?.millis() - clock::now().millis();
        let left_ms = left_ms.clamp(0, LONGEST_WAIT_MS).unsigned_abs();
        Some(Instant::now() + Duration::from_millis(left_ms))
    }

    /// Turns a time that has come into positions.
    pub async fn settle(&mut self, streams: &Streams) -> Result<(), StreamError> {
        if let Some(time) = self.pending.filter(|time| *time <= clock::now()) {
            Box::pin(self.locate(streams, Offset::Time(time))).await?;
            self.pending = None;
        }
        Ok(())
    }

    async fn locate(&mut self, streams: &Streams, offset: Offset) -> Result<(), StreamError> {
        for (key, position) in streams.everywhere_at(&self.event_types, offset).await? {
            self.positions.entry(key).or_insert(position);
        }
        Ok(())
    }

    /// A partition that was added later has nothing before the end.
    pub fn is_reached(&self, key: &PartitionKey, position: Position) -> bool {
        let end = self.positions.get(key);
        end.map_or(self.pending.is_none(), |end| position >= *end)
    }

    /// Drops what lies past the partition's end.
    pub fn cut(&mut self, key: &PartitionKey, selected: &mut Selected) {
        // The log's clock may be ahead of this node's.
        if let Some(time) = self.pending
            && let Some(late) =
                (selected.events.iter()).find(|it| it.appended_at_ms >= time.millis())
        {
            let before = Position {
                offset: late.position.offset - 1,
                ..late.position
            };
            self.positions.entry(key.clone()).or_insert(before);
        }
        let Some(&end) = self.positions.get(key) else {
            return;
        };
        selected.through = selected.through.min(end);
        selected.events.retain(|event| event.position <= end);
        selected.to_park.retain(|event| event.position <= end);
        selected.failures.retain(|(at, _)| *at <= end);
        selected.passed_over.retain(|(at, _)| *at <= end);
    }
}
