//! Keeps one batch of each partition on its way, and commits what the target has acknowledged.

use std::{
    collections::{BTreeMap, VecDeque},
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use rioni_model::{cursor::Position, replica::Record};
use rioni_runtime::clock;
use rioni_terminal::{
    exit::{Conflict, Interrupted},
    signals::StopSignals,
};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    courier::{Carried, Courier},
    feed::{Feed, Grant, Reading},
};

const MAX_HELD_BYTES: usize = 64 << 20;
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const LAST_CHECK_TIMEOUT: Duration = Duration::from_secs(5);
const BACKLOG_INTERVAL: Duration = Duration::from_millis(500);
const COMMIT_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
struct Acknowledged {
    grant: Arc<Grant>,
    /// Only those that are not committed yet, since the others may have gone to another relay.
    positions: BTreeMap<u32, Position>,
}

#[derive(Default)]
struct Lane {
    waiting: VecDeque<Record>,
    last_read: Option<Position>,
    /// The bytes of the batch on its way, and the time of its first event.
    under_way: Option<(usize, i64)>,
}

struct Pump {
    courier: Arc<Courier>,
    grant: Arc<Grant>,
    lanes: BTreeMap<u32, Lane>,
    held_bytes: usize,
    trips: JoinSet<(u32, Arc<Grant>, Carried)>,
    acknowledged: watch::Sender<Acknowledged>,
    stopping: tokio_util::sync::CancellationToken,
}

pub async fn run(
    feed: Feed,
    courier: Courier,
    mut signals: StopSignals,
    once: bool,
) -> anyhow::Result<()> {
    let (courier, acknowledged) = (Arc::new(courier), watch::Sender::default());
    let mut pump = Pump {
        courier: courier.clone(),
        grant: Arc::default(),
        lanes: BTreeMap::new(),
        held_bytes: 0,
        trips: JoinSet::new(),
        acknowledged: acknowledged.clone(),
        stopping: Default::default(),
    };
    let (out, readings) = mpsc::channel(1);
    let work = async {
        let is_drained = tokio::select! {
            Err(error) = feed.read(out) => Err(error),
            Err(error) = pump.work(readings) => Err(error),
            Err(error) = courier.mirror.keep_following() => Err(error),
            Err(error) = courier.continuity.keep_checking(&feed) => Err(error),
            () = watch_backlog(&feed, once) => Ok(true),
            () = signals.next() => Ok(false),
        };
        // What is left over comes again.
        let _ = timeout(STOP_TIMEOUT, pump.finish()).await;
        let conclusion = courier.continuity.conclude(&feed);
        if is_drained? {
            tokio::select! {
                outcome = conclusion => outcome,
                () = signals.next() => Err(Interrupted.into()),
            }
        } else {
            // The next run checks an end that does not answer now.
            timeout(LAST_CHECK_TIMEOUT, conclusion)
                .await
                .unwrap_or(Ok(()))
        }
    };
    tokio::select! {
        outcome = work => outcome,
        never = keep_committing(&feed, &acknowledged) => match never {},
    }
}

/// Returns only with `once`.
async fn watch_backlog(feed: &Feed, once: bool) {
    while feed.backlog().await != Some(0) || !once {
        sleep(BACKLOG_INTERVAL * if once { 1 } else { 4 }).await;
    }
}

async fn keep_committing(feed: &Feed, acknowledged: &watch::Sender<Acknowledged>) -> Infallible {
    let mut news = acknowledged.subscribe();
    loop {
        let due = news
            .wait_for(|now| !now.positions.is_empty())
            .await
            .map(|now| now.clone());
        let Acknowledged { grant, positions } = due.unwrap_or_default();
        if !grant.void.is_cancelled()
            && let Err(error) = feed.commit(&grant, &positions).await
        {
            tracing::warn!(%error, "the position has not been moved");
            sleep(COMMIT_PAUSE * 5).await;
            continue;
        }
        acknowledged.send_modify(|now| {
            if Arc::ptr_eq(&now.grant, &grant) {
                (now.positions)
                    .retain(|partition, position| positions.get(partition) != Some(position));
            }
        });
        sleep(COMMIT_PAUSE).await;
    }
}

impl Pump {
    async fn work(&mut self, mut readings: mpsc::Receiver<Reading>) -> anyhow::Result<Infallible> {
        loop {
            self.dispatch();
            tokio::select! {
                Some(trip) = self.trips.join_next() => self.take_back(trip?)?,
                Some(reading) = readings.recv(), if self.held_bytes < MAX_HELD_BYTES => self.receive(reading)?,
                // The feed has ended, and says why.
                else => std::future::pending().await,
            }
        }
    }

    async fn finish(&mut self) {
        self.stopping.cancel();
        while let Some(Ok(trip)) = self.trips.join_next().await {
            // The first fault is the one that is reported.
            let _ = self.take_back(trip);
        }
        let mut commits = self.acknowledged.subscribe();
        let _ = commits.wait_for(|now| now.positions.is_empty()).await;
    }

    fn receive(&mut self, Reading { grant, records }: Reading) -> Result<(), Conflict> {
        if !Arc::ptr_eq(&grant, &self.grant) {
            self.grant.void.cancel();
            self.forget_waiting();
            self.acknowledged.send_replace(Acknowledged {
                grant: grant.clone(),
                positions: BTreeMap::new(),
            });
            self.grant = grant;
        }
        for (partition, record) in records {
            let lane = self.lanes.entry(partition).or_default();
            // The mark of a partition's end mostly repeats its last record's offset.
            if Some(record.offset) > lane.last_read {
                lane.last_read = Some(record.offset);
                self.held_bytes += record.size_bytes();
                lane.waiting.push_back(record);
            } else if !record.omitted && !self.grant.void.is_cancelled() {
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
        for lane in self.lanes.values_mut() {
            self.held_bytes -= lane
                .waiting
                .drain(..)
                .map(|record| record.size_bytes())
                .sum::<usize>();
            lane.last_read = None;
        }
    }

    fn dispatch(&mut self) {
        if self.grant.void.is_cancelled() {
            self.forget_waiting();
        }
        let (most_bytes, most_events) = self.courier.target.batch_limits();
        for (&partition, lane) in self
            .lanes
            .iter_mut()
            .filter(|(_, lane)| lane.under_way.is_none())
        {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(record) = lane.waiting.pop_front_if(|next| {
                batch.is_empty()
                    || (batch.len() < most_events && bytes + next.size_bytes() <= most_bytes)
            }) {
                bytes += record.size_bytes();
                batch.push(record);
            }
            let Some(first) = batch.first() else { continue };
            lane.under_way = Some((
                bytes,
                first.time_ms.unwrap_or_else(|| clock::now().millis()),
            ));
            let (courier, grant, stopping) = (
                self.courier.clone(),
                self.grant.clone(),
                self.stopping.clone(),
            );
            self.trips.spawn(async move {
                let is_called_off = || grant.void.is_cancelled() || stopping.is_cancelled();
                let carried = courier.carry(partition, batch, &is_called_off).await;
                (partition, grant, carried)
            });
        }
        let oldest = self
            .lanes
            .values()
            .filter_map(|lane| Some(lane.under_way?.1))
            .min();
        self.courier
            .gauges
            .oldest_ms
            .store(oldest.unwrap_or(0), Ordering::Relaxed);
    }

    fn take_back(
        &mut self,
        (partition, grant, carried): (u32, Arc<Grant>, Carried),
    ) -> anyhow::Result<()> {
        let trip = self
            .lanes
            .get_mut(&partition)
            .and_then(|lane| lane.under_way.take());
        self.held_bytes -= trip.map_or(0, |(bytes, _)| bytes);
        if let Some(position) = carried.through.filter(|_| Arc::ptr_eq(&grant, &self.grant)) {
            self.acknowledged
                .send_modify(|now| _ = now.positions.insert(partition, position));
        }
        carried.outcome
    }
}
