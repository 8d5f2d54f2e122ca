//! Parks the events on which the filter fails. A partition buffers nothing beyond such an event until
//! its letter is stored, so no cursor can pass it before.

use std::time::Duration;

use rioni_model::{
    cursor::Position,
    subscription::{
        PartitionKey,
        dead_letter::DeadLetter,
        event_copy::{BATCH_BYTES, batches},
    },
};
use rioni_store::Omission;
use tokio::time::Instant;

use super::Session;
use crate::{
    stream::{fetch::Event, source::Selected},
    subscription::Result,
};

const RETRY_WHEN_FULL: Duration = Duration::from_secs(1);

/// What is left of a fetch with failures to park.
pub struct HeldBack {
    selected: Selected,
    /// Set while there is no room for another letter.
    retry_at: Option<Instant>,
}

impl HeldBack {
    pub fn new(selected: Selected) -> Box<Self> {
        Box::new(Self {
            selected,
            retry_at: None,
        })
    }

    pub fn is_due(&self) -> bool {
        self.retry_at.is_none_or(|at| at <= Instant::now())
    }
}

impl Session {
    pub(super) async fn park_failures(&mut self, key: &PartitionKey) -> Result<()> {
        let partition = self.schedule.partitions.get_mut(key);
        let Some(mut held) = partition.and_then(|partition| partition.held_back.take()) else {
            return Ok(());
        };
        let rest = &mut held.selected;
        let done = self.store_letters(key, rest).await?;
        rest.to_park.drain(..done);
        let parked = Vec::from_iter(rest.failures.drain(..done));
        let store = &self.sessions.store;
        (store.count_omissions(Omission::FilterFailure, self.subscription, key, &parked)).await?;

        let Some(partition) = self.schedule.partitions.get_mut(key) else {
            return Ok(());
        };
        let Some(&(stuck, _)) = rest.failures.first() else {
            partition.receive(rest.events.drain(..), rest.through);
            return Ok(());
        };
        let before = rest.events.partition_point(|event| event.position < stuck);
        let passed = rest.events[..before].iter().map(|event| event.position);
        let through = passed
            .chain(parked.iter().map(|(at, _)| *at))
            .fold(partition.read_through, Position::max);
        partition.receive(rest.events.drain(..before), through);
        let retry_at = Instant::now() + RETRY_WHEN_FULL;
        if held.retry_at.replace(retry_at).is_none() {
            tracing::error!(subscription = %self.subscription, %key, "the subscription has too many dead letters; the partition waits at an event on which the filter fails");
        }
        partition.held_back = Some(held);
        self.schedule.info = Some("No room for another dead letter: replay or delete some");
        Ok(())
    }

    /// Returns how many of the failures, from the first, have a letter now.
    async fn store_letters(&mut self, key: &PartitionKey, fetched: &Selected) -> Result<usize> {
        let sessions = self.sessions.clone();
        let store = &sessions.store;
        let most = sessions.windows.limits().dead_letters;
        // A failure is counted after it is parked, so an earlier stream has parked those up to here.
        let counted = store
            .omissions(Omission::FilterFailure, self.subscription)
            .await?;
        let last = counted.get(key).map(|failures| failures.last);
        let mut done = (fetched.failures).partition_point(|(at, _)| Some(*at) <= last);
        let size = |event: &Event| event.original().len();
        for batch in Vec::from_iter(batches(&fetched.to_park[done..], BATCH_BYTES, size)) {
            let mut letters = Vec::new();
            for (event, (_, cause)) in batch.iter().zip(&fetched.failures[done..]) {
                letters.push(DeadLetter {
                    filter_failed: true,
                    ..event.letter(
                        self.subscription,
                        key,
                        format!("The filter failed: {cause}"),
                    )
                });
            }
            let stored = store.add_letters(self.subscription, letters, most).await?;
            if stored > 0 {
                sessions.wakeups.letter_parked.notify_one();
            }
            done += stored;
            if stored < batch.len() {
                break;
            }
        }
        Ok(done)
    }
}
