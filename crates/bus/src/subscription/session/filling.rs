//! The stream of a queue or a webhook: it reads the log, and offers the events to the window.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures_util::FutureExt;
use rioni_model::{
    cursor::Position,
    name::EventTypeName,
    subscription::{PartitionKey, delivery::Mode, ending::Ending},
};
use rioni_runtime::blocking::off_thread_if_large;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{
    Session,
    arrivals::{Scheduler, Unscheduled},
    evicted,
};
use crate::subscription::{
    Result, SubscriptionError,
    wakeups::WakeReason,
    window::{Feeder, Keeping, LocalWindow},
};

/// What waits for room in the window, over all partitions. Each may go past its part by one fetch.
const READ_AHEAD_BYTES: usize = 1 << 20;
/// For copying the open events when the node stops, since it may be the last.
const LAST_COPY_TIMEOUT: Duration = Duration::from_secs(5);

impl Session {
    pub(in crate::subscription) async fn fill_window(&mut self) -> Result<Ending> {
        let window = self.sessions.windows.get(self.subscription);
        let ending = self.feed(&window).await?;
        if ending == Ending::Shutdown && window.may_depend_on_log() {
            // Otherwise the next node makes the copies.
            let _ = timeout(LAST_COPY_TIMEOUT, window.make_copies(true)).await;
        }
        Ok(ending)
    }

    async fn feed(&mut self, window: &Arc<LocalWindow>) -> Result<Ending> {
        let sessions = self.sessions.clone();
        let mut room = sessions.wakeups.listen(self.subscription, WakeReason::Room);
        let account = sessions.streams.memory.account(CancellationToken::new());
        let feeder = Feeder::new(window.clone(), self.id);
        let scheduler = Arc::new(Scheduler::of(&self.definition));
        let mut offered = HashMap::new();
        loop {
            let is_broken = feeder.broken.is_cancelled();
            let ending = self.keep_in_step(is_broken).await?;
            if let Some(ending) = ending.or(self.closing.map(|closing| closing.ending)) {
                return Ok(ending);
            }
            if is_broken {
                return Err(SubscriptionError::Unavailable(
                    "The store did not confirm that events were opened",
                ));
            }
            if self.offer(&feeder, &scheduler, &mut offered).await?
                && self.definition.mode() == Mode::Webhook
            {
                // So that one turn opens the events and leases them.
                sessions
                    .wakeups
                    .wake_here(self.subscription, WakeReason::Work);
            }
            window.nudge();
            let partition_bytes = match account.is_memory_short() {
                true => 0,
                false => READ_AHEAD_BYTES / self.schedule.partitions.len().max(1),
            };
            self.sources
                .top_up(&self.schedule, partition_bytes, &account);

            tokio::select! {
                biased;
                () = sessions.streams.stopping.cancelled() => return Ok(Ending::Shutdown),
                () = account.evicted() => return Err(evicted().into()),
                (key, fetched) = self.sources.next() => {
                    self.receive(&key, fetched)?;
                    while let Some((key, fetched)) = self.sources.next().now_or_never() {
                        self.receive(&key, fetched)?;
                    }
                }
                () = self.inbox.updated() => {}
                () = room.woken() => window.note_change(),
                () = feeder.broken.cancelled() => {}
            }
        }
    }

    /// Passes on what has been read since the last time, and says whether that was anything. The events
    /// stay in their partitions' buffers until a turn has committed them.
    async fn offer(
        &mut self,
        feeder: &Feeder,
        scheduler: &Arc<Scheduler>,
        offered: &mut HashMap<PartitionKey, Position>,
    ) -> Result<bool> {
        let mut runs = Vec::new();
        for (key, partition) in &self.schedule.partitions {
            let last = offered.get(key).copied();
            let new = Vec::from_iter(partition.buffered_after(last).map(Unscheduled::of));
            if last.is_none() || !new.is_empty() {
                let before = last.unwrap_or(partition.committed);
                offered.insert(
                    key.clone(),
                    new.last().map_or(before, |event| event.position),
                );
                runs.push((key.clone(), before, new));
            }
        }
        let has_events = runs.iter().any(|(_, _, new)| !new.is_empty());
        for (key, before, new) in runs {
            if feeder.lacks_keeping(&key.event_type) {
                feeder.set_keeping(Box::pin(self.keeping(&key.event_type)).await?);
            }
            let (scheduler, of) = (scheduler.clone(), key.clone());
            let arrivals = off_thread_if_large(scheduler.bytes_to_read(&new), move || {
                scheduler.arrivals(&of, before, new)
            });
            feeder.offer(&key, arrivals.await);
        }
        Ok(has_events)
    }

    async fn keeping(&mut self, of: &EventTypeName) -> Result<Keeping> {
        let registry = &self.sessions.streams.registry;
        let loaded = registry.load(of).await?;
        let event_type = &loaded.event_type;
        let mut is_by_age_alone =
            event_type.source.is_none() && !event_type.cleanup_policy.compacts();
        for storage in
            BTreeSet::from_iter(loaded.timelines.live().map(|timeline| &timeline.storage))
        {
            is_by_age_alone &= registry
                .logs
                .get(storage)
                .await
                .is_ok_and(|log| log.keeps_to_policies());
        }
        Ok(Keeping {
            loaded,
            is_by_age_alone,
        })
    }
}
