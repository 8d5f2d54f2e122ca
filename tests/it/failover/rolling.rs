//! Three nodes under load are stopped and started again, one after the other.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{join_all, select_all};

use super::EVENT_TYPE;
use super::checker::check;
use super::clients::Clients;
use super::history::{Answer, EventId, Publication};
use crate::support::*;

const NODES: usize = 3;
const PARTITIONS: usize = 4;
const EVENTS_PER_PUBLISH: u64 = 5;

#[tokio::test]
async fn a_rolling_restart_loses_nothing_and_fails_no_retrying_client() {
    let storage = Backend::Kafka.storage().await;
    let flags = ["--shutdown-delay-ms", "3000"];
    let mut nodes = join_all((0..NODES).map(|_| storage.start(&flags))).await;
    nodes[0].create(hashed(EVENT_TYPE, PARTITIONS as u32)).await;
    let subscription = nodes[0].subscribe(&[EVENT_TYPE]).await;
    let apis = Vec::from_iter(nodes.iter().map(|node| Api::clone(node)));
    let clients = Clients::new(apis.clone(), subscription.id.clone());
    let publishers =
        Vec::from_iter((0..NODES).map(|n| tokio::spawn(publish(clients.clone(), apis.clone(), n))));
    let mut consumers = Vec::from_iter(
        (0..NODES).map(|n| tokio::spawn(clients.clone().reside(n, Rng::with_seed(n as u64)))),
    );

    let roll = async {
        await_progress(&clients).await;
        for node in &mut nodes {
            node.terminate().await;
            await_progress(&clients).await;
            node.restart().await;
            eventually("readiness", async || node.get("/ready").await.status == 200).await;
            await_progress(&clients).await;
        }
        clients.publishing.store(false, Relaxed);
        let retries = join_all(publishers).await.into_iter().map(Result::unwrap);
        let retries = Vec::from_iter(retries);
        let none = json!(vec![0; PARTITIONS]);
        subscription.until_stats("unconsumed_events", none).await;
        retries
    };
    let retries = tokio::select! {
        retries = roll => retries,
        (ended, ..) = select_all(&mut consumers) => panic!("a consumer gave up: {ended:?}"),
    };
    consumers.iter().for_each(|consumer| consumer.abort());

    let history = clients.history.lock();
    let places = history.receipts.iter().flat_map(|batch| {
        let offsets = batch.first_offset..=batch.last_offset();
        offsets.map(|offset| (batch.partition, offset))
    });
    let (delivered, stored) = (places.clone().count(), places.collect::<HashSet<_>>().len());
    let acknowledged = history.publications.len();
    let refused = history
        .commits
        .iter()
        .filter(|commit| commit.was(Answer::Refused))
        .count();
    println!(
        "{acknowledged} events acknowledged, {stored} stored, {} delivered again before their commit, \
         {} commits refused, retries by publisher {retries:?}",
        delivered - stored,
        refused,
    );
    assert_eq!(check(&history), []);
    assert_eq!((refused, delivered), (0, stored), "a subscriber noticed");
    assert_eq!(stored, acknowledged, "a retry stored an event twice");
    assert!(
        retries.iter().all(|count| *count > 0),
        "a stop went unnoticed"
    );
}

/// Tries its own node first, and each other once after a connection error or a 503.
/// Returns the number of retries.
async fn publish(clients: Arc<Clients>, nodes: Vec<Api>, publisher: usize) -> usize {
    let mut random = Rng::with_seed(publisher as u64);
    let mut pace = tokio::time::interval(Duration::from_millis(25));
    let (mut next, mut retries) = (0, 0);
    while clients.publishing.load(Relaxed) {
        pace.tick().await;
        let batch = Vec::from_iter((next..next + EVENTS_PER_PUBLISH).map(|n| Publication {
            event: EventId { publisher, n },
            key: random.char('a'..='p'),
            sent_at: clients.now(),
            acknowledged: true,
        }));
        next += EVENTS_PER_PUBLISH;
        let events = Vec::from_iter(
            (batch.iter())
                .map(|sent| json!({"publisher": publisher, "n": sent.event.n, "key": sent.key})),
        );
        for attempt in 0.. {
            assert!(attempt < NODES, "no node took a batch");
            let orders = nodes[(publisher + attempt) % NODES].event_type(EVENT_TYPE);
            match orders.try_publish(events.clone()).try_send().await {
                Ok(reply) if reply.status != 503 => {
                    reply.expect(200);
                    break;
                }
                _ => retries += 1,
            }
        }
        clients.history.lock().publications.extend(batch);
    }
    retries
}

/// Waits until an event that was sent from now on has been received in every partition.
async fn await_progress(clients: &Clients) {
    let since = clients.now();
    eventually("new events in every partition", async || {
        let history = clients.history.lock();
        let new = history
            .publications
            .iter()
            .filter(|sent| sent.sent_at > since);
        let new: HashSet<_> = new.map(|sent| sent.event).collect();
        let batches = history.receipts.iter();
        let fresh = batches.filter(|batch| batch.events.iter().any(|event| new.contains(event)));
        fresh
            .map(|batch| batch.partition)
            .collect::<HashSet<_>>()
            .len()
            == PARTITIONS
    })
    .await;
}
