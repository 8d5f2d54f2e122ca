//! The work of the active outbox: it looks for event types with rows, and gives their lanes turns.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use rioni_client::ClientError;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    Outbox,
    database::{Database, DatabaseError, Result},
    lane::{Lane, LaneError},
    lease::Term,
    rows::{MAX_EVENT_TYPES, Rows},
};

const BATCHES_AT_ONCE: usize = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(60);
/// A lane without rows keeps its event type's definition for this long.
const IDLE_LIFE: Duration = Duration::from_secs(60);
/// Deleted rows that cannot be vacuumed make a look slow. It then takes a fifth of the time at most.
const PAUSE_FACTOR: u32 = 4;

struct Slot<'a> {
    /// `None` while it is ready or at work.
    lane: Option<Lane<'a>>,
    failures: u32,
    due_at: Instant,
}

/// Returns `Ok` after `stop`, once the batches on their way are done. An error ends the term.
pub async fn run(outbox: &Outbox, term: &Term, stop: &CancellationToken) -> Result<()> {
    let (for_looks, for_lanes) = (outbox.connection(), outbox.connection());
    let mut slots: HashMap<String, Slot> = HashMap::new();
    let mut ready = VecDeque::new();
    let mut steps = FuturesUnordered::new();
    let mut looking = Box::pin(look(outbox, &for_looks, Duration::ZERO));
    let mut was_full = false;
    loop {
        while steps.len() < BATCHES_AT_ONCE
            && let Some(lane) = ready.pop_front()
        {
            steps.push(step(lane));
        }
        tokio::select! {
            found = &mut looking => {
                let (names, took) = found?;
                outbox.metrics.database.answered();
                let is_full = names.len() >= MAX_EVENT_TYPES;
                if is_full && !was_full {
                    tracing::error!("rows of {MAX_EVENT_TYPES} event types wait; any further types wait behind them");
                }
                was_full = is_full;
                slots.retain(|name, slot| {
                    let is_idle = slot.lane.is_some() && !names.contains(name);
                    if is_idle {
                        outbox.metrics.resume(name);
                    }
                    !is_idle || (!is_full && slot.due_at.elapsed() < IDLE_LIFE)
                });
                for name in names {
                    let slot = slots.entry(name).or_insert_with_key(|name| Slot {
                        lane: Some(Lane::new(name, outbox, &for_lanes, term)),
                        failures: 0,
                        due_at: Instant::now(),
                    });
                    let is_due = slot.due_at <= Instant::now();
                    ready.extend(slot.lane.take_if(|_| is_due));
                }
                let pause = outbox.poll_interval.max((took * PAUSE_FACTOR).min(LONGEST_PAUSE));
                looking.set(look(outbox, &for_looks, pause));
            }
            Some((lane, outcome)) = steps.next() => {
                let slot = slots.get_mut(&lane.name).expect("a lane at work keeps its slot");
                match slot.note(outbox, &lane.name, outcome)? {
                    true => ready.push_back(lane),
                    false => slot.lane = Some(lane),
                }
            }
            () = stop.cancelled() => break,
        }
    }
    while steps.next().await.is_some() {}
    Ok(())
}

/// The event types that have work, and how long it took to find them.
async fn look(
    outbox: &Outbox,
    database: &Database,
    pause: Duration,
) -> Result<(HashSet<String>, Duration)> {
    sleep(pause).await;
    let (tables, began_at) = (&outbox.tables, Instant::now());
    let names = Rows { database, tables }.event_types().await?;
    Ok((HashSet::from_iter(names), began_at.elapsed()))
}

async fn step(mut lane: Lane<'_>) -> (Lane<'_>, Result<bool, LaneError>) {
    let outcome = lane.step().await;
    (lane, outcome)
}

impl Slot<'_> {
    /// Returns whether the lane goes on at once. A failure holds up only its own event type.
    fn note(
        &mut self,
        outbox: &Outbox,
        name: &str,
        outcome: Result<bool, LaneError>,
    ) -> Result<bool> {
        let error = match outcome {
            Ok(has_more) => {
                outbox.metrics.resume(name);
                (self.failures, self.due_at) = (0, Instant::now());
                return Ok(has_more);
            }
            Err(LaneError::Database(
                error @ (DatabaseError::Lost(_) | DatabaseError::LeaseLost),
            )) => {
                return Err(error);
            }
            Err(error) => error,
        };
        let mut pause = Duration::from_millis(100 << self.failures.min(5)).min(LONGEST_PAUSE);
        if let LaneError::Bus(ClientError::Refused {
            retry_after: Some(asked),
            ..
        }) = error
        {
            pause = pause.max(asked.min(LONGEST_ASKED_PAUSE));
        }
        outbox.metrics.hold(name, &error.to_string());
        (self.failures, self.due_at) = (self.failures.saturating_add(1), Instant::now() + pause);
        Ok(false)
    }
}
