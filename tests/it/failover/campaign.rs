//! Three nodes under load, while consumers come and go, nodes fail and the event type grows.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use futures_util::future::{join_all, select_all};

use super::checker::check;
use super::clients::Clients;
use super::history::{Answer, Growth, History};
use super::{EVENT_TYPE, has_owner, repartition};
use crate::support::*;

const NODES: usize = 3;
const ROAMING_CONSUMERS: usize = 2;
const FLAGS: [&str; 4] = ["--stream-lease-ms", "4000", "--lease-ms", "6000"];
const VIOLATIONS_SHOWN: usize = 20;

/// `RIONI_TEST_SEED` picks other keys, victims and times to leave.
#[tokio::test]
async fn nothing_is_missed_or_repeated_while_nodes_and_consumers_fail() {
    let seed = std::env::var("RIONI_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = Rng::with_seed(seed);
    let storage = Backend::Kafka.storage().await;
    let nodes = join_all((0..NODES).map(|_| storage.start(&FLAGS))).await;
    nodes[0].create(hashed(EVENT_TYPE, 4)).await;
    let subscription = nodes[0].subscribe(&[EVENT_TYPE]).await;
    let clients = Clients::new(
        nodes.iter().map(|node| Api::clone(node)).collect(),
        subscription.id.clone(),
    );

    let publishers = Vec::from_iter(
        (0..NODES).map(|node| tokio::spawn(clients.clone().publish(node, random.fork()))),
    );
    let mut consumers = Vec::from_iter(
        (0..NODES).map(|node| tokio::spawn(clients.clone().reside(node, random.fork()))),
    );
    consumers
        .extend((0..ROAMING_CONSUMERS).map(|_| tokio::spawn(clients.clone().roam(random.fork()))));

    let mut roles = [0, 1, 2];
    random.shuffle(&mut roles);
    let [spared, killed, frozen] = roles;
    let subscription = nodes[spared].subscription(&subscription.id);
    let mut campaign = Campaign {
        nodes,
        spared,
        subscription,
        clients: clients.clone(),
        partitions: 4,
    };
    let faults = async {
        campaign.run(killed, frozen).await;
        clients.publishing.store(false, Relaxed);
        join_all(publishers)
            .await
            .into_iter()
            .for_each(Result::unwrap);
        campaign.await_no_lag().await;
    };
    tokio::select! {
        () = faults => consumers.iter().for_each(|consumer| consumer.abort()),
        (ended, ..) = select_all(&mut consumers) => panic!("a consumer gave up: {ended:?}"),
    }

    let history = clients.history.lock();
    println!(
        "seed {seed}: {}; {:?} polite and {:?} abrupt leaves; {:.1?}",
        figures(&history),
        clients.polite_leaves,
        clients.abrupt_leaves,
        clients.now()
    );
    let violations = check(&history);
    let shown = &violations[..violations.len().min(VIOLATIONS_SHOWN)];
    assert!(
        violations.is_empty(),
        "seed {seed} gave {} violations: {shown:?}",
        violations.len()
    );
}

struct Campaign {
    nodes: Vec<Node>,
    /// The node that never fails.
    spared: usize,
    subscription: Subscription,
    clients: Arc<Clients>,
    partitions: u32,
}

impl Campaign {
    async fn run(&mut self, killed: usize, frozen: usize) {
        self.await_progress().await;
        self.take_out(killed, Node::kill).await;
        self.nodes[killed].restart().await;
        *self.clients.unhealthy.lock() = None;
        self.await_service(killed).await;

        // It wakes up with stale streams and a stale count, while the restarted node hears of the change.
        self.take_out(frozen, Node::pause).await;
        self.partitions = 16;
        repartition(&self.nodes[self.spared], self.partitions)
            .await
            .unwrap()
            .expect(204);
        self.clients.history.lock().growth = Some(Growth {
            count: self.partitions,
            returned_at: self.clients.now(),
        });
        self.nodes[frozen].resume();
        *self.clients.unhealthy.lock() = None;
        self.await_service(frozen).await;

        let leaves = [&self.clients.polite_leaves, &self.clients.abrupt_leaves];
        let before = leaves.map(|count| count.load(Relaxed));
        eventually("consumers to leave in both ways", async || {
            leaves
                .iter()
                .zip(before)
                .all(|(count, before)| count.load(Relaxed) > before)
        })
        .await;
        self.await_progress().await;
    }

    /// Hits a node that holds a partition, and waits until the others have taken over.
    async fn take_out(&mut self, node: usize, fault: fn(&mut Node)) {
        let stream = self.await_resident(node).await;
        fault(&mut self.nodes[node]);
        *self.clients.unhealthy.lock() = Some(node);
        eventually("the failed node to lose its partitions", async || {
            !has_owner(&self.subscription, &stream).await
        })
        .await;
        self.await_progress().await;
    }

    /// Waits until the node's own consumer owns a partition, and returns its stream.
    async fn await_resident(&self, node: usize) -> String {
        let mut stream = String::new();
        eventually("a stream of the node to own a partition", async || {
            stream = self.clients.residents.lock()[node].clone();
            !stream.is_empty() && has_owner(&self.subscription, &stream).await
        })
        .await;
        stream
    }

    async fn await_service(&self, node: usize) {
        let since = self.clients.now();
        eventually("the node to publish again", async || {
            let history = self.clients.history.lock();
            history.publications.iter().any(|sent| {
                sent.event.publisher == node && sent.sent_at > since && sent.acknowledged
            })
        })
        .await;
        self.await_resident(node).await;
    }

    async fn await_progress(&self) {
        let since = self.clients.history.lock().commits.len();
        eventually("a commit in every partition", async || {
            let history = self.clients.history.lock();
            let moved = history.commits[since..]
                .iter()
                .filter(|commit| commit.was(Answer::Committed));
            moved
                .map(|commit| commit.partition)
                .collect::<HashSet<_>>()
                .len()
                == self.partitions as usize
        })
        .await;
    }

    async fn await_no_lag(&self) {
        let none = json!(vec![0; self.partitions as usize]);
        self.subscription
            .until_stats("unconsumed_events", none)
            .await;
    }
}

fn figures(history: &History) -> String {
    let acknowledged = history
        .publications
        .iter()
        .filter(|sent| sent.acknowledged)
        .count();
    let delivered = Vec::from_iter(history.receipts.iter().flat_map(|batch| &batch.events));
    let repeats = delivered.len() - delivered.iter().collect::<HashSet<_>>().len();
    let answered = |answer| {
        history
            .commits
            .iter()
            .filter(|commit| commit.was(answer))
            .count()
    };
    format!(
        "{acknowledged} events acknowledged, {repeats} redeliveries, {} streams, {} commits ({} outdated, {} refused)",
        history.streams.len(),
        history.commits.len(),
        answered(Answer::Outdated),
        answered(Answer::Refused),
    )
}
