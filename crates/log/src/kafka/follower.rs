//! A tail consumer: a thread that feeds many tails, only ever forwards, woken by librdkafka.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use rdkafka::consumer::Consumer as _;

use super::{
    assignment::{Assignment, Stop},
    client::{Client, Consumer, drain_reports},
};
use crate::{
    Chunk, LogError,
    readers::{Place, Tail, Tails},
};

/// How much one partition gets before the next has its turn.
const TURN_BYTES: usize = 256 << 10;
const CHORE_INTERVAL: Duration = Duration::from_millis(250);

enum Command {
    Follow(Arc<Tail>, i64),
    Read(Place),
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
    pub fn start(client: Arc<Client<Consumer>>, tails: Arc<Tails>) -> Result<Self, LogError> {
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
        let Place { topic, partition } = &tail.place;
        match self.client.learn(topic, *partition).await {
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
    followed: HashMap<Place, (Arc<Tail>, Assignment)>,
    /// Those that reached their end since the last chores.
    at_end: HashSet<Place>,
    /// Restarted with the next chores, so that a lasting error does not spin.
    lost: Vec<Arc<Tail>>,
}

impl Worker {
    fn run(mut self, inbox: &mpsc::Receiver<Command>) {
        let mut last_chores = Instant::now();
        loop {
            match inbox.recv_timeout(CHORE_INTERVAL.saturating_sub(last_chores.elapsed())) {
                Ok(Command::Follow(tail, from)) => self.follow(tail, from),
                Ok(Command::Read(place)) => self.read(place),
                Ok(Command::Stop) => return,
                Err(_) => {}
            }
            if last_chores.elapsed() >= CHORE_INTERVAL {
                self.do_chores();
                last_chores = Instant::now();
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
                let (commands, ready) = (self.follower.commands.clone(), place.clone());
                let wake = move || _ = commands.send(Command::Read(ready.clone()));
                assignment.queue.set_nonempty_callback(wake);
                self.followed.insert(place.clone(), (tail, assignment));
                // The callback comes only when an empty queue fills.
                self.read(place);
            }
            Err(error) => self.lose(tail, &error),
        }
    }

    fn read(&mut self, place: Place) {
        let Some((tail, assignment)) = self.followed.get_mut(&place) else {
            return;
        };
        let from = assignment.next;
        let (chunk, stop) = assignment.read(i64::MAX, TURN_BYTES, Duration::ZERO);
        if chunk.next > from {
            tail.feed(from, chunk);
        }
        match stop {
            Stop::Drained => return,
            Stop::Failed(error) => {
                let tail = Arc::clone(tail);
                return self.lose(tail, &error);
            }
            Stop::End => _ = self.at_end.insert(place.clone()),
            Stop::Enough => {}
        }
        let _ = self.follower.commands.send(Command::Read(place));
    }

    fn lose(&mut self, tail: Arc<Tail>, error: &dyn std::error::Error) {
        let Place { topic, partition } = &tail.place;
        tracing::warn!(topic = &**topic, partition, %error, "lost a partition's tail");
        self.follower.client.forget(topic);
        self.followed.remove(&tail.place);
        self.lost.push(tail);
    }

    fn do_chores(&mut self) {
        let consumer = self.follower.client.native();
        drain_reports(consumer);
        self.followed.retain(|_, (tail, _)| !tail.is_ended());
        for tail in self.lost.drain(..) {
            self.follower.tails.restart(tail);
        }
        // Positions come only for all partitions at once, which is too dear for every fetch.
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
                    let (records, next) = (Vec::new(), assignment.next);
                    tail.feed(from, Chunk { records, next });
                }
            }
        }
    }
}
