//! What is known of a batch that may not be wholly stored. The store keeps it as JSON.

use std::{collections::BTreeMap, fmt::Write};

use bytes::BytesMut;
use rioni_model::{
    record::{Header, NewRecord, Record},
    record_headers::ATTEMPT,
};
use rioni_runtime::clock;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Default, Serialize, Deserialize)]
pub struct Progress<C> {
    /// How many events the batch has.
    pub events: usize,
    /// The partitions of the events that are known to be stored, by their place in the batch.
    pub stored: BTreeMap<usize, u32>,
    /// The write whose outcome is not known.
    pub attempt: Option<Attempt>,
    #[serde(rename = "reach", skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<C>,
}

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub mark: Uuid,
    pub writer: String,
    pub topic: String,
    pub began_at_ms: i64,
    pub spans: Vec<Span>,
    /// Whether the writer is stopped, and so each span has its end.
    pub is_fenced: bool,
}

/// The offsets of one partition that may hold records of the attempt, and have not been searched.
#[derive(Serialize, Deserialize)]
pub struct Span {
    pub partition: u32,
    pub from: i64,
    pub until: i64,
    /// Retention took some of the offsets before they were searched.
    pub has_expired: bool,
    /// Some offsets held no record, perhaps because of compaction.
    pub has_gaps: bool,
}

impl Attempt {
    /// `ends` has each partition that will be written, and where it ends now.
    pub fn new(writer: &str, topic: &str, ends: impl Iterator<Item = (u32, i64)>) -> Self {
        let spans = ends.map(|(partition, end)| Span {
            partition,
            from: end,
            until: end,
            has_expired: false,
            has_gaps: false,
        });
        Self {
            mark: Uuid::new_v4(),
            writer: writer.to_owned(),
            topic: topic.to_owned(),
            began_at_ms: clock::now().millis(),
            spans: spans.collect(),
            is_fenced: false,
        }
    }
}

/// The header by which an attempt's records are found again.
pub struct Mark(String);

impl Mark {
    pub fn of(attempt: &Attempt) -> Self {
        Self(format!("{}:", attempt.mark.simple()))
    }

    /// Takes records with their places in the batch.
    pub fn put_on(self, records: Vec<(usize, NewRecord)>) -> impl Iterator<Item = NewRecord> {
        const INDEX_BYTES: usize = 7;
        let mut values = BytesMut::with_capacity(records.len() * (self.0.len() + INDEX_BYTES));
        records.into_iter().map(move |(index, mut record)| {
            _ = write!(values, "{}{index}", self.0);
            record.headers.reserve_exact(1);
            record
                .headers
                .push(Header::new(ATTEMPT, values.split().freeze()));
            record
        })
    }

    /// The event's place in its batch, if the record has this mark.
    pub fn index_in(&self, record: &Record) -> Option<usize> {
        let header = (record.headers.iter()).find(|header| header.name == ATTEMPT)?;
        let index = header.value.strip_prefix(self.0.as_bytes())?;
        str::from_utf8(index).ok()?.parse().ok()
    }
}
