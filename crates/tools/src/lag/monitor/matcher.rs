//! Pairs the i-th source event of each key with its i-th target event. Events come in time order.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::{Key, Settings, Side, windows::Windows};

/// An event or a pair that is held, with its share of the maps, but without its key.
const HELD_BYTES: usize = 448;

/// The last time for which something is held, and a number that tells it from others.
type Deadline = (i64, u64);

pub struct Matcher {
    settings: Settings,
    pub windows: Windows,
    keys: HashMap<Key, Held>,
    deadlines: BTreeMap<Deadline, Key>,
    issued: u64,
    key_bytes: usize,
}

#[derive(Default)]
struct Held {
    /// All of one side.
    waiting: VecDeque<(Deadline, Event)>,
    /// With the time of its source.
    last_pair: Option<(Deadline, i64)>,
}

#[derive(Clone, Copy)]
enum Event {
    Source {
        time: i64,
        counts: bool,
    },
    /// `repeats` is the source time of the pair that it would be a duplicate of.
    Target {
        time: i64,
        repeats: Option<i64>,
    },
}

enum Expired {
    Event(Event),
    Pair { source_time: i64 },
}

#[derive(Clone, Copy)]
enum Cause {
    Time,
    Memory,
    End,
}

impl Matcher {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            windows: Windows::new(settings),
            keys: HashMap::new(),
            deadlines: BTreeMap::new(),
            issued: 0,
            key_bytes: 0,
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.deadlines.len() * HELD_BYTES + self.key_bytes + self.windows.memory_bytes()
    }

    /// No event before this time will come, unless it is out of order.
    pub fn advance(&mut self, time: i64) {
        while let Some((&(deadline, _), _)) = self.deadlines.first_key_value()
            && deadline < time
        {
            self.windows.advance(deadline);
            self.expire_oldest(Cause::Time);
        }
        self.windows.advance(time);
    }

    pub fn take(&mut self, side: Side, key: Key, time: i64) {
        let mut held = self.keys.remove(&key).unwrap_or_default();
        let (event, wait) = match side {
            Side::Source => {
                let counts = self.windows.admit(time);
                (Event::Source { time, counts }, self.settings.lost_after)
            }
            Side::Target => {
                let repeats = held.last_pair.map(|(_, source_time)| source_time);
                (Event::Target { time, repeats }, self.settings.disorder)
            }
        };
        match (held.waiting.front().map(|&(_, first)| first), event) {
            (Some(Event::Source { time: from, counts }), Event::Target { time: to, .. })
            | (Some(Event::Target { time: to, .. }), Event::Source { time: from, counts }) => {
                let partner = held.waiting.pop_front().map(|(deadline, _)| deadline);
                if held.waiting.is_empty() {
                    held.waiting.shrink_to_fit();
                }
                let remembered = self.hold(&key, time + self.settings.lost_after);
                let earlier = held.last_pair.replace((remembered, from));
                for deadline in partner.into_iter().chain(earlier.map(|pair| pair.0)) {
                    self.deadlines.remove(&deadline);
                    self.key_bytes -= key.len();
                }
                if counts {
                    self.windows.pair(&key, from, to);
                    self.windows.settle(from);
                }
            }
            _ => (held.waiting).push_back((self.hold(&key, time + wait), event)),
        }
        self.keys.insert(key, held);
    }

    /// False if nothing is held.
    pub fn drop_oldest(&mut self) -> bool {
        self.expire_oldest(Cause::Memory)
    }

    pub fn finish(&mut self) {
        while self.expire_oldest(Cause::End) {}
        while self.windows.close_oldest() {}
    }

    fn hold(&mut self, key: &Key, until: i64) -> Deadline {
        self.issued += 1;
        self.key_bytes += key.len();
        self.deadlines.insert((until, self.issued), key.clone());
        (until, self.issued)
    }

    fn expire_oldest(&mut self, cause: Cause) -> bool {
        let Some(expired) = self.take_oldest() else {
            return false;
        };
        let windows = &mut self.windows;
        let (Expired::Event(Event::Source { time, .. } | Event::Target { time, .. })
        | Expired::Pair { source_time: time }) = expired;
        match (cause, &expired) {
            (Cause::Memory, _) => windows.count_always(time, |it| it.dropped += 1),
            (_, Expired::Pair { .. } | Expired::Event(Event::Source { counts: false, .. })) => {}
            (
                _,
                &Expired::Event(Event::Target {
                    repeats: Some(source_time),
                    ..
                }),
            ) => {
                windows.count(source_time, |it| it.duplicated += 1);
            }
            (Cause::End, _) => windows.count(time, |it| it.pending += 1),
            (_, Expired::Event(Event::Source { .. })) => windows.count(time, |it| it.lost += 1),
            (_, Expired::Event(_)) => windows.count(time, |it| it.unmatched += 1),
        }
        if let Expired::Event(Event::Source { counts: true, .. }) = expired {
            windows.settle(time);
        }
        true
    }

    fn take_oldest(&mut self) -> Option<Expired> {
        let (deadline, key) = self.deadlines.pop_first()?;
        self.key_bytes -= key.len();
        let held = self.keys.get_mut(&key)?;
        let expired = match held.last_pair.take_if(|pair| pair.0 == deadline) {
            Some((_, source_time)) => Expired::Pair { source_time },
            None => {
                let index = held.waiting.iter().position(|it| it.0 == deadline)?;
                let (_, mut event) = held.waiting.remove(index)?;
                // With skew, a duplicate can come before its pair is complete.
                if let Event::Target { repeats, .. } = &mut event {
                    *repeats = repeats.or(held.last_pair.map(|(_, source_time)| source_time));
                }
                Expired::Event(event)
            }
        };
        if held.waiting.is_empty() && held.last_pair.is_none() {
            self.keys.remove(&key);
        }
        Some(expired)
    }
}
