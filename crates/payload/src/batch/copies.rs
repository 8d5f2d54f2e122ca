//! Turns replicated records into this event type's. They are checked, and keep their bytes.

use std::borrow::Cow;

use bytes::Bytes;
use rioni_model::{
    event_type::{Category, CleanupPolicy},
    limits::{BatchLimits, ENRICHMENT_BYTES},
    record::{Header, NewRecord},
    record_headers::{ADDRESSEE, ORIGIN, OWNER_TYPE, OWNER_VALUE},
    replica::Record,
    trace_context::{TRACEPARENT, TRACESTATE},
};

use super::{
    BatchError, BatchReport, Checker, Context, PrepareError, Prepared, Versions,
    draft::{COMPACTION_KEY, check_schema, check_size, compaction_key},
    enrich::Enricher,
    ownership::Owners,
    placement::Partitioner,
    scan::ScannedBatch,
    versions::EventError,
};
use crate::{PayloadFormat, schema::avro::Envelope, tape::Node};

const KEPT_HEADERS: [&str; 6] = [
    OWNER_TYPE,
    OWNER_VALUE,
    ADDRESSEE,
    TRACEPARENT,
    TRACESTATE,
    ORIGIN,
];
const MAX_HEADER_BYTES: usize = 2048;

struct Copier<'a> {
    context: &'a Context<'a>,
    /// Both the size check and the scan use these: the scan looks at no key past the size limit.
    limits: BatchLimits,
    versions: &'a Versions,
    partition: u32,
    owners: Owners,
    partitioner: Partitioner<'a>,
    enricher: Enricher,
}

/// Leaves out the first `known` records, and the omitted ones.
pub fn prepare(
    records: &[Record],
    known: usize,
    partition: u32,
    context: &Context,
    versions: &Versions,
) -> Result<Prepared, PrepareError> {
    let report = BatchReport::new(records.iter().map(|_| Cow::from("")));
    context.reserve(&report, 0)?;
    let mut copier = Copier {
        context,
        limits: BatchLimits {
            event_bytes: context.limits.event_bytes + ENRICHMENT_BYTES,
            ..context.limits
        },
        versions,
        partition,
        owners: Owners::new(context.event_type),
        partitioner: Partitioner::new(context.event_type),
        enricher: Enricher::new(context),
    };
    let wanted = records
        .iter()
        .enumerate()
        .skip(known)
        .filter(|(_, record)| !record.omitted);
    let mut copies = Vec::new();
    let mut content_bytes = 0;
    for (index, record) in wanted {
        let copy = copier.copy(record);
        let copy = copy.map_err(|error| error.for_batch(&report, index))?;
        // Most copies share the bytes that were sent.
        let start = |value: Option<&Bytes>| value.map(|value| value.as_ptr());
        let is_shared = start(copy.value.as_ref()) == start(record.value.as_ref().map(|it| &it.0));
        let shared = copy.value.as_ref().filter(|_| is_shared);
        content_bytes += copy.size_bytes() - shared.map_or(0, Bytes::len);
        context.reserve(&report, content_bytes)?;
        copies.push(copy);
    }
    Ok(Prepared {
        records: copies,
        report,
    })
}

impl Copier<'_> {
    fn copy(&mut self, record: &Record) -> Result<NewRecord, EventError> {
        let mut copy = NewRecord {
            partition: self.partition,
            key: record.key.clone().map(|key| key.0),
            value: record.value.clone().map(|value| value.0),
            headers: kept_headers(record)?,
        };
        for part in copy.key.iter().chain(&copy.value) {
            check_size(part.len(), self.limits.event_bytes)?;
        }
        if let Some(value) = copy.value.clone() {
            match PayloadFormat::of_stored(&value) {
                PayloadFormat::Json => self.take_json(&value, &mut copy)?,
                PayloadFormat::Avro => self.take_avro(&value, &mut copy)?,
            }
        }
        compaction_key(self.context, || copy.key.as_ref())?;
        Ok(copy)
    }

    fn take_avro(&self, value: &[u8], copy: &mut NewRecord) -> Result<(), EventError> {
        let mut envelope = Envelope::read(value).map_err(|cause| format!("#: {cause}"))?;
        let schema = self.versions.avro(&envelope.metadata.version)?;
        if has_owner(copy) {
            envelope.to_json_within(schema, Default::default(), 0)?;
        } else {
            let owner = self.owners.check_avro(&envelope, schema, &|_, _| true)?;
            copy.headers.extend(owner);
        }
        let metadata = &envelope.metadata;
        if metadata.partition_compaction_key.is_none()
            && let Some(key) = self.unique_key(metadata.received_at.is_some())
        {
            copy.key = Some(key.into());
        }
        // A replayed dead letter finds its schema by this name.
        let name = self.context.event_type.name.as_str();
        if envelope.metadata.event_type != name {
            name.clone_into(&mut envelope.metadata.event_type);
            copy.value = Some(envelope.write().into());
        }
        Ok(())
    }

    fn take_json(&mut self, value: &[u8], copy: &mut NewRecord) -> Result<(), EventError> {
        const NO_OBJECT: &str = "#: the value is not one JSON object";
        let batch = ScannedBatch::scan(value, self.limits).map_err(|refusal| match refusal {
            BatchError::Malformed(cause) => format!("{NO_OBJECT}: {cause}"),
            _ => NO_OBJECT.to_owned(),
        })?;
        let event = batch
            .events()
            .find(|event| event.sent_bytes() == value.trim_ascii().len());
        let tape = event.ok_or_else(|| NO_OBJECT.to_owned())?.tape();
        let root = tape.root();
        let text = root.text();
        self.check(root)?;
        if !has_owner(copy) {
            copy.headers
                .extend(self.owners.headers(root, &|_, _| true)?);
        }
        let is_enriched = root.metadata_text("received_at").is_some();
        let key = compaction_key(self.context, || {
            root.metadata_text(COMPACTION_KEY)
                .or_else(|| self.unique_key(is_enriched).map(Cow::from))
        })?;
        if key.is_some() || copy.key.is_none() {
            let key = key.or_else(|| self.partitioner.place(root, None).ok()?.key);
            copy.key = key.map(|key| Bytes::from(key.into_owned()));
        }
        if self.context.event_type.category != Category::Undefined && !is_enriched {
            let mut enriched = String::new();
            (self.enricher.write(root, self.partition, &mut enriched))
                .ok_or_else(|| "#/metadata: an object is required".to_owned())?;
            copy.value = Some(enriched.into());
        } else if text.len() != value.len() {
            // A batch is one line, so the white space must go.
            copy.value = Some(Bytes::copy_from_slice(text.as_bytes()));
        }
        Ok(())
    }

    /// A unique key for an event that was stored before compaction was turned on. So compaction
    /// spares it, and it stays until its retention ends, as it does at the source.
    fn unique_key(&self, is_enriched: bool) -> Option<String> {
        (is_enriched && self.context.event_type.cleanup_policy == CleanupPolicy::CompactAndDelete)
            .then(|| uuid::Uuid::new_v4().to_string())
    }

    /// An old event need not pass the latest schema, if it passes the one that it names.
    fn check(&self, event: Node<'_>) -> Result<(), EventError> {
        let Err(violations) = check_schema(self.context.schema.map(|(_, latest)| latest), event)
        else {
            return Ok(());
        };
        let named = event.metadata_text("version");
        match named
            .map(|version| self.versions.get(&version))
            .transpose()?
        {
            Some(Some(Checker::Json(older))) if older.check_scanned(event).is_ok() => Ok(()),
            _ => Err(violations.into()),
        }
    }
}

fn kept_headers(record: &Record) -> Result<Vec<Header>, String> {
    let found = KEPT_HEADERS
        .into_iter()
        .filter_map(|name| Some((name, record.header(name)?)));
    let header = |(name, value): (&'static str, &str)| match value.len() {
        ..=MAX_HEADER_BYTES => Ok(Header::new(name, value.to_owned())),
        _ => Err(format!(
            "#: the header {name} is longer than {MAX_HEADER_BYTES} bytes"
        )),
    };
    found.map(header).collect()
}

fn has_owner(record: &NewRecord) -> bool {
    [OWNER_TYPE, OWNER_VALUE]
        .iter()
        .all(|name| record.headers.iter().any(|header| header.name == *name))
}
