//! Batches from body to records or refusal, against real schemas.

mod records;
mod refusals;
mod syntax;

use serde_json::{Value, json};

use super::*;
use crate::schema::{Schema, TypeSettings};

const EID: &str = "5d1c3a80-7b52-4f0e-8c69-2e4b9a7d1f03";
const RECEIVED_AT: &str = "2025-02-03T04:05:06.070Z";
const FLOW_ID: &str = "flow \"7\"";
const LIMITS: BatchLimits = BatchLimits {
    event_bytes: 999_000,
    batch_bytes: 64 << 20,
    batch_events: 100_000,
    nesting: 128,
};

/// An event type to publish to.
struct Target {
    event_type: EventType,
    validator: Validator,
    limits: BatchLimits,
}

impl Target {
    /// An `undefined` type with one partition whose `n` is an integer, but for `settings`.
    fn new(settings: Value) -> Self {
        let schema = r#"{"properties": {"n": {"type": "integer"}, "s": {"maxLength": 2}}}"#;
        let mut definition = json!({
            "name": "shop.order", "owning_application": "shop", "category": "undefined",
            "enrichment_strategies": [], "partition_strategy": "random", "partition_count": 1,
            "partition_key_fields": [], "ordering_key_fields": [], "ordering_instance_ids": [],
            "cleanup_policy": "delete", "compatibility_mode": "forward",
            "schema": {
                "type": "json_schema", "schema": schema, "version": "1.2.0",
                "created_at": RECEIVED_AT,
            },
            "options": {"retention_time": 1000}, "annotations": {}, "labels": {},
            "created_at": RECEIVED_AT, "updated_at": RECEIVED_AT,
        });
        for (name, value) in settings.as_object().unwrap() {
            definition[name] = value.clone();
        }
        let event_type: EventType = serde_json::from_value(definition).unwrap();
        let envelope = TypeSettings {
            name: &event_type.name,
            category: event_type.category,
            mode: event_type.compatibility_mode,
            compacted: event_type.cleanup_policy.compacts(),
            for_copies: false,
        };
        let validator = Schema::parse(&event_type.schema.schema, event_type.schema.dialect)
            .unwrap()
            .compile(envelope)
            .unwrap();
        Self {
            event_type,
            validator,
            limits: LIMITS,
        }
    }

    fn plain() -> Self {
        Self::new(json!({}))
    }

    fn send(&self, kind: BatchKind, body: impl AsRef<[u8]>) -> Result<Prepared, BatchError> {
        let context = Context {
            may_own: &|_, _| true,
            charge: &|_| true,
            event_type: &self.event_type,
            schema: Some((self.event_type.schema.version, &self.validator)),
            limits: self.limits,
            kind,
            flow_id: FLOW_ID,
            trace: None,
            published_by: "till-4",
            received_at: Timestamp::parse(RECEIVED_AT).unwrap(),
        };
        prepare(&Bytes::copy_from_slice(body.as_ref()), &context)
    }

    fn publish(&self, body: impl AsRef<[u8]>) -> Result<Prepared, BatchError> {
        self.send(BatchKind::Events, body)
    }

    #[track_caller]
    fn stored(&self, body: &str) -> Vec<String> {
        let records = self.publish(body).unwrap().records;
        records
            .iter()
            .map(|record| text(&record.value).unwrap().to_owned())
            .collect()
    }
}

fn text(bytes: &Option<Bytes>) -> Option<&str> {
    bytes.as_ref().map(|bytes| str::from_utf8(bytes).unwrap())
}

/// The members that `metadata` must have.
fn required() -> String {
    format!(r#""eid":"{EID}","occurred_at":"2025-02-03T05:05:00+01:00""#)
}

/// A business event. Each argument is empty, or members led by a comma.
fn business(more_metadata: &str, more: &str) -> String {
    format!(r#"{{"metadata":{{{}{more_metadata}}}{more}}}"#, required())
}
