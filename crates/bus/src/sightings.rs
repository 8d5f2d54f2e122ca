//! Who was seen when. Notes are taken in memory and written in the background, so that no request waits for one.

use std::{collections::HashMap, hash::Hash, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Further ones go unnoted until some have been quiet for a while.
const MAX_KEYS: usize = 100_000;

pub struct Sightings<Key> {
    /// The least time between two writes for one key.
    pause: Duration,
    all: Mutex<HashMap<Key, Sighting>>,
}

#[derive(Default)]
struct Sighting {
    unwritten: Option<Instant>,
    written_at: Option<Instant>,
}

impl<Key: Clone + Eq + Hash> Sightings<Key> {
    pub fn new(pause: Duration) -> Self {
        let all = Mutex::default();
        Self { pause, all }
    }

    pub fn note(&self, key: Key) {
        let now = Instant::now();
        let mut all = self.all.lock();
        if all.len() < MAX_KEYS || all.contains_key(&key) {
            all.entry(key).or_default().unwritten = Some(now);
        }
    }

    /// Those to be written now, each with how long ago it was seen.
    pub fn take_due(&self) -> Vec<(Key, Duration)> {
        let (now, mut due) = (Instant::now(), Vec::new());
        self.all.lock().retain(|key, it| {
            if it.written_at.is_some_and(|at| now < at + self.pause) {
                return true;
            }
            let Some(seen_at) = it.unwritten.take() else {
                return false;
            };
            due.push((key.clone(), now.saturating_duration_since(seen_at)));
            it.written_at = Some(now);
            true
        });
        due
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_first_sighting_is_due_at_once_and_the_last_after_the_pause() {
        let seconds = Duration::from_secs;
        let sightings = Sightings::new(seconds(60));
        sightings.note("a");
        assert_eq!(sightings.take_due(), [("a", seconds(0))]);
        advance(seconds(10)).await;
        sightings.note("a");
        assert_eq!(sightings.take_due(), []);
        advance(seconds(50)).await;
        assert_eq!(sightings.take_due(), [("a", seconds(50))]);
        advance(seconds(60)).await;
        assert_eq!(sightings.take_due(), []);
        assert!(sightings.all.lock().is_empty());
    }
}
