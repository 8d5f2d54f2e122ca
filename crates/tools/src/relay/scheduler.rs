//! Keeps one batch of each partition in flight, and commits what the target has acknowledged.

use std::{
    collections::{BTreeMap, VecDeque},
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::future::OptionFuture;
use rioni_model::{cursor::Position, replica::Record};
use rioni_runtime::clock;
use rioni_terminal::exit::{Conflict, Interrupted};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::Instrument;

use super::{
    Signals,
    held::{Held, MAX_HELD_BYTES},
    pace::USUAL_BYTES,
    reader::{Assignment, Fetched, SourceReader},
    standby::Standbys,
    writer::{TargetWriter, Written},
};

const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const LAST_CHECK_TIMEOUT: Duration = Duration::from_secs(5);
const BACKLOG_INTERVAL: Duration = Duration::from_millis(500);
const COMMIT_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
struct Acknowledged {
    assignment: Arc<Assignment>,
    /// Only those that are not committed yet, since the others may have gone to another relay.
    positions: BTreeMap<u32, Position>,
}

#[derive(Default)]
struct PartitionQueue {
    waiting: VecDeque<Record>,
    last_read: Option<Position>,
    /// The bytes of the batch in flight, and the time of its first event.
    in_flight: Option<(usize, i64)>,
}

struct Scheduler {
    writer: Arc<TargetWriter>,
    assignment: Arc<Assignment>,
    queues: BTreeMap<u32, PartitionQueue>,
    held: Held,
    writes: JoinSet<(u32, Arc<Assignment>, Written)>,
    acknowledged: watch::Sender<Acknowledged>,
    stopping: tokio_util::sync::CancellationToken,
}

/// Both ends of one event type or topic, ready to be copied.
pub struct Route {
    pub reader: SourceReader,
    pub writer: TargetWriter,
    pub standbys: Option<Standbys>,
    pub held: Held,
}

pub async fn run(route: Route, mut signals: Signals, once: bool) -> anyhow::Result<()> {
    let Route {
        reader,
        writer,
        mut standbys,
        held,
    } = route;
    let writer = Arc::new(writer);
    let acknowledged = watch::Sender::default();
    let mut scheduler = Scheduler {
        writer: writer.clone(),
        assignment: Arc::default(),
        queues: BTreeMap::new(),
        held,
        writes: JoinSet::new(),
        acknowledged: acknowledged.clone(),
        stopping: Default::default(),
    };
    let (out, fetches) = mpsc::channel(1);
    let work = async {
        let is_drained = tokio::select! {
            Err(error) = reader.read(out) => Err(error),
            Err(error) = scheduler.work(fetches) => Err(error),
            Err(error) = writer.mirror.keep_following() => Err(error),
            Err(error) = writer.continuity.keep_checking(&reader) => Err(error),
            Some(never) = OptionFuture::from(standbys.as_mut().map(Standbys::keep_in_step)) => match never {},
            () = watch_backlog(&reader, once) => Ok(true),
            () = signals.next() => Ok(false),
        };
        // Records that are not committed are read again by the next run.
        let _ = timeout(STOP_TIMEOUT, scheduler.finish()).await;
        let conclusion = writer.continuity.conclude(&reader);
        if is_drained? {
            let last_step = OptionFuture::from(standbys.as_mut().map(Standbys::conclude));
            tokio::select! {
                outcome = async { conclusion.await?; last_step.await.unwrap_or(Ok(())) } => outcome,
                () = signals.next() => Err(Interrupted.into()),
            }
        } else {
            // The next run checks an endpoint that does not answer now.
            timeout(LAST_CHECK_TIMEOUT, conclusion)
                .await
                .unwrap_or(Ok(()))
        }
    };
    tokio::select! {
        outcome = work => outcome,
        never = keep_committing(&reader, &acknowledged) => match never {},
    }
}

/// Returns only with `once`.
async fn watch_backlog(reader: &SourceReader, once: bool) {
    while reader.backlog().await != Some(0) || !once {
        sleep(BACKLOG_INTERVAL * if once { 1 } else { 4 }).await;
    }
}

async fn keep_committing(
    reader: &SourceReader,
    acknowledged: &watch::Sender<Acknowledged>,
) -> Infallible {
    let mut news = acknowledged.subscribe();
    loop {
        let due = news
            .wait_for(|now| !now.positions.is_empty())
            .await
            .map(|now| now.clone());
        let Acknowledged {
            assignment,
            positions,
        } = due.unwrap_or_default();
        if !assignment.revoked.is_cancelled()
            && let Err(error) = reader.commit(&assignment, &positions).await
        {
            tracing::warn!(%error, "the position has not been moved");
            sleep(COMMIT_PAUSE * 5).await;
            continue;
        }
        acknowledged.send_modify(|now| {
            if Arc::ptr_eq(&now.assignment, &assignment) {
                (now.positions)
                    .retain(|partition, position| positions.get(partition) != Some(position));
            }
        });
        sleep(COMMIT_PAUSE).await;
    }
}

impl Scheduler {
    async fn work(&mut self, mut fetches: mpsc::Receiver<Fetched>) -> anyhow::Result<Infallible> {
        loop {
            self.dispatch();
            tokio::select! {
                Some(write) = self.writes.join_next() => self.complete(write?)?,
                Some(fetched) = fetches.recv(), if self.held.has_room() => self.receive(fetched)?,
                // The feed has ended, and says why.
                else => std::future::pending().await,
            }
        }
    }

    async fn finish(&mut self) {
        self.stopping.cancel();
        while let Some(Ok(write)) = self.writes.join_next().await {
            // The first error is the one that is reported.
            let _ = self.complete(write);
        }
        let mut commits = self.acknowledged.subscribe();
        let _ = commits.wait_for(|now| now.positions.is_empty()).await;
    }

    fn receive(
        &mut self,
        Fetched {
            assignment,
            records,
        }: Fetched,
    ) -> Result<(), Conflict> {
        if !Arc::ptr_eq(&assignment, &self.assignment) {
            self.assignment.revoked.cancel();
            self.forget_waiting();
            self.acknowledged.send_replace(Acknowledged {
                assignment: assignment.clone(),
                positions: BTreeMap::new(),
            });
            self.assignment = assignment;
        }
        for (partition, record) in records {
            let queue = self.queues.entry(partition).or_default();
            // The mark of a partition's end mostly repeats its last record's offset.
            if Some(record.offset) > queue.last_read {
                queue.last_read = Some(record.offset);
                self.held.add(record.size_bytes());
                queue.waiting.push_back(record);
            } else if !record.omitted && !self.assignment.revoked.is_cancelled() {
                return Err(Conflict(format!(
                    "partition {partition} of the source has gone back to offset {}, so the source has been \
                     made again or truncated\nTo copy all that it has now, give the relay a new --name",
                    record.offset
                )));
            }
        }
        Ok(())
    }

    fn forget_waiting(&mut self) {
        for queue in self.queues.values_mut() {
            let sizes = queue.waiting.drain(..).map(|record| record.size_bytes());
            self.held.remove(sizes.sum());
            queue.last_read = None;
        }
    }

    fn dispatch(&mut self) {
        if self.assignment.revoked.is_cancelled() {
            self.forget_waiting();
        }
        let (most_bytes, most_events) = self.writer.target.batch_limits();
        // The next batches must fit beside those in flight.
        let share = (MAX_HELD_BYTES / 2 / self.queues.len().max(1)).max(USUAL_BYTES);
        let most_bytes = most_bytes.min(share).min(self.writer.pace.bytes());
        for (&partition, queue) in &mut self.queues {
            if queue.in_flight.is_some() {
                continue;
            }
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(record) = queue.waiting.pop_front_if(|next| {
                batch.is_empty()
                    || (batch.len() < most_events && bytes + next.size_bytes() <= most_bytes)
            }) {
                bytes += record.size_bytes();
                batch.push(record);
            }
            let Some(first) = batch.first() else { continue };
            let time_ms = first.time_ms.unwrap_or_else(|| clock::now().millis());
            queue.in_flight = Some((bytes, time_ms));
            let writer = self.writer.clone();
            let assignment = self.assignment.clone();
            let stopping = self.stopping.clone();
            self.writes.spawn(
                async move {
                    let is_cancelled =
                        || assignment.revoked.is_cancelled() || stopping.is_cancelled();
                    let written = writer.write(partition, batch, &is_cancelled).await;
                    (partition, assignment, written)
                }
                .in_current_span(),
            );
        }
        let times = self.queues.values().filter_map(|queue| queue.in_flight);
        let oldest = times.map(|(_, time_ms)| time_ms).min().unwrap_or(0);
        let gauge = &self.writer.metrics.oldest_ms;
        gauge.store(oldest, Ordering::Relaxed);
    }

    fn complete(
        &mut self,
        (partition, assignment, written): (u32, Arc<Assignment>, Written),
    ) -> anyhow::Result<()> {
        let queue = self.queues.get_mut(&partition);
        let write = queue.and_then(|queue| queue.in_flight.take());
        self.held.remove(write.map_or(0, |(bytes, _)| bytes));
        if let Some(position) = written
            .through
            .filter(|_| Arc::ptr_eq(&assignment, &self.assignment))
        {
            self.acknowledged
                .send_modify(|now| _ = now.positions.insert(partition, position));
        }
        written.outcome
    }
}
