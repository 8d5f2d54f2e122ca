//! An endpoint's newest positions at some time. A later checkpoint shows whether it has lost events.

use reqwest::StatusCode;
use rioni_log::PlainTopic;
use rioni_model::{cursor::Position, replica::position, sha256_hex};
use serde::{Deserialize, Serialize};

use super::peer::Peer;
use crate::endpoint::position_before;

/// Partitions beyond these share an entry, so that a checkpoint fits a subscription's annotation.
const MAX_ENTRIES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    identity: String,
    /// For each partition, the newest timeline and how many offsets it has used. Neither ever falls.
    ends: Vec<(u16, i64)>,
    /// A topic has no identity beyond its name, so one record stands for it: partition, offset, digest.
    sample: Option<(u32, i64, String)>,
}

/// What became of an endpoint.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Loss {
    #[error("has been deleted")]
    Deleted,
    #[error("has been made again")]
    Replaced,
    #[error("has fewer events than it had, so it has been made again, restored or truncated")]
    Behind,
}

impl Checkpoint {
    /// Takes a new one, unless the endpoint no longer has what it had at the `earlier` one.
    pub async fn take(peer: &Peer, earlier: Option<&Self>) -> anyhow::Result<Result<Self, Loss>> {
        let Some(identity) = peer.identity().await? else {
            return Ok(Err(Loss::Deleted));
        };
        if earlier.is_some_and(|earlier| earlier.identity != identity) {
            return Ok(Err(Loss::Replaced));
        }
        let Some(newest) = newest(peer).await? else {
            return Ok(Err(Loss::Deleted));
        };
        let mut now = Self {
            identity,
            ends: entries(&newest),
            sample: earlier.and_then(|earlier| earlier.sample.clone()),
        };
        if earlier.is_some_and(|earlier| now.is_behind(earlier)) {
            return Ok(Err(Loss::Behind));
        }
        let Peer::Topic(topic) = peer else {
            return Ok(Ok(now));
        };
        if !topic.has_all_appended().await? {
            return Ok(Err(Loss::Behind));
        }
        // Retention or compaction may have taken the record, which is no loss.
        if let Some((partition, offset, expected)) = &now.sample
            && (digest(topic, *partition, *offset).await?).is_some_and(|found| found != *expected)
        {
            return Ok(Err(Loss::Replaced));
        }
        if earlier.is_none_or(|earlier| earlier.ends != now.ends)
            && let Some(&(partition, last)) = newest.iter().max_by_key(|(_, last)| *last)
        {
            // The last offset may be a transaction's marker.
            for offset in [last.offset, last.offset - 1]
                .into_iter()
                .filter(|it| *it >= 0)
            {
                if let Some(found) = digest(topic, partition, offset).await? {
                    now.sample = Some((partition, offset, found));
                    break;
                }
            }
        }
        Ok(Ok(now))
    }

    /// Whether nothing has ever been written.
    pub fn is_empty(&self) -> bool {
        self.ends.iter().all(|end| *end <= (1, 0))
    }

    fn is_behind(&self, earlier: &Self) -> bool {
        let mut pairs = self.ends.iter().zip(&earlier.ends);
        self.ends.len() < earlier.ends.len() || pairs.any(|(now, then)| now < then)
    }
}

/// Each partition with its last position. `None` if the endpoint does not exist.
async fn newest(peer: &Peer) -> anyhow::Result<Option<Vec<(u32, Position)>>> {
    match peer {
        Peer::Bus(bus, _) => {
            let ends = match bus.ends().await {
                Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => return Ok(None),
                ends => ends?,
            };
            let each =
                (ends.iter()).filter_map(|(name, last)| name.parse().ok().zip(position(last)));
            Ok(Some(each.collect()))
        }
        Peer::Topic(topic) => {
            let bounds = topic.bounds().await?.into_iter();
            let each = (0..).zip(bounds.map(|bounds| position_before(bounds.end)));
            Ok(Some(each.collect()))
        }
    }
}

fn entries(newest: &[(u32, Position)]) -> Vec<(u16, i64)> {
    let mut entries = vec![(0, 0); newest.len().min(MAX_ENTRIES)];
    for &(partition, Position { timeline, offset }) in newest {
        let used = offset.saturating_add(1);
        match entries.get_mut(partition as usize % MAX_ENTRIES) {
            Some(entry) if entry.0 == timeline => entry.1 = used.saturating_add(entry.1),
            Some(entry) if entry.0 < timeline => *entry = (timeline, used),
            _ => {}
        }
    }
    entries
}

async fn digest(topic: &PlainTopic, partition: u32, offset: i64) -> anyhow::Result<Option<String>> {
    let Some(record) = topic.record_at(partition, offset).await? else {
        return Ok(None);
    };
    let text = serde_json::to_string(&(record.time_ms, record.key, record.value))?;
    Ok(Some(sha256_hex(&text)[..16].to_owned()))
}
