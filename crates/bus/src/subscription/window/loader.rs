//! Reads open events from the log, for a node that does not have them in memory.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use bytes::Bytes;
use rioni_log::LogError;
use rioni_model::{
    cursor::Position,
    subscription::{PartitionKey, window::Entry},
};
use tokio::time::{Instant, timeout_at};

use crate::{
    stream::{Streams, fetch::Event, reader::PartitionReader},
    subscription::Result,
};

const TIMEOUT: Duration = Duration::from_secs(5);
const FETCH_BYTES: usize = 32 << 10;
/// Up to so many offsets are read and dropped, which costs less than starting somewhere else.
const LONGEST_STEP: i64 = 4096;

/// An event and its value, or `None` if the log has removed it.
pub type Loaded = (Entry, Option<Bytes>);

/// It keeps its readers, since the next events that are wanted mostly follow the last.
#[derive(Default)]
pub struct Loader(HashMap<PartitionKey, Place>);

struct Place {
    reader: PartitionReader,
    /// Read, and not yet passed.
    events: VecDeque<Event>,
    passed: Position,
    through: Position,
}

impl Loader {
    /// Gives what it has found, and why the others were not.
    pub async fn load(
        &mut self,
        streams: &Streams,
        mut wanted: Vec<Entry>,
    ) -> (Vec<Loaded>, Result<()>) {
        wanted.sort_by(|a, b| (&a.key, a.position).cmp(&(&b.key, b.position)));
        let deadline = Instant::now() + TIMEOUT;
        let mut places = Vec::new();
        for run in wanted.chunk_by(|a, b| a.key == b.key) {
            places.push((run, self.0.remove(&run[0].key), Vec::new()));
        }
        let reads = places.iter_mut().map(|(run, place, found)| async move {
            let read = timeout_at(deadline, read_all(streams, place, run, found)).await;
            let late = |_| {
                Err(
                    LogError::Unavailable(format!("open events did not come within {TIMEOUT:?}"))
                        .into(),
                )
            };
            read.unwrap_or_else(late).inspect_err(|_| *place = None)
        });
        let outcome = futures_util::future::join_all(Vec::from_iter(reads))
            .await
            .into_iter()
            .collect();
        let mut all = Vec::new();
        for (run, place, found) in places {
            self.0
                .extend(place.map(|place| (run[0].key.clone(), place)));
            all.extend(found);
        }
        (all, outcome)
    }
}

async fn read_all(
    streams: &Streams,
    place: &mut Option<Place>,
    entries: &[Entry],
    found: &mut Vec<Loaded>,
) -> Result<()> {
    let key = &entries[0].key;
    let loaded = streams
        .registry
        .load_covering(&key.event_type, key.partition)
        .await?;
    let mut expired_through = None;
    for entry in entries {
        let wanted = entry.position;
        if expired_through >= Some(wanted) {
            found.push((entry.clone(), None));
            continue;
        }
        place.take_if(|place| !place.comes_soon(wanted));
        let before = Position {
            offset: wanted.offset - 1,
            ..wanted
        };
        let near = place.get_or_insert_with(|| Place {
            reader: PartitionReader::new(
                streams.registry.clone(),
                loaded.clone(),
                key.partition,
                before,
            ),
            events: VecDeque::new(),
            passed: before,
            through: before,
        });
        match near.value_at(wanted).await {
            Ok(value) => found.push((entry.clone(), value)),
            Err(error @ LogError::OutOfRange(_)) => {
                *place = None;
                let name = [key.partition.to_string()];
                let extents = streams.extents_of(&loaded, &name, String::as_str).await?;
                // Only what lies before the partition's start is given up.
                expired_through = Some(extents.extent(&name[0])?.begin());
                if expired_through < Some(wanted) {
                    return Err(error.into());
                }
                found.push((entry.clone(), None));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

impl Place {
    fn comes_soon(&self, wanted: Position) -> bool {
        self.passed < wanted
            && wanted.timeline == self.through.timeline
            && wanted.offset - self.through.offset <= LONGEST_STEP
    }

    async fn value_at(&mut self, wanted: Position) -> Result<Option<Bytes>, LogError> {
        while self.through < wanted {
            let fetched = self.reader.next(FETCH_BYTES).await?;
            self.through = fetched.through;
            self.events = fetched.events().collect();
        }
        self.passed = wanted;
        let passed = self
            .events
            .partition_point(|event| event.position <= wanted);
        let found = self
            .events
            .drain(..passed)
            .next_back()
            .filter(|event| event.position == wanted);
        // A copy does not keep the memory of its whole fetch.
        Ok(found.map(|event| Bytes::copy_from_slice(event.original())))
    }
}
