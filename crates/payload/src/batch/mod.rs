//! Turns a request body into records. No I/O.

pub(crate) mod avro;
pub mod copies;
mod draft;
mod enrich;
pub(crate) mod json_as_avro;
mod ownership;
mod placement;
mod report;
pub mod scan;
#[cfg(test)]
mod tests;
mod versions;

use bytes::Bytes;
use rioni_api::PublishItem;
use rioni_model::{
    event_type::EventType, limits::BatchLimits, record::NewRecord, schema_version::Version,
    timestamp::Timestamp, trace_context::TraceContext,
};

use self::{
    draft::{DraftError, Drafts},
    scan::ScannedBatch,
};
pub use self::{
    report::BatchReport,
    versions::{Checker, PrepareError, Versions},
};
use crate::schema::Validator;

/// Whether a batch adds events, or deletes their keys from a compacted type.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum BatchKind {
    Events,
    Tombstones,
}

/// All that a batch is checked against and enriched with.
pub struct Context<'a> {
    pub event_type: &'a EventType,
    /// The newest JSON Schema, for events in JSON. Without one, they become Avro.
    pub schema: Option<(Version, &'a Validator)>,
    pub limits: BatchLimits,
    pub kind: BatchKind,
    /// Copied into every event, like `published_by`, so the caller bounds its length.
    pub flow_id: &'a str,
    pub trace: Option<&'a TraceContext>,
    pub published_by: &'a str,
    /// Whether the caller has an attribute, given its type and value.
    pub may_own: &'a dyn Fn(&str, &str) -> bool,
    pub received_at: Timestamp,
    /// Told the memory that the batch is about to take beside its body. False if there is no room.
    pub charge: &'a dyn Fn(usize) -> bool,
}

/// What even an empty event takes on its way: its place in the body, its record, the log's report
/// on it, and its item in a reply.
pub const EVENT_OVERHEAD_BYTES: usize = 512;

impl Context<'_> {
    fn reserve(&self, report: &BatchReport, content_bytes: usize) -> Result<(), BatchError> {
        let has_room = (self.charge)(report.memory_bytes() + content_bytes);
        has_room.then_some(()).ok_or(BatchError::NoMemory)
    }
}

/// A batch that has passed every check.
#[derive(Debug)]
pub struct Prepared {
    /// One for each event, in order. They share one buffer.
    pub records: Vec<NewRecord>,
    pub report: BatchReport,
}

impl Prepared {
    /// Puts each event into the form that the readers of its topic expect.
    pub fn reframed(
        mut self,
        context: &Context,
        frame: impl Fn(&[u8]) -> Result<Vec<u8>, String>,
    ) -> Result<Self, BatchError> {
        // The events share one buffer, which stays until the last of them is framed.
        let mut content_bytes = self.records.iter().map(NewRecord::size_bytes).sum();
        for (index, record) in self.records.iter_mut().enumerate() {
            let Some(value) = &mut record.value else {
                continue;
            };
            let refusal =
                |detail: String| BatchError::Rejected(self.report.invalid(index, &detail));
            *value = frame(value).map_err(refusal)?.into();
            content_bytes += value.len();
            context.reserve(&self.report, content_bytes)?;
        }
        Ok(self)
    }
}

/// Why nothing of a batch may be written. Its text is for the server's log.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{self:?}")]
pub enum BatchError {
    /// The body is not a batch of JSON objects.
    Malformed(String),
    /// The batch as a whole is past a limit.
    TooLarge(String),
    /// The node holds too much of other requests.
    NoMemory,
    /// One item for each event.
    Rejected(Vec<PublishItem>),
}

/// Checks, partitions and enriches a batch: an array of objects, or objects one after another.
/// Broken JSON anywhere is reported before an invalid event, and that before a missing partition.
pub fn prepare(body: &Bytes, context: &Context) -> Result<Prepared, BatchError> {
    let batch = ScannedBatch::scan(body, context.limits)?;
    let mut report = BatchReport::new(batch.events().map(|event| event.eid()));
    let mut drafts = Drafts::new(&batch, context);
    let reserve =
        |report: &BatchReport, bytes| context.reserve(report, batch.copied_bytes() + bytes);
    let mut reserved_bytes = drafts.memory_bytes();
    reserve(&report, reserved_bytes)?;
    refuse_needless_tombstones(batch.events().len(), context, &report)?;

    let mut first_unplaced = None;
    for (index, event) in batch.events().enumerate() {
        match drafts.add(&event) {
            Ok(partition) => report.note_partition(index, partition),
            Err(DraftError::Invalid(detail)) => {
                return Err(BatchError::Rejected(report.invalid(index, &detail)));
            }
            Err(DraftError::Unplaced(detail)) => _ = first_unplaced.get_or_insert((index, detail)),
        }
        if drafts.memory_bytes() > reserved_bytes {
            reserved_bytes = drafts.memory_bytes();
            reserve(&report, reserved_bytes)?;
        }
    }
    match first_unplaced {
        Some((index, detail)) => Err(BatchError::Rejected(report.unplaced(index, &detail))),
        None => Ok(Prepared {
            records: drafts.into_records(),
            report,
        }),
    }
}

/// Gives the refusals of [`prepare`] that need no event type.
pub fn check_syntax(body: &[u8], limits: BatchLimits) -> Result<(), BatchError> {
    ScannedBatch::without_tape(body, limits).map(drop)
}

fn refuse_needless_tombstones(
    count: usize,
    context: &Context,
    report: &BatchReport,
) -> Result<(), BatchError> {
    let policy = context.event_type.cleanup_policy;
    if context.kind == BatchKind::Events || policy.compacts() || count == 0 {
        return Ok(());
    }
    Err(BatchError::Rejected(report.untouched(&format!(
        "events can be deleted only from a compacted event type; this one's cleanup_policy is {policy}"
    ))))
}
