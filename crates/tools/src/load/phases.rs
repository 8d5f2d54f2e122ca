//! A run: publish and then read, or both at once on a schedule.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use super::{
    Ledger, Plan, Publisher, Reader,
    report::{Latencies, Phase, Report, Summary},
};

/// What has not come after this long without any event is lost.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Enough that a random choice is all but sure to reach each partition.
const WARM_UP_PER_PARTITION: u32 = 16;

struct Run<'a, P, R> {
    plan: Plan,
    publisher: &'a P,
    reader: &'a R,
    ledger: Arc<Ledger>,
    report: Report,
    published: Cell<u32>,
    retried: Cell<u64>,
}

/// Prints the outcome, and fails if an event was lost or changed.
pub async fn run(
    plan: Plan,
    json: bool,
    publisher: &impl Publisher,
    reader: &impl Reader,
) -> anyhow::Result<()> {
    let run = Run {
        plan,
        publisher,
        reader,
        ledger: Arc::new(Ledger::new(plan)),
        report: Report::new(json, plan.events),
        published: Cell::new(0),
        retried: Cell::new(0),
    };
    let phases = match plan.rate {
        Some(_) => vec![run.live().await?],
        None => vec![run.publish().await?, run.read().await?],
    };
    let sizes = (0..plan.events).map(|number| run.ledger.events.size(number) as u64);
    let summary = Summary {
        events: plan.events,
        bytes: sizes.sum(),
        phases,
        counts: run.ledger.counts(),
        retried: run.retried.get(),
    };
    run.report.summary(&summary)?;
    summary.verdict()
}

impl<P: Publisher, R: Reader> Run<'_, P, R> {
    async fn publish(&self) -> anyhow::Result<Phase> {
        self.warm_up().await?;
        let work = async {
            let started = Instant::now();
            let latencies = self.send(stream::iter(self.plan.batches())).await?;
            Ok(Phase::new(
                "publish",
                self.plan.events,
                started.elapsed(),
                &latencies,
            ))
        };
        let progress = || self.published.get();
        self.report.phase("publish", progress, work).await
    }

    /// The clock includes opening the stream.
    async fn read(&self) -> anyhow::Result<Phase> {
        let work = async {
            self.ledger.start_clock(self.reader.held_back());
            tokio::select! {
                read = self.reader.read(&self.ledger) => read?,
                stalled = self.stall() => stalled?,
            }
            Ok(self.ledger.phase("read"))
        };
        self.report.phase("read", || self.received(), work).await
    }

    async fn live(&self) -> anyhow::Result<Phase> {
        let mut reading = pin!(self.reader.read(&self.ledger));
        let caught_up = async {
            let sent = self.warm_up().await?;
            let arrival = async {
                while self.ledger.counts().warm_up < sent {
                    sleep(Duration::from_millis(5)).await;
                }
            };
            let arrived = timeout(TIMEOUT, arrival).await;
            arrived.context("the acknowledged warm-up events did not come back")
        };
        tokio::select! {
            read = &mut reading => read.and_then(|()| bail!("the reader ended early"))?,
            caught_up = caught_up => caught_up?,
        }
        let work = async {
            let started = self.ledger.start_clock(0);
            let mut sending = pin!(self.send(schedule(self.plan, started)));
            tokio::select! {
                // An event can come back ahead of its acknowledgement.
                read = &mut reading => {
                    read?;
                    sending.await?;
                }
                sent = &mut sending => {
                    sent?;
                    tokio::select! {
                        read = reading => read?,
                        stalled = self.stall() => stalled?,
                    }
                }
            }
            Ok(self.ledger.phase("live"))
        };
        self.report.phase("live", || self.received(), work).await
    }

    /// Keeps a producer's first contact with each partition off the clock. Returns the count.
    async fn warm_up(&self) -> anyhow::Result<u32> {
        let (first, events) = (self.plan.events, &self.ledger.events);
        let count = self.plan.partitions * WARM_UP_PER_PARTITION;
        let destinations = self.publisher.destinations();
        for destination in 0..destinations {
            let first = first + destination as u32 * count;
            let numbers = first..first + count;
            self.publisher.publish(destination, events, numbers).await?;
        }
        Ok(count * destinations as u32)
    }

    async fn send(&self, batches: impl Stream<Item = Range<u32>>) -> anyhow::Result<Latencies> {
        let latencies = RefCell::new(Latencies::new());
        let send = async |(index, numbers): (usize, Range<u32>)| {
            let (count, started) = (numbers.end - numbers.start, Instant::now());
            let (destination, events) =
                (index % self.publisher.destinations(), &self.ledger.events);
            let retries = self.publisher.publish(destination, events, numbers).await?;
            latencies.borrow_mut().add(started.elapsed());
            self.published.set(self.published.get() + count);
            self.retried.set(self.retried.get() + retries);
            anyhow::Ok(())
        };
        (batches.enumerate().map(Ok))
            .try_for_each_concurrent(self.plan.batches_in_flight(), send)
            .await?;
        Ok(latencies.into_inner())
    }

    /// Resolves once events have stopped coming.
    async fn stall(&self) -> anyhow::Result<()> {
        loop {
            let before = self.received();
            sleep(TIMEOUT).await;
            if self.ledger.is_complete() && self.received() == before {
                bail!("every event came back, but the last commit got no answer");
            } else if self.received() == before {
                return Ok(());
            }
        }
    }

    fn received(&self) -> u32 {
        self.ledger.counts().received
    }
}

/// Each batch at its due time. A thread keeps the time, as Tokio's timer is a millisecond coarse.
fn schedule(plan: Plan, started: Instant) -> impl Stream<Item = Range<u32>> {
    let (due, mut batches) = mpsc::channel(plan.batches_in_flight());
    std::thread::spawn(move || {
        plan.batches().try_for_each(|numbers| {
            std::thread::sleep(plan.due(numbers.start).saturating_sub(started.elapsed()));
            due.blocking_send(numbers)
        })
    });
    stream::poll_fn(move |context| batches.poll_recv(context))
}
