//! When a webhook may make its next requests: by its own cap, and by the endpoint's `Retry-After`. No I/O.

use std::time::Duration;

use tokio::time::Instant;

/// Unused allowance is kept for this long, since a timer is coarser than a high rate.
const SLACK: Duration = Duration::from_millis(20);

pub struct Throttle {
    /// Zero if there is no cap.
    interval: Duration,
    next_at: Instant,
}

impl Throttle {
    pub fn new(per_second: Option<u32>, now: Instant) -> Self {
        let interval =
            per_second.map_or(Duration::ZERO, |rate| Duration::from_secs(1) / rate.max(1));
        Self {
            interval,
            next_at: now,
        }
    }

    pub fn next_at(&self) -> Instant {
        self.next_at
    }

    pub fn allowance(&self, now: Instant) -> usize {
        let Some(unused) = now.checked_duration_since(self.next_at) else {
            return 0;
        };
        let requests = unused
            .min(SLACK)
            .as_nanos()
            .checked_div(self.interval.as_nanos());
        requests.map_or(usize::MAX, |requests| requests as usize + 1)
    }

    pub fn spend(&mut self, requests: usize, now: Instant) {
        let earliest = now.checked_sub(SLACK).unwrap_or(now);
        self.next_at = self.next_at.max(earliest) + self.interval * requests as u32;
    }

    pub fn hold_until(&mut self, time: Instant) {
        self.next_at = self.next_at.max(time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_sender_gets_its_rate_and_no_more() {
        for (rate, tick_ms, expected) in [(1, 1, 10), (50, 7, 500), (5000, 10, 49_951)] {
            let start = Instant::now();
            let (mut throttle, mut sent) = (Throttle::new(Some(rate), start), 0);
            for ms in (0..10_000).step_by(tick_ms) {
                let now = start + Duration::from_millis(ms);
                let allowed = throttle.allowance(now);
                throttle.spend(allowed, now);
                sent += allowed;
            }
            assert_eq!(sent, expected, "at {rate} a second");
        }
    }

    #[test]
    fn a_hold_stops_even_a_webhook_without_a_cap() {
        let (now, later) = (Instant::now(), Instant::now() + Duration::from_secs(5));
        let mut throttle = Throttle::new(None, now);
        throttle.hold_until(later);
        assert_eq!(
            [throttle.allowance(now), throttle.allowance(later)],
            [0, usize::MAX]
        );
    }
}
