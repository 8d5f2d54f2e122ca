//! A record, which is the same in both logs.

use bytes::Bytes;

use crate::record_headers::{OWNER_TYPE, OWNER_VALUE};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub name: Bytes,
    pub value: Bytes,
}

impl Header {
    pub fn new(name: &'static str, value: impl Into<Bytes>) -> Self {
        Self {
            name: name.into(),
            value: value.into(),
        }
    }

    pub fn of_owner(data_type: impl Into<Bytes>, value: impl Into<Bytes>) -> [Self; 2] {
        [
            Self::new(OWNER_TYPE, data_type),
            Self::new(OWNER_VALUE, value),
        ]
    }
}

#[derive(Clone, Debug)]
pub struct NewRecord {
    pub partition: u32,
    pub key: Option<Bytes>,
    /// `None` is a tombstone.
    pub value: Option<Bytes>,
    pub headers: Vec<Header>,
}

#[derive(Clone, Debug, Eq)]
pub struct Record {
    pub offset: i64,
    /// The log's own clock, in milliseconds since the epoch.
    pub appended_at_ms: i64,
    pub key: Option<Bytes>,
    /// `None` is a tombstone.
    pub value: Option<Bytes>,
    pub headers: Vec<Header>,
    /// For the first of some records whose values are slices of one block, each after a comma: that block.
    /// A stream can then send them all without copying.
    pub block: Option<Bytes>,
}

/// Where a record lies in memory is no part of it.
impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        (self.offset, self.appended_at_ms) == (other.offset, other.appended_at_ms)
            && (&self.key, &self.value, &self.headers) == (&other.key, &other.value, &other.headers)
    }
}

impl NewRecord {
    /// The bytes of key, value and headers.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        content_bytes(&self.key, &self.value, &self.headers)
    }
}

impl Record {
    /// The bytes of key, value and headers.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        content_bytes(&self.key, &self.value, &self.headers)
    }
}

#[inline]
fn content_bytes(key: &Option<Bytes>, value: &Option<Bytes>, headers: &[Header]) -> usize {
    let body: usize = key.iter().chain(value).map(Bytes::len).sum();
    let headers: usize = headers.iter().map(|h| h.name.len() + h.value.len()).sum();
    body + headers
}

/// Why one record of an append was not acknowledged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WriteFailure {
    /// The record's place in the append.
    pub index: usize,
    pub cause: String,
    /// False only if the record is certainly not in the log.
    pub may_be_stored: bool,
}

impl WriteFailure {
    /// The same failure for each record of an append.
    pub fn of_all(count: usize, cause: &str, may_be_stored: bool) -> Vec<Self> {
        let failure = |index| Self {
            index,
            cause: cause.to_owned(),
            may_be_stored,
        };
        (0..count).map(failure).collect()
    }
}
