//! Reads and writes envelopes and batches, in the layout of `wire`.

use std::ops::Range;

use chrono::{DateTime, SecondsFormat};
use rioni_model::subscription::{SubscriptionCursor, TypedCursor};
use serde::Serialize;

use super::{
    AvroError, AvroSchema, Message, Rendering,
    binary::{Blocks, ENDS_EARLY, Input, put_array, put_bytes, put_long, put_optional},
    json::{self, JsonProgress},
};

const MAX_LIST_ITEMS: usize = 1000;
const LIST_TOO_LONG: &str = "the list has more than 1000 items";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    /// Milliseconds since 1970, like `received_at`.
    pub occurred_at: i64,
    pub eid: String,
    pub flow_id: Option<String>,
    pub received_at: Option<i64>,
    pub version: String,
    pub published_by: Option<String>,
    pub event_type: String,
    pub partition: Option<String>,
    pub partition_keys: Option<Vec<String>>,
    pub partition_compaction_key: Option<String>,
    pub parent_eids: Option<Vec<String>>,
    pub span_ctx: Option<String>,
    pub event_owner: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Envelope<'a> {
    pub metadata: Metadata,
    pub payload: &'a [u8],
}

/// An event's JSON form.
pub enum JsonForm {
    Whole(Vec<u8>),
    /// It was checked, but not kept. This is the length of the payload's members.
    Longer {
        members_bytes: usize,
    },
}

#[derive(Debug, PartialEq)]
pub enum ReadBatchError {
    Malformed(String),
    TooMany,
}

impl<'a> Envelope<'a> {
    /// Reads single-object encoding, of any version.
    pub fn read(record: &'a [u8]) -> Result<Self, AvroError> {
        let (version, mut input) = Message::Envelope.open(record)?;
        let envelope =
            Self::read_datum(&mut input, version).map_err(|cause| format!("#/{cause}"))?;
        input.end().map_err(str::to_owned)?;
        Ok(envelope)
    }

    fn read_datum(input: &mut Input<'a>, version: usize) -> Result<Self, String> {
        let at = |name: &'static str| move |cause: &str| format!("metadata/{name}: {cause}");
        let metadata = Metadata {
            occurred_at: input.long().map_err(at("occurred_at"))?,
            eid: text(input).map_err(at("eid"))?,
            flow_id: optional(input, text).map_err(at("flow_id"))?,
            received_at: optional(input, Input::long).map_err(at("received_at"))?,
            version: text(input).map_err(at("version"))?,
            published_by: optional(input, text).map_err(at("published_by"))?,
            event_type: text(input).map_err(at("event_type"))?,
            partition: optional(input, text).map_err(at("partition"))?,
            partition_keys: optional(input, list).map_err(at("partition_keys"))?,
            partition_compaction_key: optional(input, text)
                .map_err(at("partition_compaction_key"))?,
            parent_eids: optional(input, list).map_err(at("parent_eids"))?,
            span_ctx: optional(input, text).map_err(at("span_ctx"))?,
            event_owner: match version {
                0 => None,
                _ => optional(input, text).map_err(at("event_owner"))?,
            },
        };
        let payload = input.bytes().map_err(|cause| format!("payload: {cause}"))?;
        Ok(Self { metadata, payload })
    }

    /// In single-object encoding.
    pub fn write(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.payload.len() + 200);
        out.extend_from_slice(Message::Envelope.header());
        self.write_datum(&mut out);
        out
    }

    pub fn write_datum(&self, out: &mut Vec<u8>) {
        let it = &self.metadata;
        let put_list =
            |list: &Vec<String>, out: &mut Vec<u8>| put_array(list.iter(), out, put_bytes);
        put_long(it.occurred_at, out);
        put_bytes(&it.eid, out);
        put_optional(it.flow_id.as_ref(), out, put_bytes);
        put_optional(it.received_at, out, put_long);
        put_bytes(&it.version, out);
        put_optional(it.published_by.as_ref(), out, put_bytes);
        put_bytes(&it.event_type, out);
        put_optional(it.partition.as_ref(), out, put_bytes);
        put_optional(it.partition_keys.as_ref(), out, put_list);
        put_optional(it.partition_compaction_key.as_ref(), out, put_bytes);
        put_optional(it.parent_eids.as_ref(), out, put_list);
        put_optional(it.span_ctx.as_ref(), out, put_bytes);
        put_optional(it.event_owner.as_ref(), out, put_bytes);
        put_bytes(self.payload, out);
    }

    /// One object on one line, with `metadata` last. A root that is no record goes under `value`.
    pub(crate) fn to_json(&self, schema: &AvroSchema) -> Result<Vec<u8>, String> {
        let mut out = Vec::with_capacity(self.payload.len() * 2 + 400);
        out.push(b'{');
        schema.write_members(
            self.payload,
            &mut JsonProgress::default(),
            &mut out,
            usize::MAX,
        )?;
        self.metadata.close_json(&mut out);
        Ok(out)
    }

    /// Checks the whole payload, but holds little more than `most_bytes` of its JSON form.
    pub(crate) fn to_json_within(
        &self,
        schema: &AvroSchema,
        rendering: Rendering,
        most_bytes: usize,
    ) -> Result<JsonForm, String> {
        const STEP_BYTES: usize = 16 * 1024;
        let mut out = Vec::with_capacity(most_bytes.min(self.payload.len() * 2) + 400);
        out.push(b'{');
        let mut progress = JsonProgress::new(rendering);
        let dropped =
            schema.with_members(self.payload, &mut progress, &mut out, |writer, out| {
                let mut dropped_bytes = 0;
                let mut enough_bytes = most_bytes;
                while !writer.write(out, enough_bytes)? {
                    dropped_bytes += out.len();
                    out.clear();
                    enough_bytes = STEP_BYTES;
                }
                Ok::<_, String>(dropped_bytes)
            })?;
        if dropped > 0 {
            let members_bytes = dropped + out.len() - 1;
            return Ok(JsonForm::Longer { members_bytes });
        }
        self.metadata.close_json(&mut out);
        Ok(JsonForm::Whole(out))
    }
}

impl Metadata {
    /// The years 0 to 9999, which are all that RFC 3339 can write.
    pub const TIMES: Range<i64> = -62_167_219_200_000..253_402_300_800_000;

    /// `out` is an object that is still open, and this is its last member.
    pub fn close_json(&self, out: &mut Vec<u8>) {
        out.extend((out.len() > 1).then_some(b','));
        out.extend_from_slice(br#""metadata":"#);
        self.write_json(out);
        out.push(b'}');
    }

    fn write_json(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"eid":"#);
        json::put(&self.eid, out);
        member("occurred_at", Some(instant(self.occurred_at)), out);
        member("flow_id", self.flow_id.as_ref(), out);
        member("received_at", self.received_at.map(instant), out);
        member("version", Some(&self.version), out);
        member("published_by", self.published_by.as_ref(), out);
        member("event_type", Some(&self.event_type), out);
        member("partition", self.partition.as_ref(), out);
        member("partition_keys", self.partition_keys.as_ref(), out);
        member(
            "partition_compaction_key",
            self.partition_compaction_key.as_ref(),
            out,
        );
        member("parent_eids", self.parent_eids.as_ref(), out);
        member("span_ctx", self.span_ctx.as_ref(), out);
        member("event_owner", self.event_owner.as_ref(), out);
        out.push(b'}');
    }
}

fn member(name: &str, value: Option<impl Serialize>, out: &mut Vec<u8>) {
    if let Some(value) = value {
        out.push(b',');
        json::put(name, out);
        out.push(b':');
        json::put(value, out);
    }
}

/// A stored time that RFC 3339 cannot write stays the number that was sent, so that the event can still be read.
fn instant(millis: i64) -> String {
    let time =
        DateTime::from_timestamp_millis(millis).filter(|_| Metadata::TIMES.contains(&millis));
    time.map_or_else(
        || millis.to_string(),
        |time| time.to_rfc3339_opts(SecondsFormat::AutoSi, true),
    )
}

fn text(input: &mut Input) -> Result<String, &'static str> {
    input.text().map(str::to_owned)
}

fn list(input: &mut Input) -> Result<Vec<String>, &'static str> {
    let mut blocks = Blocks::default();
    let mut items = Vec::new();
    while blocks.has_next(input)? {
        if items.len() == MAX_LIST_ITEMS {
            return Err(LIST_TOO_LONG);
        }
        items.push(text(input)?);
    }
    Ok(items)
}

fn optional<'a, T>(
    input: &mut Input<'a>,
    read: impl FnOnce(&mut Input<'a>) -> Result<T, &'static str>,
) -> Result<Option<T>, &'static str> {
    match input.long()? {
        0 => Ok(None),
        1 => read(input).map(Some),
        _ => Err("the union has no such branch"),
    }
}

/// Reads a `PublishingBatch` of any version, an event at a time: parsed, an event's metadata can
/// take many times its size. Stop at the first error.
pub fn read_batch(
    body: &[u8],
    most_events: usize,
) -> Result<impl Iterator<Item = Result<Envelope<'_>, ReadBatchError>>, ReadBatchError> {
    let malformed = |cause: &str| ReadBatchError::Malformed(format!("#/events: {cause}"));
    let (version, mut input) = Message::PublishingBatch
        .open(body)
        .map_err(ReadBatchError::Malformed)?;
    let mut blocks = Blocks::default();
    Ok(
        (0..).map_while(move |index| match blocks.has_next(&mut input) {
            Err(cause) => Some(Err(malformed(cause))),
            Ok(false) => input.end().err().map(|cause| Err(malformed(cause))),
            Ok(true) if index == most_events => Some(Err(ReadBatchError::TooMany)),
            Ok(true) => {
                Some(Envelope::read_datum(&mut input, version).map_err(|cause| {
                    ReadBatchError::Malformed(format!("#/events/{index}/{cause}"))
                }))
            }
        }),
    )
}

/// Writes a `PublishingBatch`.
pub fn write_batch(envelopes: &[Envelope]) -> Vec<u8> {
    let mut out = Message::PublishingBatch.header().to_vec();
    put_array(envelopes.iter(), &mut out, Envelope::write_datum);
    out
}

/// One batch of a subscription's stream in Avro.
pub struct ConsumptionBatch<'a> {
    pub cursor: SubscriptionCursor,
    pub events: Vec<Envelope<'a>>,
    /// The part of the stream that follows it.
    pub rest: &'a [u8],
}

/// `None` until the whole batch has arrived.
pub fn read_consumption(stream: &[u8]) -> Result<Option<ConsumptionBatch<'_>>, AvroError> {
    if stream.len() < size_of::<super::SchemaHeader>() {
        return Ok(None);
    }
    let (version, mut input) = Message::ConsumptionBatch.open(stream)?;
    let mut read = || -> Result<_, String> {
        let cursor = TypedCursor {
            partition: text(&mut input)?,
            offset: text(&mut input)?,
            event_type: text(&mut input)?,
        };
        let cursor_token = text(&mut input)?;
        let cursor = SubscriptionCursor {
            cursor,
            cursor_token,
        };
        let _info = optional(&mut input, text)?;
        let (mut blocks, mut events) = (Blocks::default(), Vec::new());
        while blocks.has_next(&mut input)? {
            events.push(Envelope::read_datum(&mut input, version)?);
        }
        let rest = input.0;
        Ok(ConsumptionBatch {
            cursor,
            events,
            rest,
        })
    };
    match read() {
        Err(cause) if cause.ends_with(ENDS_EARLY) => Ok(None),
        batch => Ok(Some(batch?)),
    }
}

/// Appends a `ConsumptionBatch`. Each event is an envelope's datum.
pub fn write_consumption<'e>(
    sent: &SubscriptionCursor,
    info: Option<&str>,
    events: impl ExactSizeIterator<Item = &'e [u8]>,
    out: &mut Vec<u8>,
) {
    out.extend_from_slice(Message::ConsumptionBatch.header());
    let at = &sent.cursor;
    for part in [
        &at.partition,
        &at.offset,
        &at.event_type,
        &sent.cursor_token,
    ] {
        put_bytes(part, out);
    }
    put_optional(info, out, put_bytes);
    put_array(events, out, |event, out| out.extend_from_slice(event));
}
