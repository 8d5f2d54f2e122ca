//! Work queues. The window is in the store, so any node serves any worker.

use std::{sync::Arc, time::Duration};

use derive_new::new;
use rioni_api::{Ack, AckAction, AckOutcome, EventFormat, LeasedEvent, ReceiveRequest};
use rioni_model::{
    errors::FieldErrors,
    id::SubscriptionId,
    quoted,
    rights::Rights,
    subscription::{
        delivery::{Delivery, MAX_LEASE_SECONDS, Mode, Queue},
        window::{Entry, Receipt, Verdict},
    },
};
use rioni_payload::Text;
use rioni_payload::schema::avro::Rendering;
use rioni_runtime::blocking::off_thread_if_large;
use rioni_store::Store;
use tokio::time::{Instant, timeout_at};

use super::{
    OpenEvents, Operation, Result, SubscriptionAccess, SubscriptionError, Wakeups,
    budget::{EventBudget, Reservation},
    items::{Item, Items},
    open_events::Leased,
    wakeups::WakeReason,
};
use crate::stream::Streams;

const MAX_ITEMS: u32 = 1000;
const MAX_WAIT_SECONDS: u32 = 60;
/// A reply's first event may be larger.
const MAX_REPLY_BYTES: usize = 4 << 20;
/// Finds leases that have run out, and events whose signal was lost.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(new)]
pub struct Queues {
    store: Store,
    streams: Streams,
    access: Arc<SubscriptionAccess>,
    open_events: Arc<OpenEvents>,
    wakeups: Arc<Wakeups>,
    replies: EventBudget,
}

impl Queues {
    /// Dropping the future is safe: what it had leased comes again when the lease runs out.
    pub async fn receive(
        &self,
        id: SubscriptionId,
        rights: &Rights,
        request: ReceiveRequest,
    ) -> Result<Items> {
        let mut errors = FieldErrors::default();
        errors.require(
            !matches!(
                request.event_format,
                Some(EventFormat::Records | EventFormat::Replica)
            ),
            "event_format",
            "must be events or cloudevents",
        );
        let most = errors
            .count("max_events", request.max_events, 1..=MAX_ITEMS)
            .unwrap_or(10);
        let wait = errors
            .count("wait_seconds", request.wait_seconds, 0..=MAX_WAIT_SECONDS)
            .unwrap_or(0);
        let lease = errors.count(
            "lease_seconds",
            request.lease_seconds,
            1..=MAX_LEASE_SECONDS,
        );
        let (queue, rendering) = self.queue_for(id, rights).await?;
        errors.finish()?;

        let deadline = Instant::now() + seconds(wait);
        let mut work = self.wakeups.listen(id, WakeReason::Work);
        let mut leased = self.lease_due(id, rights, queue, (most, lease)).await?;
        if leased.is_none() && wait > 0 {
            let stopping = &self.streams.stopping;
            let poller = timeout_at(
                deadline,
                self.wakeups.become_poller(id, visibility_key(rights)),
            )
            .await;
            let mut has_polled = false;
            while poller.is_ok() && leased.is_none() && !stopping.is_cancelled() {
                if std::mem::replace(&mut has_polled, true) {
                    if Instant::now() >= deadline {
                        break;
                    }
                    let until = deadline.min(Instant::now() + POLL_INTERVAL);
                    let _ = timeout_at(until, stopping.run_until_cancelled(work.woken())).await;
                }
                work.forget();
                // The right to read may have gone during the wait.
                let rights = self.streams.registry.policy.rights(rights.caller.clone());
                let (queue, _) = self.queue_for(id, &rights).await?;
                leased = self.lease_due(id, &rights, queue, (most, lease)).await?;
            }
        }
        let Some((leased, reservation)) = leased else {
            return Ok(Items::default());
        };
        let (texts, format) = (
            self.open_events.texts_of(&leased, rendering).await?,
            request.event_format,
        );
        let bytes = leased.iter().map(|one| one.entry.stored_bytes).sum();
        let items = off_thread_if_large(bytes, move || {
            let events = leased.iter().zip(texts);
            Vec::from_iter(events.map(|(one, text)| present(one, text, format)))
        });
        Ok(Items {
            items: items.await,
            reservation: Some(reservation),
        })
    }

    pub async fn acknowledge(
        &self,
        id: SubscriptionId,
        rights: &Rights,
        acks: Vec<Ack>,
    ) -> Result<Vec<AckOutcome>> {
        let (queue, _) = self.queue_for(id, rights).await?;
        let mut errors = FieldErrors::default();
        errors.require(
            acks.len() <= MAX_ITEMS as usize,
            "items",
            format_args!("must have at most {MAX_ITEMS} entries"),
        );
        let verdicts = Vec::from_iter(
            acks.iter()
                .filter_map(|ack| verdict(ack, queue, &mut errors)),
        );
        errors.finish()?;
        let mut queue_tx = self
            .open_events
            .begin(id, queue.bounds.max_attempts)
            .await?;
        let results = queue_tx.settle(&verdicts).await?;
        queue_tx.save().await?;
        let outcomes = acks.into_iter().zip(results);
        Ok(outcomes
            .map(|(ack, result)| AckOutcome {
                receipt: ack.receipt,
                result,
            })
            .collect())
    }

    async fn queue_for(&self, id: SubscriptionId, rights: &Rights) -> Result<(Queue, Rendering)> {
        let subscription = self.access.get_for(id, rights, Operation::Work).await?;
        match subscription.delivery {
            Some(Delivery::Queue(queue)) => {
                Ok((queue, Rendering::asked(subscription.logical_types)))
            }
            _ => Err(SubscriptionError::WrongMode {
                is: subscription.mode(),
                needs: Mode::Queue,
            }),
        }
    }

    async fn lease_due(
        &self,
        id: SubscriptionId,
        rights: &Rights,
        queue: Queue,
        (most, lease): (u32, Option<u32>),
    ) -> Result<Option<(Vec<Leased>, Reservation)>> {
        let mut awaited = None;
        while self.store.has_due_events(id).await? {
            let mut queue_tx = self
                .open_events
                .begin(id, queue.bounds.max_attempts)
                .await?;
            let mut hidden = Vec::new();
            if rights.caller.identity().is_some() {
                hidden = queue_tx.window.owners().await?;
                hidden.retain(|owner| !rights.may_see_events_of(Some(owner)));
            }
            let due = queue_tx.window.due(most as usize, &hidden).await?;
            let (mut due, mut bytes) = (queue_tx.without_exhausted(due).await?, 0);
            due.retain(|entry| {
                bytes += entry.size_bytes;
                bytes <= MAX_REPLY_BYTES || bytes == entry.size_bytes
            });
            if due.is_empty() {
                let may_have_more = queue_tx.has_parked;
                queue_tx.save().await?;
                if may_have_more {
                    continue;
                }
                break;
            }
            let bytes = due.iter().map(memory_bytes).sum();
            let reservation = awaited
                .take()
                .filter(|reservation: &Reservation| reservation.covers(bytes));
            let Some(reservation) = reservation.or_else(|| self.replies.try_take(id, bytes)) else {
                queue_tx.save().await?;
                awaited = Some(self.replies.take_soon(id, bytes).await?);
                continue;
            };
            let time = seconds(lease.unwrap_or(queue.lease_seconds));
            let leased = queue_tx.lease(due, time).await?;
            queue_tx.save().await?;
            return Ok(Some((leased, reservation)));
        }
        Ok(None)
    }
}

fn verdict(ack: &Ack, queue: Queue, errors: &mut FieldErrors) -> Option<(Receipt, Verdict)> {
    let least = u32::from(ack.action == AckAction::Renew);
    let time = errors.count("items[].seconds", ack.seconds, least..=MAX_LEASE_SECONDS);
    let cause = || {
        ack.reason
            .as_deref()
            .map_or_else(|| "the worker gave no reason".to_owned(), quoted)
    };
    let verdict = match ack.action {
        AckAction::Accept => Verdict::Accept,
        AckAction::Release => Verdict::Release {
            delay: seconds(time.unwrap_or(0)),
            cause: cause(),
        },
        AckAction::Reject => Verdict::Reject { cause: cause() },
        AckAction::Renew => Verdict::Renew(seconds(time.unwrap_or(queue.lease_seconds))),
    };
    let receipt = ack.receipt.parse().ok();
    if receipt.is_none() {
        errors.add(
            "items[].receipt",
            format!("is {}, which is not a receipt", quoted(&ack.receipt)),
        );
    }
    Some((receipt?, verdict))
}

/// The same for callers who see the same events.
fn visibility_key(rights: &Rights) -> String {
    let attributes = rights
        .caller
        .identity()
        .into_iter()
        .flat_map(|identity| &identity.attributes);
    let sorted =
        std::collections::BTreeSet::from_iter(attributes.map(|own| (&own.data_type, &own.value)));
    format!("{sorted:?}")
}

/// The event as it is read from the store and as it is sent, and what a conversion adds.
fn memory_bytes(entry: &Entry) -> usize {
    2 * entry.stored_bytes + entry.size_bytes.min(64 << 10)
}

fn present(leased: &Leased, mut text: Text, format: Option<EventFormat>) -> Item {
    if format == Some(EventFormat::CloudEvents) {
        text = text.to_cloud_event(&leased.origin());
    }
    let facts = LeasedEvent {
        receipt: leased.receipt.to_string(),
        attempt: leased.entry.attempts,
        cursor: leased.entry.key.cursor(leased.entry.position),
        event: (),
    };
    Item::new(&facts, text)
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}
