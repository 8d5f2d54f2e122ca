//! Congestion control that goes by how fast packets arrive, and so tells random loss from a full link.
//! It is the model of BBR: the window is twice the best recent rate times the shortest round trip.
//!
//! quinn's CUBIC collapses under loss. Its experimental BBR overrates a link, and sent three times
//! what one of 5 Mbit/s could carry.

use std::{
    any::Any,
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use quinn::congestion::{Controller, ControllerFactory};
use quinn_proto::RttEstimator;

const INITIAL_WINDOW_BYTES: u64 = 32 << 10;
const LEAST_WINDOW_BYTES: u64 = 8 << 10;
const REMEMBERED_ROUNDS: usize = 10;
/// It lets the rate double in each round, and fills a queue of the usual length.
const GAIN: f64 = 2.0;
/// More loss than this is taken for a queue that overflows.
const MOST_RANDOM_LOSS: f64 = 0.2;
const GAIN_WHEN_FULL: f64 = 1.2;
/// Shorter round trips are mostly the time that a process waits for a core.
const LEAST_ROUND_TRIP: Duration = Duration::from_millis(10);
/// The shortest round trip is forgotten after one or two of these, in case the route has changed.
const ROUND_TRIP_PERIOD: Duration = Duration::from_secs(15);

pub struct Factory;

#[derive(Clone)]
struct DeliveryRate {
    rounds: VecDeque<Round>,
    current: Round,
    /// The current round ends with the acknowledgement of a packet that was sent after this.
    round_began: Instant,
    is_app_limited: bool,
    /// Of the last period, and of this one.
    shortest: [Duration; 2],
    period_began: Instant,
}

#[derive(Clone, Copy, Default)]
struct Round {
    acknowledged_bytes: u64,
    lost_bytes: u64,
    bytes_per_second: f64,
}

impl ControllerFactory for Factory {
    fn build(self: Arc<Self>, now: Instant, _: u16) -> Box<dyn Controller> {
        Box::new(DeliveryRate::new(now))
    }
}

impl DeliveryRate {
    fn new(now: Instant) -> Self {
        Self {
            rounds: VecDeque::new(),
            current: Round::default(),
            round_began: now,
            is_app_limited: false,
            shortest: [Duration::MAX; 2],
            period_began: now,
        }
    }

    fn round_trip(&self) -> Duration {
        self.shortest[0].min(self.shortest[1]).max(LEAST_ROUND_TRIP)
    }

    fn best_rate(&self) -> f64 {
        let rates = self.rounds.iter().map(|round| round.bytes_per_second);
        rates.fold(0.0, f64::max)
    }

    fn acknowledge(&mut self, now: Instant, sent: Instant, bytes: u64, is_app_limited: bool) {
        if now - self.period_began > ROUND_TRIP_PERIOD {
            (self.shortest, self.period_began) = ([self.shortest[1], Duration::MAX], now);
        }
        self.shortest[1] = self.shortest[1].min(now - sent);
        if sent > self.round_began {
            let round = std::mem::take(&mut self.current);
            // A sender that had too little to send has not measured the link.
            if !self.is_app_limited
                || round.bytes_per_second > self.best_rate()
                || overflows(&[round])
            {
                self.rounds.truncate(REMEMBERED_ROUNDS - 1);
                self.rounds.push_front(round);
            }
            (self.round_began, self.is_app_limited) = (now, false);
        }
        self.is_app_limited |= is_app_limited;
        self.current.acknowledged_bytes += bytes;
        let time = (now - self.round_began).max(self.round_trip());
        self.current.bytes_per_second = self.current.acknowledged_bytes as f64 / time.as_secs_f64();
    }
}

/// A few lost packets prove nothing.
fn overflows<'a>(rounds: impl IntoIterator<Item = &'a Round>) -> bool {
    let (acknowledged, lost) = (rounds.into_iter()).fold((0, 0), |sum, round| {
        (sum.0 + round.acknowledged_bytes, sum.1 + round.lost_bytes)
    });
    lost > LEAST_WINDOW_BYTES && lost as f64 > MOST_RANDOM_LOSS * (acknowledged + lost) as f64
}

impl Controller for DeliveryRate {
    fn on_ack(
        &mut self,
        now: Instant,
        sent: Instant,
        bytes: u64,
        is_app_limited: bool,
        _: &RttEstimator,
    ) {
        self.acknowledge(now, sent, bytes, is_app_limited);
    }

    fn on_congestion_event(
        &mut self,
        _: Instant,
        _: Instant,
        is_persistent: bool,
        lost_bytes: u64,
    ) {
        self.current.lost_bytes += lost_bytes;
        if is_persistent {
            self.rounds.clear();
            self.current = Round::default();
        }
    }

    fn window(&self) -> u64 {
        let (gain, least) = match overflows(&self.rounds) {
            true => (GAIN_WHEN_FULL, LEAST_WINDOW_BYTES),
            false => (GAIN, INITIAL_WINDOW_BYTES),
        };
        let rate = self.best_rate().max(self.current.bytes_per_second);
        ((gain * rate * self.round_trip().as_secs_f64()) as u64).max(least)
    }

    fn on_mtu_update(&mut self, _: u16) {}

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        INITIAL_WINDOW_BYTES
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PACKET_BYTES: u64 = 1000;
    const ROUND_TRIP_MS: u64 = 100;
    const SECONDS: u64 = 20;

    /// In steps of a millisecond. Returns the share of the link that was used, and of the packets that its queue dropped.
    fn simulate(per_ms: usize, queue_ms: usize, loss: f64) -> (f64, f64) {
        let (began, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
        let at = |ms| began + Duration::from_millis(ms);
        let mut sender = DeliveryRate::new(began);
        let (mut queue, mut news) = (VecDeque::new(), VecDeque::<(u64, u64, bool)>::new());
        let (mut sent, mut delivered, mut dropped) = (0, 0, 0);
        for now in 0..SECONDS * 1000 {
            while let Some((_, sent_at, has_arrived)) = news.pop_front_if(|it| it.0 <= now) {
                match has_arrived {
                    true => sender.acknowledge(at(now), at(sent_at), PACKET_BYTES, false),
                    false => sender.on_congestion_event(at(now), at(sent_at), false, PACKET_BYTES),
                }
            }
            // Paced, as quinn does.
            let window = sender.window() / PACKET_BYTES;
            let room = window.saturating_sub((queue.len() + news.len()) as u64);
            for _ in 0..room.min((window * 5 / 4).div_ceil(ROUND_TRIP_MS)) {
                sent += 1;
                if queue.len() < per_ms * queue_ms {
                    queue.push_back(now);
                } else {
                    dropped += 1;
                    news.push_back((now + ROUND_TRIP_MS, now, false));
                }
            }
            for sent_at in queue.drain(..per_ms.min(queue.len())) {
                delivered += 1;
                news.push_back((now + ROUND_TRIP_MS, sent_at, random.f64() >= loss));
            }
        }
        (
            delivered as f64 / (per_ms as u64 * SECONDS * 1000) as f64,
            f64::from(dropped) / f64::from(sent),
        )
    }

    #[test]
    fn it_fills_a_link_that_loses_packets_and_floods_none() {
        for per_ms in [1, 10] {
            for (queue_ms, most_dropped) in [(100, 0.03), (10, 0.3)] {
                for loss in [0.0, 0.05, 0.1] {
                    let (used, dropped) = simulate(per_ms, queue_ms, loss);
                    let case = format!("{per_ms} {queue_ms} {loss}: {used} {dropped}");
                    assert!(used > 0.9 && dropped < most_dropped, "{case}");
                }
            }
        }
    }

    #[test]
    fn a_longer_route_is_learnt() {
        let mut sender = DeliveryRate::new(Instant::now());
        let mut now = sender.round_began;
        for milliseconds in [50].into_iter().chain([400; 80]) {
            let sent = now;
            now += Duration::from_millis(milliseconds);
            sender.acknowledge(now, sent, PACKET_BYTES, false);
        }
        assert_eq!(sender.round_trip(), Duration::from_millis(400));
    }
}
