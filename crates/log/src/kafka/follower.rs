//! A tail consumer: a thread that feeds many tails, only ever forwards, woken by librdkafka.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use rdkafka::consumer::Consumer as _;

use super::{
    assignment::{Assignment, StopReason},
    client::{Client, Consumer, drain_reports},
};
use crate::{
    Chunk, LogError, Result,
    readers::{Tail, Tails, TopicPartition},
};

/// How much one partition gets before the next one is read.
const READ_BYTES: usize = 256 << 10;
const HOUSEKEEPING_INTERVAL: Duration = Duration::from_millis(250);

enum Command {
    Follow(Arc<Tail>, i64),
    Read(TopicPartition),
    Stop,
}

#[derive(Clone)]
pub struct Follower {
    client: Arc<Client<Consumer>>,
    tails: Arc<Tails>,
    /// Holds little more than one command for each tail.
    commands: mpsc::Sender<Command>,
}

impl Follower {
    pub fn start(client: Arc<Client<Consumer>>, tails: Arc<Tails>) -> Result<Self> {
        let (commands, inbox) = mpsc::channel();
        let follower = Self {
            client,
            tails,
            commands,
        };
        let worker = Worker {
            follower: follower.clone(),
            followed: HashMap::new(),
            at_end: HashSet::new(),
            lost: Vec::new(),
        };
        let thread = std::thread::Builder::new().name("kafka-tail".to_owned());
        (thread.spawn(move || worker.run(&inbox)))
            .map_err(|error| LogError::Unavailable(format!("cannot start a thread: {error}")))?;
        Ok(follower)
    }

    pub async fn follow(self, tail: Arc<Tail>, from: i64) {
        let TopicPartition { topic, partition } = &tail.place;
        match self.client.await_partition(topic, *partition).await {
            Ok(()) => _ = self.commands.send(Command::Follow(tail, from)),
            Err(_) => self.tails.restart(tail),
        }
    }

    pub fn stop(&self) {
        let _ = self.commands.send(Command::Stop);
    }
}

struct Worker {
    follower: Follower,
    followed: HashMap<TopicPartition, (Arc<Tail>, Assignment)>,
    /// Those that reached their end since the last housekeeping.
    at_end: HashSet<TopicPartition>,
    /// Restarted with the next housekeeping, so that a lasting error does not spin.
    lost: Vec<Arc<Tail>>,
}

impl Worker {
    fn run(mut self, inbox: &mpsc::Receiver<Command>) {
        let mut last_done = Instant::now();
        loop {
            match inbox.recv_timeout(HOUSEKEEPING_INTERVAL.saturating_sub(last_done.elapsed())) {
                Ok(Command::Follow(tail, from)) => self.follow(tail, from),
                Ok(Command::Read(place)) => self.read(place),
                Ok(Command::Stop) => return,
                Err(_) => {}
            }
            if last_done.elapsed() >= HOUSEKEEPING_INTERVAL {
                self.do_housekeeping();
                last_done = Instant::now();
            }
        }
    }

    fn follow(&mut self, tail: Arc<Tail>, from: i64) {
        if tail.is_ended() {
            return;
        }
        let place = tail.place.clone();
        self.followed.remove(&place);
        self.at_end.remove(&place);
        match Assignment::new(self.follower.client.native(), &place, from) {
            Ok(mut assignment) => {
                let commands = self.follower.commands.clone();
                let ready = place.clone();
                let wake = move || _ = commands.send(Command::Read(ready.clone()));
                assignment.queue.set_nonempty_callback(wake);
                self.followed.insert(place.clone(), (tail, assignment));
                // The callback comes only when an empty queue fills.
                self.read(place);
            }
            Err(error) => self.lose(tail, &error),
        }
    }

    fn read(&mut self, place: TopicPartition) {
        let Some((tail, assignment)) = self.followed.get_mut(&place) else {
            return;
        };
        let from = assignment.next;
        let (chunk, stop) = assignment.read(i64::MAX, READ_BYTES, Duration::ZERO);
        if chunk.next > from {
            tail.feed(from, chunk);
        }
        match stop {
            StopReason::Drained => return,
            StopReason::Failed(error) => {
                let tail = Arc::clone(tail);
                return self.lose(tail, &error);
            }
            StopReason::End => _ = self.at_end.insert(place.clone()),
            StopReason::Enough => {}
        }
        let _ = self.follower.commands.send(Command::Read(place));
    }

    fn lose(&mut self, tail: Arc<Tail>, error: &dyn std::error::Error) {
        let TopicPartition { topic, partition } = &tail.place;
        tracing::warn!(topic = &**topic, partition, %error, "lost a partition's tail");
        self.follower.client.forget(topic);
        self.followed.remove(&tail.place);
        self.lost.push(tail);
    }

    fn do_housekeeping(&mut self) {
        let consumer = self.follower.client.native();
        drain_reports(consumer);
        self.followed.retain(|_, (tail, _)| !tail.is_ended());
        for tail in self.lost.drain(..) {
            self.follower.tails.restart(tail);
        }
        // Positions come only for all partitions at once, which is too costly for every fetch.
        if !self.at_end.is_empty()
            && let Ok(positions) = consumer.position()
        {
            for place in self.at_end.drain() {
                let Some((tail, assignment)) = self.followed.get_mut(&place) else {
                    continue;
                };
                let from = assignment.next;
                assignment.pass_markers(&positions);
                if assignment.next > from {
                    tail.feed(from, Chunk::gap_until(assignment.next));
                }
            }
        }
    }
}
