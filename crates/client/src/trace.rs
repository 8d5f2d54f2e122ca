//! Carries OpenTelemetry's trace context in an event's `metadata.span_ctx`.

use std::collections::HashMap;

use opentelemetry::{Context, propagation::TextMapPropagator};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use serde_json::{Value, json};

/// `None` outside a trace.
pub fn current() -> Option<Value> {
    let mut fields = HashMap::new();
    TraceContextPropagator::new().inject(&mut fields);
    fields.retain(|_, value| !value.is_empty());
    (!fields.is_empty()).then(|| json!(fields))
}

pub fn of_event(metadata: &Value) -> Context {
    let fields: HashMap<String, String> = crate::views::read(&metadata["span_ctx"]);
    TraceContextPropagator::new().extract(&fields)
}
