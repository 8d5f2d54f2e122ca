//! Work queues. The window is in the store, so any node serves any worker.

use std::{
    fmt::{Display, Write},
    sync::Arc,
    time::Duration,
};

use bytes::BytesMut;
use derive_new::new;
use rioni_api::{Ack, AckAction, AckOutcome, EventFormat, LeasedEvent, ReceiveRequest};
use rioni_model::{
    errors::{FieldErrors, Invalid},
    id::SubscriptionId,
    quoted,
    rights::Rights,
    subscription::{
        Subscription,
        delivery::{Delivery, MAX_DELAY_SECONDS, MAX_LEASE_SECONDS, Mode, Queue},
        window::{Entry, Receipt, Verdict},
    },
};
use rioni_payload::{Text, schema::avro::Rendering};
use rioni_runtime::blocking::off_thread_if_large;
use tokio::time::{Instant, timeout_at};

use super::{
    Operation, Result, SubscriptionAccess, SubscriptionError, Wakeups, Windows,
    budget::EventBudget,
    items::{Item, Items},
    wakeups::WakeReason,
    window::{Demand, Leased, Reply, Request, Shape, texts_of},
};
use crate::{sightings::Sightings, stream::Streams};

const MAX_ITEMS: u32 = 1000;
const MAX_WAIT_SECONDS: u32 = 60;
/// Finds events whose signal was lost.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(new)]
pub struct Queues {
    streams: Streams,
    access: Arc<SubscriptionAccess>,
    windows: Arc<Windows>,
    wakeups: Arc<Wakeups>,
    replies: EventBudget,
    asking: Arc<Sightings<SubscriptionId>>,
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
        if let Err(invalid) = errors.finish() {
            self.access.get_for(id, rights, Operation::Work).await?;
            return Err(invalid.into());
        }

        let deadline = Instant::now() + seconds(wait);
        let mut work = self.wakeups.listen(id, WakeReason::Work);
        let (mut reply, mut definition) = self.lease(id, rights, most, lease).await?;
        if reply.batches.is_empty() && wait > 0 {
            let stopping = &self.streams.stopping;
            let poller = timeout_at(
                deadline,
                self.wakeups.become_poller(id, visibility_key(rights)),
            )
            .await;
            while poller.is_ok() && reply.batches.is_empty() && Instant::now() < deadline {
                let until = (reply.next_due_at.unwrap_or(deadline))
                    .min(deadline)
                    .min(reply.begun_at + POLL_INTERVAL);
                let _ = timeout_at(until, stopping.run_until_cancelled(work.woken())).await;
                if stopping.is_cancelled() {
                    break;
                }
                work.forget();
                // The right to read may have gone during the wait.
                let rights = self.streams.registry.policy.rights(rights.caller.clone());
                (reply, definition) = self.lease(id, &rights, most, lease).await?;
            }
        }
        let Some((leased, reservation)) = reply.batches.pop() else {
            return Ok(Items::default());
        };
        let rendering = Rendering::asked(definition.logical_types);
        let texts = texts_of(&leased, rendering, &self.streams.registry).await?;
        let format = request.event_format;
        let bytes = leased.iter().map(|one| one.entry.stored_bytes).sum();
        let items =
            off_thread_if_large(bytes, move || present(&leased, texts, format, &definition));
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
        let request = |queue: &Queue| {
            let mut errors = FieldErrors::default();
            errors.require(
                acks.len() <= MAX_ITEMS as usize,
                "items",
                format_args!("must have at most {MAX_ITEMS} entries"),
            );
            let verdicts = acks
                .iter()
                .filter_map(|ack| verdict(ack, queue, &mut errors))
                .collect();
            errors.finish_with(Some(Request {
                verdicts,
                ..Request::default()
            }))
        };
        let (reply, _) = self.submit(id, rights, request).await?;
        let outcomes = acks.into_iter().zip(reply.results);
        Ok(outcomes
            .map(|(ack, result)| AckOutcome {
                receipt: ack.receipt,
                result,
            })
            .collect())
    }

    async fn lease(
        &self,
        id: SubscriptionId,
        rights: &Rights,
        most: u32,
        lease: Option<u32>,
    ) -> Result<(Reply, Arc<Subscription>)> {
        let mut awaited = None;
        loop {
            let request = |queue: &Queue| {
                let demand = Demand {
                    rights: rights.clone(),
                    lease: seconds(lease.unwrap_or(queue.lease_seconds)),
                    shape: Shape::Reply {
                        most: most as usize,
                    },
                    budget: self.replies.clone(),
                    awaited: awaited.take(),
                };
                Ok(Request {
                    demand: Some(demand),
                    ..Request::default()
                })
            };
            let (reply, definition) = self.submit(id, rights, request).await?;
            self.asking.note(id);
            match reply.wanted_bytes {
                Some(bytes) => awaited = Some(self.replies.take_soon(id, bytes).await?),
                None => return Ok((reply, definition)),
            }
        }
    }

    /// The rights are checked by the definition that the node remembers, and the turn finds out if that is outdated.
    async fn submit(
        &self,
        id: SubscriptionId,
        rights: &Rights,
        mut request: impl FnMut(&Queue) -> Result<Request, Invalid>,
    ) -> Result<(Reply, Arc<Subscription>)> {
        let mut remembered = self.windows.find(id).and_then(|window| window.definition());
        loop {
            let definition = match remembered.take() {
                Some(known)
                    if self
                        .access
                        .check(&known, rights, Operation::Work)
                        .await
                        .is_ok() =>
                {
                    known
                }
                _ => Arc::new(self.access.get_for(id, rights, Operation::Work).await?),
            };
            let Some(Delivery::Queue(queue)) = &definition.delivery else {
                return Err(SubscriptionError::WrongMode {
                    is: definition.mode(),
                    needs: Mode::Queue,
                });
            };
            let request = Request {
                checked: Some(definition.clone()),
                ..request(queue)?
            };
            let reply = self.windows.get(id).submit(request).await?;
            if !reply.is_outdated {
                return Ok((reply, definition));
            }
        }
    }
}

fn verdict(ack: &Ack, queue: &Queue, errors: &mut FieldErrors) -> Option<(Receipt, Verdict)> {
    let allowed = match ack.action {
        AckAction::Defer => 0..=MAX_DELAY_SECONDS,
        AckAction::Renew => 1..=MAX_LEASE_SECONDS,
        AckAction::Accept | AckAction::Release | AckAction::Reject => 0..=MAX_LEASE_SECONDS,
    };
    let time = errors.count("items[].seconds", ack.seconds, allowed);
    let cause = || {
        ack.reason
            .as_deref()
            .map_or_else(|| "the worker gave no reason".to_owned(), quoted)
    };
    let verdict = match ack.action {
        AckAction::Accept => Verdict::Accept,
        AckAction::Release => Verdict::Release {
            delay: time.map(seconds),
            cause: cause(),
        },
        AckAction::Reject => Verdict::Reject { cause: cause() },
        AckAction::Defer => {
            errors.require(
                time.is_some(),
                "items[].seconds",
                "is required with the action defer",
            );
            Verdict::Defer(seconds(time.unwrap_or(0)))
        }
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

fn present(
    all: &[Leased],
    texts: Vec<Text>,
    format: Option<EventFormat>,
    of: &Subscription,
) -> Vec<Item> {
    const USUAL_BYTES: usize = 200;
    let mut buffer = BytesMut::with_capacity(USUAL_BYTES * all.len());
    // One value is written over and over, which saves four allocations for each event.
    let mut facts = LeasedEvent::default();
    let item = |(leased, mut text): (&Leased, Text)| {
        if format == Some(EventFormat::CloudEvents) {
            text = text.to_cloud_event(&leased.origin(&text, &of.event_types));
        }
        let Entry {
            key,
            position,
            attempts,
            ..
        } = &leased.entry;
        facts.attempt = *attempts;
        overwrite(&mut facts.receipt, leased.receipt);
        overwrite(&mut facts.cursor.event_type, &key.event_type);
        overwrite(&mut facts.cursor.partition, key.partition);
        overwrite(&mut facts.cursor.offset, position);
        Item::new(&facts, text, &mut buffer)
    };
    all.iter().zip(texts).map(item).collect()
}

fn overwrite(text: &mut String, value: impl Display) {
    text.clear();
    write!(text, "{value}").expect("a string takes any text");
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}
