//! The schemas of the messages that carry events. Names and order decide their fingerprints.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{MARKER, SchemaHeader, binary::Input, parsing};

/// Versions count from 0. All are read, and the last is written.
pub const WIRE_VERSIONS: usize = 2;
const NAMESPACE: &str = "org.zalando.nakadi.generated.avro";

#[derive(Clone, Copy, Debug)]
pub enum Message {
    PublishingBatch,
    Envelope,
    ConsumptionBatch,
}

static HEADERS: LazyLock<[[SchemaHeader; WIRE_VERSIONS]; 3]> = LazyLock::new(|| {
    [
        Message::PublishingBatch,
        Message::Envelope,
        Message::ConsumptionBatch,
    ]
    .map(|message| {
        std::array::from_fn(|version| {
            let schema = parsing::parse(message.schema(version));
            schema.expect("the built-in schemas are valid").header
        })
    })
});

impl Message {
    pub fn schema(self, version: usize) -> Value {
        let name = format!("{self:?}{}", suffix(version));
        let events = || field("events", array(Self::Envelope.schema(version)));
        let fields = match self {
            Self::PublishingBatch => vec![events()],
            Self::Envelope => vec![
                field("metadata", metadata(version)),
                field("payload", "bytes"),
            ],
            Self::ConsumptionBatch => {
                let parts = ["partition", "offset", "event_type", "cursor_token"];
                let cursor = record(
                    "SubscriptionCursor",
                    &parts.map(|part| field(part, "string")),
                );
                vec![
                    field("cursor", cursor),
                    optional("info", "string"),
                    events(),
                ]
            }
        };
        record(&name, &fields)
    }

    pub(super) fn header(self) -> &'static SchemaHeader {
        &HEADERS[self as usize][WIRE_VERSIONS - 1]
    }

    /// The version that the header names, and the datum.
    pub(super) fn open(self, message: &[u8]) -> Result<(usize, Input<'_>), String> {
        let (header, datum) = (message.split_first_chunk())
            .filter(|(header, _): &(&SchemaHeader, _)| header.starts_with(&MARKER))
            .ok_or("the data does not start with C3 01 and a fingerprint, as single-object encoding does")?;
        let version = HEADERS[self as usize]
            .iter()
            .position(|known| known == header);
        let unknown = || {
            format!(
                "the fingerprint {:02x?} is not that of any version of {self:?}",
                &header[2..]
            )
        };
        Ok((version.ok_or_else(unknown)?, Input(datum)))
    }
}

fn metadata(version: usize) -> Value {
    let time = || json!({"type": "long", "logicalType": "timestamp-millis"});
    let uuid = || json!({"type": "string", "logicalType": "uuid"});
    let mut fields = vec![
        field("occurred_at", time()),
        field("eid", uuid()),
        optional("flow_id", "string"),
        optional("received_at", time()),
        field("version", "string"),
        optional("published_by", "string"),
        field("event_type", "string"),
        optional("partition", "string"),
        optional("partition_keys", array("string")),
        optional("partition_compaction_key", "string"),
        optional("parent_eids", array(uuid())),
        optional("span_ctx", "string"),
    ];
    fields.extend((version > 0).then(|| optional("event_owner", "string")));
    record(&format!("Metadata{}", suffix(version)), &fields)
}

fn suffix(version: usize) -> &'static str {
    if version == 0 { "V0" } else { "" }
}

fn record(name: &str, fields: &[Value]) -> Value {
    json!({"type": "record", "name": name, "namespace": NAMESPACE, "fields": fields})
}

fn array(items: impl Into<Value>) -> Value {
    json!({"type": "array", "items": items.into()})
}

fn field(name: &str, of: impl Into<Value>) -> Value {
    json!({"name": name, "type": of.into()})
}

fn optional(name: &str, of: impl Into<Value>) -> Value {
    json!({"name": name, "type": ["null", of.into()], "default": null})
}
