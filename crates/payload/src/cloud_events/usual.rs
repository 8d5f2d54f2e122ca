//! The usual CloudEvent, converted straight from the scanner's tape: its attributes are strings
//! without escapes, none is the bus's own, and its data is an object. The result is that of
//! [`super::to_batch`], which takes every other event and words every refusal.

use std::fmt::Write;

use rioni_model::{limits::BatchLimits, timestamp::Timestamp};

use super::{
    Form, KEPT,
    attributes::{self, CONTENT_TYPE, SPEC_VERSION, TRACE},
    metadata,
};
use crate::{
    batch::scan::ScannedBatch,
    tape::{Kind, Node},
};

/// What an event's metadata is longer than its attributes, at most.
const ADDED_BYTES: usize = 128;

/// `None` unless the body is sound, and every event in it is a usual one.
pub fn usual_batch(
    form: &Form,
    body: &[u8],
    now: Timestamp,
    limits: BatchLimits,
) -> Option<String> {
    let is_array = match form {
        Form::Structured => false,
        Form::Batch => true,
        Form::Binary { .. } => return None,
    };
    let scanned = ScannedBatch::scan(body, limits).ok()?;
    scanned.is_strictly(is_array).then_some(())?;
    let mut batch = String::with_capacity(body.len() + scanned.events().len() * ADDED_BYTES);
    let mut parts = Parts::default();
    batch.push('[');
    for (index, event) in scanned.events().enumerate() {
        (event.sent_bytes() <= limits.event_bytes).then_some(())?;
        batch.push_str(if index == 0 { "" } else { ",\n" });
        parts.write(event.tape().root(), now, &mut batch)?;
    }
    batch.push(']');
    (batch.len() <= limits.batch_bytes).then_some(batch)
}

/// The members of `metadata.cloudevent` and of `span_ctx`, each led by a comma.
#[derive(Default)]
struct Parts {
    kept: String,
    span_ctx: String,
}

impl Parts {
    fn write(&mut self, event: Node<'_>, now: Timestamp, out: &mut String) -> Option<()> {
        self.kept.clear();
        self.span_ctx.clear();
        let mut kept_count = 0;
        for attribute in event.children() {
            let name = attribute.plain_name()?;
            if name == "data" {
                continue;
            }
            let text = attribute.plain_string()?;
            attributes::is_valid_text(name, text).then_some(())?;
            let place = match name {
                "specversion" | "time" => continue,
                "source" | "dataschema" if !attributes::is_uri_reference(text) => return None,
                CONTENT_TYPE if !attributes::is_json(text) => return None,
                _ if TRACE.contains(&name) => &mut self.span_ctx,
                _ if attributes::is_kept(name) => {
                    kept_count += 1;
                    &mut self.kept
                }
                _ => return None,
            };
            place.extend([",", attribute.text_with_key()]);
        }
        let text = |name| event.member(name)?.plain_string();
        let data = event
            .member("data")
            .filter(|it| it.kind() == Kind::Object)?;
        let is_usual = text("specversion")? == SPEC_VERSION
            && text("type").is_some()
            && kept_count <= attributes::MAX_KEPT
            && data.member("metadata").is_none();
        is_usual.then_some(())?;

        let eid = metadata::eid(text("source")?, text("id")?);
        out.extend(["{\"metadata\":{\"eid\":\"", &eid, "\",\"occurred_at\":\""]);
        match text("time") {
            Some(time) => out.push_str(time),
            None => write!(out, "{now}").ok()?,
        }
        out.push('"');
        if let Some(members) = self.span_ctx.strip_prefix(',') {
            out.extend([",\"span_ctx\":{", members, "}"]);
        }
        out.extend([",\"", KEPT, "\":{", &self.kept[1..], "}}"]);
        let members = &data.text()[1..];
        out.extend([if members == "}" { "" } else { "," }, members]);
        Some(())
    }
}
