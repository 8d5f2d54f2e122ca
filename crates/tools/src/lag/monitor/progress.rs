//! How far in time each partition has come.

use super::{Observation, Settings, Side};

pub struct Progress {
    settings: Settings,
    partitions: Vec<Partition>,
    /// By side.
    newest: [Newest; 2],
}

struct Partition {
    side: Side,
    reached: i64,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    /// It has moved since it was last caught up.
    Moving,
    Still,
    /// It was caught up at this time of the wall clock, and had not moved.
    Idle(i64),
    /// It was caught up at this time, after the range.
    Ended(i64),
}

#[derive(Clone, Copy, Default)]
struct Newest {
    time: i64,
    /// From its time until it was appended.
    delay: i64,
}

impl Progress {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            partitions: Vec::new(),
            newest: Default::default(),
        }
    }

    pub fn add(&mut self, side: Side) {
        self.partitions.push(Partition {
            side,
            reached: 0,
            state: State::Still,
        });
    }

    pub fn saw(&mut self, partition: usize, observation: &Observation, now: i64) -> Side {
        let partition = &mut self.partitions[partition];
        // One event from the far future must not make all that follow it look out of order.
        let time = observation.time.min(observation.appended_at);
        if time > partition.reached && time <= now + self.settings.disorder {
            (partition.reached, partition.state) = (time, State::Moving);
            let newest = &mut self.newest[partition.side as usize];
            if time > newest.time {
                let delay = observation.appended_at.min(now) - time;
                *newest = Newest {
                    time,
                    delay: delay.max(0),
                };
            }
        }
        partition.side
    }

    pub fn caught_up(&mut self, partition: usize, at: i64) {
        let state = &mut self.partitions[partition].state;
        *state = match *state {
            _ if self.settings.until.is_some_and(|until| at >= until) => State::Ended(at),
            State::Moving => State::Still,
            _ => State::Idle(at),
        };
    }

    pub fn lowest(&self) -> i64 {
        let times = self.partitions.iter().map(|it| self.time_of(it));
        times.min().unwrap_or(0)
    }

    pub fn furthest_behind(&self) -> Option<usize> {
        (self.partitions.iter().enumerate())
            .filter(|(_, it)| !matches!(it.state, State::Ended(_)))
            .min_by_key(|(_, it)| self.time_of(it))
            .map(|(index, _)| index)
    }

    fn time_of(&self, partition: &Partition) -> i64 {
        let delay = self.newest[partition.side as usize].delay;
        match partition.state {
            State::Moving | State::Still => partition.reached,
            State::Idle(at) => partition.reached.max(at - delay),
            State::Ended(at) => at,
        }
    }
}
