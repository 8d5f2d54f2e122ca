//! Publishers and consumers that carry on through faults, and write down all that they see.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use reqwest::{Client, Response};
use tokio::time::{Interval, MissedTickBehavior, interval, timeout};

use super::EVENT_TYPE;
use super::history::{Answer, Commit, EventId, History, Opening, Publication, Receipt};
use crate::support::*;

const EVENTS_PER_PUBLISH: u64 = 5;
const PUBLISH_INTERVAL: Duration = Duration::from_millis(25);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// After this, a commit is tried on another node.
const COMMIT_PATIENCE: Duration = Duration::from_secs(1);
const STREAM_QUERY: &str =
    "batch_limit=10&max_uncommitted_events=60&batch_flush_timeout=1&commit_timeout=3";

/// How a consumer's visit to a node ends, if nothing ends it sooner.
#[derive(Clone, Copy)]
enum Leaving {
    Never,
    /// Commits so many events, and reads to the stream's end.
    Politely(u32),
    /// Drops the connection without committing the batch that brings it to so many events.
    Abruptly(usize),
}

pub struct Clients {
    pub history: Mutex<History>,
    pub publishing: AtomicBool,
    pub polite_leaves: AtomicUsize,
    pub abrupt_leaves: AtomicUsize,
    /// The latest stream of the consumer that stays with each node.
    pub residents: Mutex<Vec<String>>,
    /// The node that a load balancer would have taken out by now.
    pub unhealthy: Mutex<Option<usize>>,
    nodes: Vec<Api>,
    subscription: String,
    http: Client,
    started: Instant,
}

impl Clients {
    pub fn new(nodes: Vec<Api>, subscription: String) -> Arc<Self> {
        Arc::new(Self {
            history: Mutex::default(),
            publishing: true.into(),
            polite_leaves: 0.into(),
            abrupt_leaves: 0.into(),
            residents: vec![String::new(); nodes.len()].into(),
            unhealthy: Mutex::default(),
            nodes,
            subscription,
            http: Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()
                .unwrap(),
            started: Instant::now(),
        })
    }

    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Publishes through one node, and never repeats an event.
    pub async fn publish(self: Arc<Self>, publisher: usize, mut random: Rng) {
        let (orders, mut pace, mut next) = (
            self.nodes[publisher].event_type(EVENT_TYPE),
            pace(PUBLISH_INTERVAL),
            0,
        );
        while self.publishing.load(Relaxed) {
            pace.tick().await;
            let batch = Vec::from_iter(
                (next..next + EVENTS_PER_PUBLISH).map(|n| (n, random.char('a'..='p'))),
            );
            next += EVENTS_PER_PUBLISH;
            let events = batch
                .iter()
                .map(|(n, key)| json!({"publisher": publisher, "n": n, "key": key}));
            let sent_at = self.now();
            let acknowledged = match orders.try_publish(events).try_send().await {
                Ok(reply) if !matches!(reply.status, 207 | 503) => {
                    reply.expect(200);
                    true
                }
                _ => false,
            };
            let record = |(n, key)| Publication {
                event: EventId { publisher, n },
                key,
                sent_at,
                acknowledged,
            };
            self.history
                .lock()
                .publications
                .extend(batch.into_iter().map(record));
        }
    }

    /// Streams from one node for good, so that a fault there always hits a stream.
    pub async fn reside(self: Arc<Self>, node: usize, mut random: Rng) {
        let mut pace = pace(RETRY_INTERVAL);
        loop {
            pace.tick().await;
            self.visit(node, Leaving::Never, &mut random).await;
        }
    }

    /// Joins and leaves, again and again.
    pub async fn roam(self: Arc<Self>, mut random: Rng) {
        let mut pace = pace(RETRY_INTERVAL);
        loop {
            pace.tick().await;
            // An abrupt leave holds up its partitions for the commit timeout, so most are polite.
            let leaving =
                match self.polite_leaves.load(Relaxed) > 3 * self.abrupt_leaves.load(Relaxed) {
                    true => Leaving::Abruptly(random.usize(10..80)),
                    false => Leaving::Politely(random.u32(10..80)),
                };
            self.visit(self.healthy_node(None, &mut random), leaving, &mut random)
                .await;
        }
    }

    async fn visit(&self, node: usize, leaving: Leaving, random: &mut Rng) -> Option<()> {
        let (stream, mut response) = self.open(node, leaving).await?;
        let (mut buffer, mut received) = (Vec::new(), 0);
        while let Some(bytes) = response.chunk().await.ok()? {
            buffer.extend_from_slice(&bytes);
            // Whatever has arrived is noted first, so that a commit does not delay its record.
            for batch in self.receive(stream, &mut buffer) {
                received += batch.events.len();
                if matches!(leaving, Leaving::Abruptly(most) if received >= most) {
                    self.abrupt_leaves.fetch_add(1, Relaxed);
                    return None;
                }
                // A refusal does not end the visit: a stream that has lost its partitions may try on.
                while self
                    .commit(self.healthy_node(Some(node), random), &batch)
                    .await
                    .is_none()
                {}
            }
        }
        if matches!(leaving, Leaving::Politely(limit) if received == limit as usize) {
            self.polite_leaves.fetch_add(1, Relaxed);
        }
        Some(())
    }

    async fn open(&self, node: usize, leaving: Leaving) -> Option<(usize, Response)> {
        let limit = if let Leaving::Politely(limit) = leaving {
            limit
        } else {
            0
        };
        let path = format!(
            "/subscriptions/{}/events?{STREAM_QUERY}&stream_limit={limit}",
            self.subscription
        );
        let requested_at = self.now();
        let response = self
            .http
            .get(format!("http://{}{path}", self.nodes[node].address()))
            .send()
            .await
            .ok()?;
        match response.status().as_u16() {
            200 => {}
            409 | 503 => return None,
            status => panic!("a stream got {status}: {:?}", response.text().await),
        }
        let id = response.headers()["x-nakadi-streamid"]
            .to_str()
            .unwrap()
            .to_owned();
        if matches!(leaving, Leaving::Never) {
            self.residents.lock()[node] = id.clone();
        }
        let streams = &mut self.history.lock().streams;
        streams.push(Opening { id, requested_at });
        Some((streams.len() - 1, response))
    }

    /// Takes the whole lines out of the buffer.
    fn receive(&self, stream: usize, buffer: &mut Vec<u8>) -> Vec<Receipt> {
        let whole = memchr::memrchr(b'\n', buffer).map_or(0, |end| end + 1);
        let lines = String::from_utf8(buffer.drain(..whole).collect()).unwrap();
        let receipt = |batch: Batch| Receipt {
            stream,
            partition: batch.partition,
            first_offset: batch.offset + 1 - batch.texts.len() as i64,
            events: batch
                .texts
                .iter()
                .map(|text| serde_json::from_str(text).unwrap())
                .collect(),
            at: self.now(),
        };
        let receipts: Vec<_> = lines
            .lines()
            .map(Batch::parse)
            .filter(|batch| !batch.texts.is_empty())
            .map(receipt)
            .collect();
        self.history.lock().receipts.extend(receipts.clone());
        receipts
    }

    async fn commit(&self, node: usize, batch: &Receipt) -> Option<Answer> {
        let (stream, partition, offset) = (batch.stream, batch.partition, batch.last_offset());
        let (index, id) = {
            let mut history = self.history.lock();
            history.commits.push(Commit {
                stream,
                partition,
                offset,
                sent_at: self.now(),
                answer: None,
            });
            (
                history.commits.len() - 1,
                history.streams[stream].id.clone(),
            )
        };
        let call = self.nodes[node]
            .subscription(&self.subscription)
            .try_commit(&id, &[commit_cursor(EVENT_TYPE, partition, offset)]);
        let reply = timeout(COMMIT_PATIENCE, call.try_send()).await.ok()?.ok()?;
        let answer = match reply.status {
            204 => Answer::Committed,
            200 => Answer::Outdated,
            503 => return None,
            _ => {
                // The cursor is one that was sent, so only the stream can be at fault.
                reply.refused(422, &id);
                Answer::Refused
            }
        };
        self.history.lock().commits[index].answer = Some((answer, self.now()));
        Some(answer)
    }

    fn healthy_node(&self, except: Option<usize>, random: &mut Rng) -> usize {
        let excluded = [except, *self.unhealthy.lock()];
        let nodes =
            Vec::from_iter((0..self.nodes.len()).filter(|node| !excluded.contains(&Some(*node))));
        random.choice(nodes).unwrap()
    }
}

fn pace(period: Duration) -> Interval {
    let mut pace = interval(period);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    pace
}
