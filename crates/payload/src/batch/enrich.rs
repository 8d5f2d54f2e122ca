//! Splices the bus's own `metadata` members into the producer's text.

use std::fmt::Write;

use serde_json::Value;

use super::Context;
use crate::tape::{Kind, Node};

/// The members that are set, in the order in which they are appended.
const NAMES: [&str; 6] = [
    "event_type",
    "flow_id",
    "partition",
    "published_by",
    "received_at",
    "version",
];
const PARTITION: usize = 2;

pub struct Enricher {
    /// For each of [`NAMES`], `,"name":` and the value as JSON.
    members: [(String, String); NAMES.len()],
    /// `,"span_ctx":` and the request's trace context, or nothing.
    span_ctx: String,
}

impl Enricher {
    pub fn new(context: &Context) -> Self {
        let event_type = context.event_type;
        let version = (context.schema).map_or(event_type.schema.version, |(version, _)| version);
        let values = [
            event_type.name.as_str(),
            context.flow_id,
            &event_type.partition_count.to_string(),
            context.published_by,
            &context.received_at.to_string(),
            &version.to_string(),
        ];
        let member = |n| {
            let label = format!(",\"{}\":", NAMES[n]);
            (label, Value::from(values[n]).to_string())
        };
        let span_ctx = context
            .trace
            .map(|trace| format!(",\"span_ctx\":{}", Value::from_iter(trace.fields())));
        Self {
            span_ctx: span_ctx.unwrap_or_default(),
            members: std::array::from_fn(member),
        }
    }

    /// How much an event grows at most.
    pub fn growth_bytes(&self) -> usize {
        self.members
            .iter()
            .map(|(label, value)| label.len() + value.len())
            .sum::<usize>()
            + self.span_ctx.len()
    }

    /// Appends the enriched event to `out`. `None` if the event has no `metadata` object.
    pub fn write(&mut self, event: Node<'_>, partition: u32, out: &mut String) -> Option<()> {
        let partition_value = &mut self.members[PARTITION].1;
        partition_value.clear();
        write!(partition_value, "\"{partition}\"").ok()?;

        let text = event.text();
        let metadata = event
            .member("metadata")
            .filter(|it| it.kind() == Kind::Object)?;
        let mut present = [false; NAMES.len()];
        let mut copied = 0;
        for value in metadata.children() {
            let name = value.name();
            let Some(slot) = NAMES.iter().position(|known| *known == name) else {
                continue;
            };
            present[slot] = true;
            if !is_kept(&name, value) {
                let span = value.span();
                out.push_str(&text[copied..span.start]);
                out.push_str(&self.members[slot].1);
                copied = span.end;
            }
        }
        let closing_brace = metadata.span().end - 1;
        out.push_str(&text[copied..closing_brace]);
        self.append_missing(present, out);
        // The producer's own context is closer to the event than the request's.
        if !self.span_ctx.is_empty() && metadata.member("span_ctx").is_none() {
            out.push_str(&self.span_ctx);
        }
        out.push_str(&text[closing_brace..]);
        Some(())
    }

    fn append_missing(&self, present: [bool; NAMES.len()], out: &mut String) {
        for ((label, value), present) in self.members.iter().zip(present) {
            if !present {
                let is_first = out.ends_with('{');
                out.push_str(&label[usize::from(is_first)..]);
                out.push_str(value);
            }
        }
    }
}

/// Only a flow id is the producer's to choose.
fn is_kept(name: &str, value: Node<'_>) -> bool {
    name == "flow_id" && value.as_string().is_some_and(|text| !text.is_empty())
}
