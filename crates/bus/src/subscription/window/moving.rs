//! The steps of a turn in which events come into the window, leave it to wait, or are copied.

use rioni_model::subscription::{
    delivery::Ordering,
    event_copy::BATCH_BYTES,
    window::{Arrival, Entry, Home, Lane, Wait},
};
use rioni_payload::PayloadFormat;

use super::turn::{Result, Turn};

/// Of the answers to which lanes have waiting events.
const MAX_KNOWN_LANES: usize = 20_000;
const BROUGHT_BACK_AT_ONCE: usize = 1000;

impl Turn<'_> {
    /// The next event of a key comes back once the window has none of that key.
    pub async fn wake_freed_keys(&mut self) -> Result<()> {
        let mut keys = std::mem::take(&mut self.freed_keys);
        let window = &mut self.known.window;
        if window.waiting.is_empty() {
            return Ok(());
        }
        keys.retain(|key| window.known_lanes.get(&Lane::Key(*key)) != Some(&false));
        if !keys.is_empty() && self.tx.wake(&window.lacking(keys)).await? {
            window.waiting.note_due(0);
            self.outcome.may_go_on = true;
        }
        Ok(())
    }

    /// For a webhook that has given up its order.
    pub async fn free_followers(&mut self) -> Result<()> {
        let window = &mut self.known.window;
        if window.waiting.are_held_in_vain(self.rules) {
            window.waiting.have_followers = self.tx.drop_keys(BROUGHT_BACK_AT_ONCE).await?;
            window.waiting.note_due(0);
            window.known_lanes.clear();
            self.outcome.may_go_on = true;
        }
        Ok(())
    }

    /// Waiting events whose time has come get the window's room before new ones.
    pub async fn bring_back_due(&mut self) -> Result<()> {
        let (window, now_ms) = (&self.known.window, self.rules.now_ms);
        let room = window.room(self.rules).0.min(BROUGHT_BACK_AT_ONCE);
        if room == 0
            || window
                .waiting
                .next_due_ms
                .is_none_or(|at_ms| at_ms > now_ms)
        {
            return Ok(());
        }
        // One more says when to look again.
        let next = self.tx.next_timed(room + 1).await?;
        let due = next
            .iter()
            .take(room)
            .take_while(|entry| entry.due_at_ms <= now_ms);
        let count = self.bring_back(due.cloned().collect()).await?;
        self.known.window.waiting.next_due_ms = next.get(count).map(|entry| entry.due_at_ms);
        self.outcome.may_go_on |= count == BROUGHT_BACK_AT_ONCE;
        if self.rules.delivery.ordering() != Ordering::Partition {
            return Ok(());
        }
        // A batch needs those that follow, up to the partition's share of the window.
        let partitions = self
            .inbox
            .lock()
            .feed
            .as_ref()
            .map_or(1, |feed| feed.arrivals.len().max(1));
        let share = self.rules.delivery.bounds().max_open_events as usize / partitions;
        for key in Vec::from_iter(next[..count].iter().filter_map(|entry| entry.ordering_key)) {
            let room = self
                .known
                .window
                .room(self.rules)
                .0
                .min(share.saturating_sub(1));
            let following = self.tx.next_of_key(key, room).await?.into_iter();
            self.bring_back(
                following
                    .take_while(|entry| entry.due_at_ms <= now_ms)
                    .collect(),
            )
            .await?;
        }
        Ok(())
    }

    /// The first of the waiting events, as many as the window has bytes for. Returns how many.
    pub async fn bring_back(&mut self, entries: Vec<Entry>) -> Result<usize> {
        let mut numbers = Vec::new();
        for entry in entries {
            if entry.stored_bytes > self.known.window.room(self.rules).1 {
                break;
            }
            numbers.push(entry.number);
            self.known.window.bring_back(entry);
        }
        self.tx.end_waits(&numbers).await?;
        self.outcome.has_freed |= !numbers.is_empty();
        Ok(numbers.len())
    }

    /// Opens what the feed has and the window has room for. Then all that should wait leaves.
    pub async fn open_arrivals(&mut self) -> Result<()> {
        let first_new = self.known.window.opened;
        let mut refused = Vec::new();
        for Arrival { mut entry, refusal } in self.take_arrivals().await? {
            let window = &mut self.known.window;
            entry.number = window.opened;
            window.opened += 1;
            refused.extend(refusal.map(|reason| (entry.number, reason)));
            window.insert(entry);
        }
        if self.tx.head.has_old_nodes {
            let new = Vec::from_iter(
                self.known
                    .window
                    .entries()
                    .filter(|entry| entry.number >= first_new),
            );
            self.tx
                .add_legacy_rows(&new, |value| !PayloadFormat::of_stored(value).is_json())
                .await?;
        }
        self.park_or_put_off(&refused).await?;
        let leaving = self.known.window.should_leave(self.rules, first_new);
        self.send_out(&leaving, first_new).await
    }

    /// Lets as many of the events wait outside the window as one turn can.
    pub async fn send_out(&mut self, wanted: &[(i64, Wait)], first_new: i64) -> Result<()> {
        let (leaving, missing) = self.known.window.take_out(wanted, self.rules, first_new);
        self.outcome.missing.extend(missing);
        if !leaving.is_empty() {
            self.tx
                .keep(&Vec::from_iter(
                    leaving.iter().map(|(entry, wait)| (entry, Some(*wait))),
                ))
                .await?;
            (self.outcome.has_made_room, self.outcome.may_go_on) = (true, true);
        }
        Ok(())
    }

    /// Returns whether it has made any, and whether more are due.
    pub async fn make_copies(&mut self, of_all: bool) -> Result<(bool, bool)> {
        let now_ms = self.rules.now_ms;
        let is_due = |entry: &&Entry| matches!(entry.home, Home::Log { copy_at_ms } if of_all || copy_at_ms <= now_ms);
        // From the newest, since those that have just been opened must not be left for later.
        let due = Vec::from_iter(self.known.window.entries().rev().filter(is_due).cloned());
        let (mut copied, mut bytes) = (Vec::new(), 0);
        for entry in &due {
            let goes_now = bytes < 2 * BATCH_BYTES && self.require_values([entry.number]);
            if goes_now {
                bytes += entry.stored_bytes;
                copied.push((entry, None));
            }
            if let Some(entry) = self.known.window.change(entry.number) {
                entry.home = if goes_now {
                    Home::Copy
                } else {
                    Home::Log { copy_at_ms: 0 }
                };
            }
        }
        self.tx.keep(&copied).await?;
        Ok((!copied.is_empty(), copied.len() < due.len()))
    }

    /// Takes the events out of the feed, and moves the positions past them.
    async fn take_arrivals(&mut self) -> Result<Vec<Arrival>> {
        let (window, rules) = (&mut self.known.window, self.rules);
        if window.known_lanes.len() > MAX_KNOWN_LANES {
            window.known_lanes.clear();
        }
        let (stream, broken, mut runs) = loop {
            let unknown = {
                let mut inbox = self.inbox.lock();
                let Some(feed) = inbox
                    .feed
                    .as_mut()
                    .filter(|feed| !feed.broken.is_cancelled())
                else {
                    return Ok(Vec::new());
                };
                let unknown = window.unknown_lanes(&feed.arrivals);
                if unknown.is_empty() {
                    let counts = window.admissible(&feed.arrivals, rules);
                    let runs = feed.take(counts, rules.now_ms, self.tx.head.has_old_nodes);
                    break (feed.stream, feed.broken.clone(), runs);
                }
                unknown
            };
            let waiting = self.tx.waiting_lanes(&unknown).await?;
            let answers = unknown
                .into_iter()
                .map(|lane| (waiting.contains(&lane), lane));
            window
                .known_lanes
                .extend(answers.map(|(waits, lane)| (lane, waits)));
        };
        if runs.is_empty() {
            return Ok(Vec::new());
        }
        self.feed_guard = Some(broken.clone().drop_guard());
        let last = |run: &Vec<Arrival>| {
            run.last()
                .map(|it| (it.entry.key.clone(), it.entry.position))
        };
        let mut cursors = Vec::from_iter(runs.iter().filter_map(last));
        let owned = self.tx.advance(stream, &cursors).await?;
        if owned.len() < cursors.len() {
            broken.cancel();
            cursors.retain(|(key, _)| owned.contains(key));
            runs.retain(|run| owned.contains(&run[0].entry.key));
        }
        for run in &runs {
            let bytes = run.iter().map(|arrival| arrival.entry.size_bytes).sum();
            self.outcome
                .opened
                .push((run[0].entry.key.event_type.clone(), run.len(), bytes));
        }
        self.outcome.advanced = Some((stream, cursors));
        self.outcome.has_freed = true;
        Ok(runs.into_iter().flatten().collect())
    }
}
