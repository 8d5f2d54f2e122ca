//! The steps that each event goes through, and the buffer in which its record is built.

use std::ops::Range;

use bytes::Bytes;
use rioni_model::{
    event_type::Category,
    record::{Header, NewRecord},
};

use super::{
    BatchKind, Context,
    enrich::Enricher,
    ownership::Owners,
    placement::Partitioner,
    scan::{ScannedBatch, ScannedEvent},
};
use crate::{schema::Validator, tape::Node};

pub const COMPACTION_KEY: &str = "partition_compaction_key";

/// Why an event has no record.
pub enum DraftError {
    Invalid(String),
    Unplaced(String),
}

impl From<String> for DraftError {
    fn from(detail: String) -> Self {
        Self::Invalid(detail)
    }
}

/// A record whose key and value are still places in the buffer.
struct Draft {
    partition: u32,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    headers: Vec<Header>,
}

pub struct Drafts<'a> {
    context: &'a Context<'a>,
    partitioner: Partitioner<'a>,
    owners: Owners,
    enricher: Option<Enricher>,
    /// Made for the first record, so that it can be counted before.
    buffer: String,
    expected_bytes: usize,
    header_bytes: usize,
    drafts: Vec<Draft>,
}

impl<'a> Drafts<'a> {
    pub fn new(batch: &ScannedBatch, context: &'a Context<'a>) -> Self {
        const USUAL_KEY_BYTES: usize = 40;
        let has_metadata = context.event_type.category != Category::Undefined;
        let enricher = has_metadata.then(|| Enricher::new(context));
        let growth_bytes = enricher.as_ref().map_or(0, Enricher::growth_bytes);
        let record_bytes = |event: ScannedEvent| match context.kind {
            BatchKind::Events => USUAL_KEY_BYTES + event.text.len() + growth_bytes,
            BatchKind::Tombstones => USUAL_KEY_BYTES,
        };
        Self {
            context,
            partitioner: Partitioner::new(context.event_type),
            owners: Owners::new(context.event_type),
            enricher,
            buffer: String::new(),
            expected_bytes: batch.events().map(record_bytes).sum(),
            header_bytes: 0,
            drafts: Vec::with_capacity(batch.events().len()),
        }
    }

    /// Of keys, values and headers.
    pub fn memory_bytes(&self) -> usize {
        self.expected_bytes.max(self.buffer.capacity()) + self.header_bytes
    }

    /// Takes one event through every step, and returns its partition.
    pub fn add(&mut self, event: &ScannedEvent) -> Result<u32, DraftError> {
        check_size(event.sent_bytes(), self.context.limits.event_bytes)?;
        let tape = event.tape();
        let root = tape.root();
        let headers = self.owners.headers(root, self.context.may_own)?;
        if self.context.kind == BatchKind::Events {
            check_schema(self.context.schema.map(|(_, found)| found), root)?;
        }
        let compaction_key = compaction_key(self.context, || root.metadata_text(COMPACTION_KEY))?;
        let placement = self
            .partitioner
            .place(root, compaction_key)
            .map_err(DraftError::Unplaced)?;

        check_key_size(placement.key.as_deref(), event)?;

        if self.drafts.is_empty() {
            self.buffer.reserve_exact(self.expected_bytes);
        }
        self.header_bytes += headers.iter().map(|it| it.value.len()).sum::<usize>();
        let partition = placement.partition;
        let key = placement.key.map(|key| self.write(&key));
        let value = match self.context.kind {
            BatchKind::Events => Some(self.write_event(root, partition)?),
            BatchKind::Tombstones => None,
        };
        self.drafts.push(Draft {
            partition,
            key,
            value,
            headers,
        });
        Ok(partition)
    }

    pub fn into_records(self) -> Vec<NewRecord> {
        let buffer = Bytes::from(self.buffer);
        let record = |draft: Draft| NewRecord {
            partition: draft.partition,
            key: draft.key.map(|span| buffer.slice(span)),
            value: draft.value.map(|span| buffer.slice(span)),
            headers: draft.headers,
        };
        self.drafts.into_iter().map(record).collect()
    }

    fn write_event(&mut self, event: Node<'_>, partition: u32) -> Result<Range<usize>, DraftError> {
        let Some(enricher) = &mut self.enricher else {
            return Ok(self.write(event.text()));
        };
        let start = self.buffer.len();
        enricher
            .write(event, partition, &mut self.buffer)
            .ok_or_else(|| DraftError::Invalid("#/metadata: an object is required".to_owned()))?;
        Ok(start..self.buffer.len())
    }

    fn write(&mut self, text: &str) -> Range<usize> {
        let start = self.buffer.len();
        self.buffer.push_str(text);
        start..self.buffer.len()
    }
}

pub fn check_size(size: usize, limit: usize) -> Result<(), String> {
    if size <= limit {
        return Ok(());
    }
    Err(format!(
        "#: the event is too large: it has {size} bytes, and the limit is {limit}"
    ))
}

pub fn check_schema(validator: Option<&Validator>, event: Node<'_>) -> Result<(), String> {
    let validator =
        validator.ok_or("#: the event is JSON, but the event type has only Avro schemas")?;
    validator.check_scanned(event).map_err(|violations| {
        let lines: Vec<String> = violations.iter().map(ToString::to_string).collect();
        lines.join("\n")
    })
}

/// `None` unless the event type is compacted.
pub fn compaction_key<K>(
    context: &Context,
    find: impl FnOnce() -> Option<K>,
) -> Result<Option<K>, String> {
    if !context.event_type.cleanup_policy.compacts() {
        return Ok(None);
    }
    let missing =
        || format!("#/metadata/{COMPACTION_KEY}: a compacted event type requires this string");
    find().map(Some).ok_or_else(missing)
}

/// Key fields that overlap could otherwise make a batch take a hundred times its size in memory.
fn check_key_size(key: Option<&str>, event: &ScannedEvent) -> Result<(), DraftError> {
    const ALLOWANCE_BYTES: usize = 1024;
    if key.map_or(0, str::len) <= event.text.len() + ALLOWANCE_BYTES {
        return Ok(());
    }
    Err(DraftError::Unplaced(
        "#: the values of partition_key_fields are together larger than the event".to_owned(),
    ))
}
