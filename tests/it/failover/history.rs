//! What clients sent, were told, received and committed. Times count from the start of the run.

use std::time::Duration;

/// Each publisher numbers its events, and waits for the answer to a batch before it sends the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub struct EventId {
    pub publisher: usize,
    pub n: u64,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub publications: Vec<Publication>,
    /// In the order of their opening. Other records name a stream by its index here.
    pub streams: Vec<Opening>,
    /// In the order of their arrival.
    pub receipts: Vec<Receipt>,
    /// In the order of their sending.
    pub commits: Vec<Commit>,
    pub growth: Option<Growth>,
}

#[derive(Clone, Debug)]
pub struct Publication {
    pub event: EventId,
    pub key: char,
    pub sent_at: Duration,
    pub acknowledged: bool,
}

#[derive(Clone, Debug)]
pub struct Opening {
    pub id: String,
    pub requested_at: Duration,
}

/// One batch.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub stream: usize,
    pub partition: u32,
    /// The topic has no gaps, so the events' offsets count up from here.
    pub first_offset: i64,
    pub events: Vec<EventId>,
    pub at: Duration,
}

#[derive(Clone, Debug)]
pub struct Commit {
    pub stream: usize,
    pub partition: u32,
    pub offset: i64,
    pub sent_at: Duration,
    /// `None` if no node said what became of it.
    pub answer: Option<(Answer, Duration)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Committed,
    Outdated,
    Refused,
}

/// A repartitioning that succeeded.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub count: u32,
    pub returned_at: Duration,
}

impl Receipt {
    pub fn last_offset(&self) -> i64 {
        self.first_offset + self.events.len() as i64 - 1
    }
}

impl Commit {
    /// When the client learnt that the stream was taken for the partition's owner.
    pub fn accepted_at(&self) -> Option<Duration> {
        self.answer
            .filter(|(answer, _)| *answer != Answer::Refused)
            .map(|(_, at)| at)
    }

    pub fn was(&self, expected: Answer) -> bool {
        self.answer.is_some_and(|(answer, _)| answer == expected)
    }
}
