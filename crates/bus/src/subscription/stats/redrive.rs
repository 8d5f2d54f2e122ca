//! Whose the replayed dead letters are. All subscriptions share the redrive type, so its offsets say nothing
//! of one's lag. Each node reads it once, and remembers the addressees.

use std::{collections::HashMap, sync::Arc};

use rioni_log::LogError;
use rioni_model::{cursor::Position, id::SubscriptionId, record_headers::ADDRESSEE};
use tokio::sync::Mutex;

use super::ages::Stretch;
use crate::{registry::Registry, stream::reader::PartitionReader};

const FETCH_BYTES: usize = 512 << 10;
/// Past it, the index starts again from the cursor that is asked about.
const MAX_RUNS: usize = 1_000_000;

pub struct RedriveIndex {
    registry: Arc<Registry>,
    index: Mutex<Option<Index>>,
}

/// It covers the offsets from `after` to `through`.
struct Index {
    created_at_ms: i64,
    after: Position,
    through: Position,
    runs: HashMap<SubscriptionId, Vec<Run>>,
    run_count: usize,
}

/// Consecutive events for one subscription.
struct Run {
    last: Position,
    events: i64,
    appended_at_ms: i64,
}

#[derive(Default)]
pub struct Replayed {
    pub events: i64,
    pub oldest_at_ms: Option<i64>,
}

impl RedriveIndex {
    pub fn new(registry: Arc<Registry>) -> Self {
        let index = Mutex::default();
        Self { registry, index }
    }

    /// The future may be dropped, and what it has read by then is kept.
    pub async fn waiting_for(
        &self,
        id: SubscriptionId,
        of: &Stretch,
    ) -> Result<Replayed, LogError> {
        if of.after >= of.newest {
            return Ok(Replayed::default());
        }
        let created_at_ms = of.loaded.event_type.created_at.millis();
        let mut index = self.index.lock().await;
        index.take_if(|it| {
            it.created_at_ms != created_at_ms || it.after > of.after || it.run_count > MAX_RUNS
        });
        let index = index.get_or_insert_with(|| Index::new(created_at_ms, of.after));
        let (registry, loaded) = (self.registry.clone(), of.loaded.clone());
        let mut reader = PartitionReader::new(registry, loaded, of.partition, index.through);
        while index.through < of.newest {
            let fetched = match reader.next(FETCH_BYTES).await {
                // Retention has overtaken the index.
                Err(LogError::OutOfRange(_)) if index.through < of.after => {
                    *index = Index::new(created_at_ms, of.after);
                    reader.go_back_to(of.after);
                    continue;
                }
                fetched => fetched?,
            };
            index.through = fetched.through;
            for event in fetched.events() {
                if let Some(addressee) = event.header(ADDRESSEE).and_then(|id| id.parse().ok()) {
                    index.add(addressee, event.position, event.appended_at_ms);
                }
            }
        }
        Ok(index.count(id, of.after))
    }
}

impl Index {
    fn new(created_at_ms: i64, after: Position) -> Self {
        Self {
            created_at_ms,
            after,
            through: after,
            runs: HashMap::new(),
            run_count: 0,
        }
    }

    fn add(&mut self, addressee: SubscriptionId, position: Position, appended_at_ms: i64) {
        let runs = self.runs.entry(addressee).or_default();
        let before = Position {
            offset: position.offset - 1,
            ..position
        };
        // Within a second, since the run's time stands for each of its events.
        let goes_on =
            |run: &&mut Run| run.last == before && appended_at_ms < run.appended_at_ms + 1000;
        match runs.last_mut().filter(goes_on) {
            Some(run) => (run.last, run.events) = (position, run.events + 1),
            None => {
                self.run_count += 1;
                runs.push(Run {
                    last: position,
                    events: 1,
                    appended_at_ms,
                });
            }
        }
    }

    fn count(&self, id: SubscriptionId, after: Position) -> Replayed {
        let runs = self.runs.get(&id).map_or(&[][..], Vec::as_slice);
        let runs = &runs[runs.partition_point(|run| run.last <= after)..];
        let left = |run: &Run| match run.last.timeline == after.timeline {
            true => run.events.min(run.last.offset - after.offset),
            false => run.events,
        };
        Replayed {
            events: runs.iter().map(left).sum(),
            oldest_at_ms: runs.first().map(|run| run.appended_at_ms),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_subscriptions_own_events_after_its_cursor_count() {
        let mut random = fastrand::Rng::with_seed(24);
        let ids = [(); 3].map(|()| SubscriptionId::random());
        let at = |offset| Position {
            timeline: 1,
            offset,
        };
        let addressees = Vec::from_iter((0..300).map(|_| ids[random.usize(0..8).min(2)]));
        let mut index = Index::new(0, at(-1));
        for (offset, id) in (0..).zip(&addressees) {
            index.add(*id, at(offset), offset * 100);
        }
        for (id, read) in ids
            .iter()
            .flat_map(|id| (0..=300).map(move |read| (id, read)))
        {
            let expected = addressees[read..].iter().filter(|it| *it == id).count();
            let found = index.count(*id, at(read as i64 - 1));
            assert_eq!(found.events, expected as i64, "after {read}");
            assert_eq!(found.oldest_at_ms.is_some(), expected > 0);
        }
    }
}
