//! The stream of a queue or a webhook: it moves events from the log into the window, as that has room.

use rioni_model::subscription::{
    PartitionKey,
    delivery::{Delivery, Ordering},
    ending::Ending,
    window::{MAX_WINDOW_BYTES, PartitionLoad, Room, share_room},
};
use rioni_payload::PayloadFormat;
use rioni_store::NewOpenEvent;
use tokio_util::sync::CancellationToken;

use super::{Session, evicted};
use crate::{
    stream::fetch::Event,
    subscription::{Result, open_events::begin_window_tx, wakeups::WakeReason},
};

/// For one transaction, which workers have to wait for.
const MAX_EVENTS_AT_ONCE: usize = 1000;
/// What waits for room in the window, over all partitions. Each may go past its part by one fetch.
const READ_AHEAD_BYTES: usize = 1 << 20;

impl Session {
    pub(in crate::subscription) async fn fill_window(&mut self) -> Result<Ending> {
        let sessions = self.sessions.clone();
        let stopping = &sessions.streams.stopping;
        let mut room = sessions.wakeups.listen(self.subscription, WakeReason::Room);
        let account = sessions.streams.memory.account(CancellationToken::new());
        loop {
            let ending = self.keep_in_step(false).await?;
            if let Some(ending) = ending.or(self.closing.map(|closing| closing.ending)) {
                return Ok(ending);
            }
            room.forget();
            let has_moved = self.has_events() && self.open_events().await?;
            let waiting = self.schedule.buffered_bytes();
            let partition_bytes = READ_AHEAD_BYTES / self.schedule.partitions.len().max(1);
            self.sources
                .top_up(&self.schedule, partition_bytes, &account);

            tokio::select! {
                biased;
                () = stopping.cancelled() => return Ok(Ending::Shutdown),
                () = account.evicted() => return Err(evicted().into()),
                (key, fetched) = self.sources.next() => self.receive(&key, fetched)?,
                () = std::future::ready(()), if has_moved => {}
                () = self.inbox.updated() => {}
                () = room.woken(), if waiting > 0 => {}
            }
        }
    }

    fn has_events(&self) -> bool {
        self.schedule
            .partitions
            .values()
            .any(|partition| partition.next_event().is_some())
    }

    /// Returns whether any event got in.
    async fn open_events(&mut self) -> Result<bool> {
        let incoming = self.choose_events().await?;
        if incoming.is_empty() {
            return Ok(false);
        }
        let mut window = begin_window_tx(&self.sessions.store, self.subscription).await?;
        // The next update says why the partition is gone.
        if !window.open(self.id, &incoming).await? {
            return Ok(false);
        }
        window.save().await?;
        self.sessions
            .wakeups
            .wake(self.subscription, WakeReason::Work);
        for (key, events) in incoming {
            if let (Some(partition), Some(last)) =
                (self.schedule.partitions.get_mut(&key), events.last())
            {
                partition.count(
                    events.len(),
                    (events.iter())
                        .map(|event| event.json_bytes.unwrap_or(event.value.len()))
                        .sum(),
                );
                partition.commit(last.position);
            }
        }
        Ok(true)
    }

    /// Only this stream adds to the window, so the room that it finds cannot shrink meanwhile.
    async fn choose_events(&mut self) -> Result<Vec<(PartitionKey, Vec<NewOpenEvent>)>> {
        let open = self.sessions.store.occupancy(self.subscription).await?;
        let partitions = &self.schedule.partitions;
        let window = self.schedule.rules.max_uncommitted;
        let (events, bytes) = open.values().fold((0, 0), |(events, bytes), one| {
            (events + one.events, bytes + one.bytes)
        });
        let is_ordered = matches!(&self.definition.delivery, Some(Delivery::Webhook(webhook)) if webhook.ordering == Ordering::Partition);
        let sharers = if is_ordered {
            partitions.len().max(1)
        } else {
            1
        };
        let room = Room {
            events: window
                .saturating_sub(events as usize)
                .min(MAX_EVENTS_AT_ONCE),
            bytes: MAX_WINDOW_BYTES.saturating_sub(bytes as usize),
            events_per_partition: (window / sharers).max(1),
            is_empty: events == 0,
        };
        let loads = Vec::from_iter(partitions.iter().map(|(key, partition)| {
            let (open, held) = open
                .get(key)
                .map_or((0, 0), |one| (one.events as usize, one.bytes as usize));
            let sizes = partition
                .buffered()
                .take(room.events)
                .map(|event| event.original().len());
            // A partition has the same share of the bytes as of the events.
            let within_share = sizes.scan(held, |held, size| {
                (std::mem::replace(held, *held + size) < MAX_WINDOW_BYTES / sharers).then_some(size)
            });
            PartitionLoad {
                open,
                waiting: within_share.collect(),
            }
        }));
        let chosen = partitions
            .iter()
            .zip(share_room(room, &loads))
            .filter(|(_, count)| *count > 0);
        Ok(chosen
            .map(|((key, partition), count)| {
                (
                    key.clone(),
                    partition
                        .buffered()
                        .take(count)
                        .map(to_open_event)
                        .collect(),
                )
            })
            .collect())
    }
}

fn to_open_event(event: &Event) -> NewOpenEvent {
    let value = event.original().clone();
    NewOpenEvent {
        position: event.position,
        appended_at_ms: event.appended_at_ms,
        owner: event.owner_attribute(),
        json_bytes: (!PayloadFormat::of_stored(&value).is_json()).then(|| event.value.len()),
        value,
    }
}
