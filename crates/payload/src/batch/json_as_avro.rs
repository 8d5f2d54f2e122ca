//! Turns a batch of JSON into records of Avro, for an event type that has no JSON Schema.

use std::borrow::Cow;

use jsonschema::json::JsonText;
use rioni_model::{
    event_type::{Category, PartitionStrategy},
    record::NewRecord,
    timestamp::Timestamp,
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use uuid::Uuid;

use super::{
    BatchReport, Context, PrepareError, Prepared, Versions, avro,
    draft::check_size,
    ownership::Owners,
    placement::Partitioner,
    scan::{ScannedBatch, ScannedEvent},
    versions::EventError,
};
use crate::schema::avro::{DecimalStrings, Envelope, Metadata};

/// `metadata` as a reader of JSON gets it, so that an event can be published again as it was read.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object")]
struct JsonMetadata {
    eid: Option<String>,
    occurred_at: Option<Timestamp>,
    flow_id: Option<String>,
    version: Option<String>,
    event_type: Option<String>,
    partition: Option<String>,
    partition_keys: Option<Vec<String>>,
    partition_compaction_key: Option<String>,
    parent_eids: Option<Vec<String>>,
    span_ctx: Option<Value>,
    event_owner: Option<String>,
    #[serde(rename = "received_at")]
    _received_at: IgnoredAny,
    #[serde(rename = "published_by")]
    _published_by: IgnoredAny,
}

pub fn prepare(
    body: &[u8],
    context: &Context,
    versions: &Versions,
) -> Result<Prepared, PrepareError> {
    let batch = ScannedBatch::scan(body, context.limits)?;
    let report = BatchReport::new(batch.events().map(|event| event.eid()));
    let copied_bytes = batch.copied_bytes();
    context.reserve(&report, copied_bytes)?;
    avro::records(
        batch.events().map(Ok),
        report,
        copied_bytes,
        context,
        |event, owners, partitioner| record(&event, context, versions, owners, partitioner),
    )
}

fn record(
    event: &ScannedEvent,
    context: &Context,
    versions: &Versions,
    owners: &Owners,
    partitioner: &Partitioner,
) -> Result<NewRecord, EventError> {
    let of = context.event_type;
    check_size(event.sent_bytes(), context.limits.event_bytes)?;
    let document = JsonText::parse(event.text.as_bytes()).map_err(|error| format!("#: {error}"))?;
    let tape = event.tape();
    let root = tape.root();
    let sent = root
        .member("metadata")
        .map(|it| serde_json::from_str(it.text()));
    let sent: Option<JsonMetadata> = sent
        .transpose()
        .map_err(|error| format!("#/metadata: {error}"))?;
    let sent = sent.unwrap_or_default();
    // Only a bus sets both the event type and the partition.
    let decimal_strings = match sent
        .event_type
        .as_deref()
        .filter(|_| sent.partition.is_some())
    {
        None => DecimalStrings::Digits,
        Some(name) if name == of.name.as_str() && sent.version.is_some() => DecimalStrings::Either,
        Some(_) => DecimalStrings::Unknown,
    };
    let mut metadata = metadata(sent, context)?;
    let payload = versions
        .avro(&metadata.version)?
        .encode(document.root(), decimal_strings)?;

    if of.partition_strategy == PartitionStrategy::Hash
        && !of.hashes_compaction_key()
        && metadata.partition_keys.is_none()
    {
        let keys = partitioner
            .key_texts(root)
            .map(|key| key.map(Cow::into_owned));
        metadata.partition_keys = Some(
            keys.collect::<Result<_, _>>()
                .map_err(EventError::Unplaced)?,
        );
    }
    let envelope = Envelope {
        metadata,
        payload: &payload,
    };
    // An envelope that a reader would refuse must not be stored.
    Envelope::read(&envelope.write()).map_err(|error| error.0)?;
    avro::record(envelope, context, versions, owners, partitioner)
}

fn metadata(sent: JsonMetadata, context: &Context) -> Result<Metadata, String> {
    let of = context.event_type;
    // Every envelope has these, though an event of this category need not.
    let may_lack = of.category == Category::Undefined;
    // Another event type's version numbers mean nothing here.
    let is_foreign = (sent.event_type.as_ref()).is_some_and(|name| name != of.name.as_str());
    let missing = |name| format!("#/metadata: \"{name}\" is a required property (required)");
    let eid = sent
        .eid
        .or_else(|| may_lack.then(|| Uuid::new_v4().to_string()));
    let occurred_at = sent.occurred_at.or(may_lack.then_some(context.received_at));
    Ok(Metadata {
        eid: eid.ok_or_else(|| missing("eid"))?,
        occurred_at: occurred_at.ok_or_else(|| missing("occurred_at"))?.millis(),
        flow_id: sent.flow_id,
        received_at: None,
        version: (sent.version.filter(|_| !is_foreign))
            .unwrap_or_else(|| of.schema.version.to_string()),
        published_by: None,
        event_type: of.name.to_string(),
        partition: sent.partition,
        partition_keys: sent.partition_keys,
        partition_compaction_key: sent.partition_compaction_key,
        parent_eids: sent.parent_eids,
        span_ctx: sent
            .span_ctx
            .map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned)),
        event_owner: sent.event_owner,
    })
}
