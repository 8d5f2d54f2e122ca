//! Whether the server has read as far as the partitions reached when a command fell idle.
//! Later events do not count, or a steady flow of events that a filter drops would never let it end.

use std::{collections::BTreeMap, time::Duration};

use rioni_client::{Client, ClientError};
use rioni_model::replica::position;
use rioni_terminal::{items, output::cell, subscribing::ROOT};
use serde_json::Value;
use tokio::time::Instant;

use super::subscription;

/// A queue whose position rests for this long, with events open, is waiting for other workers.
const QUEUE_REST: Duration = Duration::from_secs(3);

/// Make a new one after each event.
#[derive(Default)]
pub struct Backlog {
    /// By event type and partition.
    ends: BTreeMap<String, BTreeMap<String, String>>,
    /// A queue's offsets, and when they were first seen.
    resting: Option<(Vec<Value>, Instant)>,
}

impl Backlog {
    /// Never true on a Nakadi, whose cursors stop before the events that it passes over.
    pub async fn lies_after(
        &mut self,
        client: &Client,
        event_type: &str,
        cursors: &[&Value],
    ) -> Result<bool, ClientError> {
        if !self.ends.contains_key(event_type) {
            let ends = client.ends(event_type).await?;
            self.ends.insert(event_type.to_owned(), ends);
        }
        let is_behind = cursors.iter().any(|cursor| {
            let end = self.ends[event_type].get(&cell(&cursor["partition"]));
            position(&cell(&cursor["offset"])) < end.and_then(|end| position(end))
        });
        Ok(is_behind && client.is_rioni().await?)
    }

    /// Of the partitions that this stream holds or, without a stream, of a queue.
    pub async fn remains_in(
        &mut self,
        client: &Client,
        id: &str,
        stream_id: Option<&str>,
    ) -> Result<bool, ClientError> {
        let committed = client.get(&[ROOT, id, "cursors"], &[]).await?;
        let stats = client.get(&[ROOT, id, "stats"], &[]).await?;
        if stream_id.is_none() && self.waits_for_workers(&committed, &stats) {
            return Ok(false);
        }
        for (event_type, found) in subscription::partitions(&stats) {
            let cursors = Vec::from_iter(items(&committed["items"]).filter(|cursor| {
                cursor["event_type"] == event_type && cursor["partition"] == found["partition"]
            }));
            if !cursors.is_empty()
                && stream_id.is_none_or(|own| found["stream_id"] == own)
                && self.lies_after(client, &event_type, &cursors).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn waits_for_workers(&mut self, committed: &Value, stats: &Value) -> bool {
        let offsets = Vec::from_iter(items(&committed["items"]).map(|it| it["offset"].clone()));
        self.resting.take_if(|(before, _)| *before != offsets);
        let (_, since) = self.resting.get_or_insert((offsets, Instant::now()));
        since.elapsed() > QUEUE_REST && stats["delivery"]["open_events"].as_u64() > Some(0)
    }
}
