//! Event types to publish to.

use std::sync::Arc;

use bytes::Bytes;
use rioni_model::{
    event_type::EventType, limits::BatchLimits, timestamp::Timestamp, trace_context::TraceContext,
};
use rioni_payload::{
    PayloadFormat,
    batch::{BatchError, BatchKind, Checker, Context, Prepared, Versions, prepare},
    schema::{Schema, TypeSettings, Validator, avro::AvroSchema},
};
use serde_json::json;

pub const NOW: &str = "2025-02-03T04:05:06.070Z";
pub const FLOW_ID: &str = "flow \"7\"";
pub const PARTITIONS: u32 = 12;
pub const LIMITS: BatchLimits = BatchLimits {
    event_bytes: 999_000,
    batch_bytes: 64 << 20,
    batch_events: 100_000,
    nesting: 128,
};

/// A type whose own schema admits every event.
pub struct OpenType {
    pub definition: EventType,
    validator: Validator,
}

impl OpenType {
    pub fn new(category: &str) -> Self {
        let definition: EventType = serde_json::from_value(json!({
            "name": "shop.order", "owning_application": "shop", "category": category,
            "enrichment_strategies": [], "partition_strategy": "random",
            "partition_count": PARTITIONS, "partition_key_fields": [],
            "ordering_key_fields": [], "ordering_instance_ids": [],
            "cleanup_policy": "delete", "compatibility_mode": "forward",
            "schema": {"type": "json_schema", "schema": "{}", "version": "1.2.0", "created_at": NOW},
            "options": {"retention_time": 1000}, "annotations": {}, "labels": {},
            "created_at": NOW, "updated_at": NOW,
        }))
        .unwrap();
        let envelope = TypeSettings {
            name: &definition.name,
            category: definition.category,
            mode: definition.compatibility_mode,
            compacted: false,
            for_copies: false,
        };
        let validator = Schema::parse("{}", Default::default())
            .unwrap()
            .compile(envelope)
            .unwrap();
        Self {
            definition,
            validator,
        }
    }

    /// Publishes under the given definition, which is this type's with other settings.
    pub fn publish(
        &self,
        event_type: &EventType,
        trace: Option<&TraceContext>,
        body: &[u8],
    ) -> Result<Prepared, BatchError> {
        prepare(
            &Bytes::copy_from_slice(body),
            &self.context(event_type, trace),
        )
    }

    /// Publishes as if this were the type's only schema, and returns the stored values.
    pub fn publish_to_avro(
        &self,
        schema: &Arc<AvroSchema>,
        format: PayloadFormat,
        body: &[u8],
    ) -> Option<Vec<Bytes>> {
        let context = Context {
            schema: None,
            ..self.context(&self.definition, None)
        };
        let version = self.definition.schema.version.to_string();
        let versions = Versions([(version, Some(Checker::Avro(schema.clone())))].into());
        let prepared = format.prepare(&Bytes::copy_from_slice(body), &context, &versions);
        let records = prepared.ok()?.records.into_iter();
        Some(records.map(|record| record.value.unwrap()).collect())
    }

    fn context<'a>(
        &'a self,
        event_type: &'a EventType,
        trace: Option<&'a TraceContext>,
    ) -> Context<'a> {
        Context {
            event_type,
            schema: Some((event_type.schema.version, &self.validator)),
            limits: LIMITS,
            kind: BatchKind::Events,
            flow_id: FLOW_ID,
            trace,
            published_by: "till-4",
            may_own: &|_, _| true,
            charge: &|_| true,
            received_at: Timestamp::parse(NOW).unwrap(),
        }
    }
}
