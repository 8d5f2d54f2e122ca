//! The stream of a queue or a webhook: it moves events from the log into the window, as that has room.

use rioni_model::subscription::{
    PartitionKey,
    delivery::{Delivery, Ordering},
    ending::Ending,
    window::{Applicant, MAX_WINDOW_BYTES, Room, share_room},
};
use rioni_payload::schema::avro::is_single_object;
use rioni_store::Newcomer;
use tokio_util::sync::CancellationToken;

use super::{Session, evicted};
use crate::{
    stream::fetch::Event,
    subscription::{Result, bells::WakeReason},
};

/// For one transaction, which workers have to wait for.
const MAX_EVENTS_AT_ONCE: usize = 1000;
/// What waits for room in the window, over all partitions. Each may go past its part by one fetch.
const READ_AHEAD_BYTES: usize = 1 << 20;

impl Session {
    pub(in crate::subscription) async fn fill_window(&mut self) -> Result<Ending> {
        let subscriptions = self.subscriptions.clone();
        let (stopping, memory) = (
            &subscriptions.streams.stopping,
            &subscriptions.streams.memory,
        );
        let mut room = subscriptions
            .bells
            .listen(self.subscription, WakeReason::Room);
        let account = memory.account(CancellationToken::new());
        loop {
            let ending = self.keep_in_step(false).await?;
            if let Some(ending) = ending.or(self.closing.map(|closing| closing.ending)) {
                return Ok(ending);
            }
            room.forget();
            let has_moved = self.has_events() && self.open_events().await?;
            let waiting = self.schedule.buffered_bytes();
            let lane_bytes = READ_AHEAD_BYTES / self.schedule.lanes.len().max(1);
            self.feeds.top_up(&self.schedule, lane_bytes, &account);

            tokio::select! {
                biased;
                () = stopping.cancelled() => return Ok(Ending::Shutdown),
                () = account.evicted() => return Err(evicted().into()),
                (key, fetched) = self.feeds.next() => self.receive(&key, fetched)?,
                () = std::future::ready(()), if has_moved => {}
                () = self.membership.news_arrived() => {}
                () = room.rung(), if waiting > 0 => {}
            }
        }
    }

    fn has_events(&self) -> bool {
        self.schedule
            .lanes
            .values()
            .any(|lane| lane.next_event().is_some())
    }

    /// Returns whether any event got in.
    async fn open_events(&mut self) -> Result<bool> {
        let newcomers = self.choose_newcomers().await?;
        if newcomers.is_empty() {
            return Ok(false);
        }
        let mut window = self.subscriptions.window(self.subscription).await?;
        // The next news says why the partition is gone.
        if !window.open(self.id, &newcomers).await? {
            return Ok(false);
        }
        window.save().await?;
        self.subscriptions
            .bells
            .ring(self.subscription, WakeReason::Work);
        for (key, events) in newcomers {
            if let (Some(lane), Some(last)) = (self.schedule.lanes.get_mut(&key), events.last()) {
                lane.count(
                    events.len(),
                    (events.iter())
                        .map(|event| event.json_bytes.unwrap_or(event.value.len()))
                        .sum(),
                );
                lane.commit(last.position);
            }
        }
        Ok(true)
    }

    /// Only this stream adds to the window, so the room that it finds cannot shrink meanwhile.
    async fn choose_newcomers(&mut self) -> Result<Vec<(PartitionKey, Vec<Newcomer>)>> {
        let open = self
            .subscriptions
            .store
            .occupancy(self.subscription)
            .await?;
        let (lanes, window) = (&self.schedule.lanes, self.schedule.rules.window);
        let (events, bytes) = open.values().fold((0, 0), |(events, bytes), one| {
            (events + one.events, bytes + one.bytes)
        });
        let is_ordered = matches!(&self.definition.delivery, Some(Delivery::Webhook(webhook)) if webhook.ordering == Ordering::Partition);
        let sharers = if is_ordered { lanes.len().max(1) } else { 1 };
        let room = Room {
            events: window
                .saturating_sub(events as usize)
                .min(MAX_EVENTS_AT_ONCE),
            bytes: MAX_WINDOW_BYTES.saturating_sub(bytes as usize),
            events_per_partition: (window / sharers).max(1),
            is_empty: events == 0,
        };
        let applicants = Vec::from_iter(lanes.iter().map(|(key, lane)| {
            let (open, held) = open
                .get(key)
                .map_or((0, 0), |one| (one.events as usize, one.bytes as usize));
            let sizes = lane
                .buffered()
                .take(room.events)
                .map(|event| event.original().len());
            // A partition has the same share of the bytes as of the events.
            let within_share = sizes.scan(held, |held, size| {
                (std::mem::replace(held, *held + size) < MAX_WINDOW_BYTES / sharers).then_some(size)
            });
            Applicant {
                open,
                waiting: within_share.collect(),
            }
        }));
        let chosen = lanes
            .iter()
            .zip(share_room(room, &applicants))
            .filter(|(_, count)| *count > 0);
        Ok(chosen
            .map(|((key, lane), count)| {
                (
                    key.clone(),
                    lane.buffered().take(count).map(newcomer).collect(),
                )
            })
            .collect())
    }
}

fn newcomer(event: &Event) -> Newcomer {
    let value = event.original().clone();
    Newcomer {
        position: event.position,
        appended_at_ms: event.appended_at_ms,
        owner: event.owner_attribute(),
        json_bytes: is_single_object(&value).then(|| event.value.len()),
        value,
    }
}
