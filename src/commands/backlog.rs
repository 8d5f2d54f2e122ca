//! Whether the server has read as far as the partitions reached when a command fell idle.
//! Later events do not count, or a steady flow of events that a filter drops would never let it end.

use std::{collections::BTreeMap, time::Duration};

use rioni_client::{
    EventTypeClient, Result, SubscriptionClient,
    views::{Stats, StreamCursor},
};
use rioni_model::replica::position;
use tokio::time::Instant;

/// A queue whose position rests for this long, with events open, is waiting for other workers.
const QUEUE_REST: Duration = Duration::from_secs(3);

/// Make a new one after each event.
#[derive(Default)]
pub struct Backlog {
    /// By event type and partition.
    ends: BTreeMap<String, BTreeMap<String, String>>,
    /// A queue's offsets, and when they were first seen.
    resting: Option<(Vec<String>, Instant)>,
}

impl Backlog {
    /// Never true on a Nakadi, whose cursors stop before the events that it passes over.
    pub async fn lies_after(
        &mut self,
        event_type: &EventTypeClient,
        cursors: &[&StreamCursor],
    ) -> Result<bool> {
        let name = &event_type.name;
        if !self.ends.contains_key(name) {
            self.ends.insert(name.clone(), event_type.ends().await?);
        }
        let is_behind = cursors.iter().any(|cursor| {
            let end = self.ends[name].get(cursor.partition());
            position(cursor.offset()) < end.and_then(|end| position(end))
        });
        Ok(is_behind && event_type.client.is_rioni().await?)
    }

    /// Of the partitions that this stream holds or, without a stream, of a queue.
    pub async fn remains_in(
        &mut self,
        subscription: &SubscriptionClient,
        stream_id: Option<&str>,
    ) -> Result<bool> {
        let committed = subscription.cursors().await?;
        let stats = subscription.stats(false).await?;
        if stream_id.is_none() && self.waits_for_workers(&committed, &stats) {
            return Ok(false);
        }
        for (name, found) in stats.partitions() {
            let cursors = Vec::from_iter(committed.iter().filter(|cursor| {
                cursor.event_type() == name && cursor.partition() == found.partition()
            }));
            let event_type = subscription.client.event_type(&name);
            if !cursors.is_empty()
                && stream_id.is_none_or(|own| found.stream_id() == own)
                && self.lies_after(&event_type, &cursors).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn waits_for_workers(&mut self, committed: &[StreamCursor], stats: &Stats) -> bool {
        let offsets = Vec::from_iter(committed.iter().map(|it| it.offset().to_owned()));
        self.resting.take_if(|(before, _)| *before != offsets);
        let (_, since) = self.resting.get_or_insert((offsets, Instant::now()));
        since.elapsed() > QUEUE_REST && stats.delivery().and_then(|it| it.open_events()) > Some(0)
    }
}
