//! The mapping between `metadata` and attributes, in both directions.

use std::borrow::Cow;

use rioni_model::{sha256_hex, timestamp::Timestamp};
use serde_json::{Map, Value, json};
use uuid::{Builder, Uuid};

use super::{
    KEPT,
    attributes::{self, ADDED, Attributes, CHOSEN, REQUIRED, TRACE},
};

/// Takes attributes that have passed [`attributes::check`], the required ones among them.
pub fn from_attributes(attributes: Attributes, now: Timestamp) -> Result<Value, String> {
    let text = |name| attributes.get(name).and_then(Value::as_str).unwrap_or("");
    let mut metadata = json!({"eid": eid(text("source"), text("id")), "occurred_at": now});
    let mut kept = Map::new();
    let mut span_ctx = Map::new();
    for (name, value) in attributes {
        let text = value.as_str().unwrap_or_default();
        match name.as_str() {
            "specversion" | attributes::EID | attributes::OFFSET => {}
            "time" => metadata["occurred_at"] = value,
            attributes::PARENT_EIDS => {
                let eids = text.split(',').map(str::trim);
                metadata["parent_eids"] = eids.filter(|eid| !eid.is_empty()).collect();
            }
            attributes::SPAN_CTX => span_ctx.extend(span_context(text)?),
            trace if TRACE.contains(&trace) => _ = span_ctx.insert(name, value),
            other if attributes::is_kept(other) => _ = kept.insert(name, value),
            // An event that is passed on from a bus has them. This bus sets its own.
            added if ADDED.iter().any(|(_, extension)| *extension == added) => {}
            own => {
                let chosen = CHOSEN.iter().find(|(_, extension)| *extension == own);
                let (member, _) = chosen.ok_or_else(|| {
                    let prefix = attributes::OWN_PREFIX;
                    format!("there is no attribute \"{own}\", and the prefix {prefix} is reserved")
                })?;
                metadata[*member] = value;
            }
        }
    }
    if kept.len() > attributes::MAX_KEPT {
        return Err(attributes::too_many());
    }
    if !span_ctx.is_empty() {
        metadata["span_ctx"] = span_ctx.into();
    }
    metadata[KEPT] = kept.into();
    Ok(metadata)
}

/// The id if it is a UUID, and else one that is the same whenever source and id are.
pub fn eid<'a>(source: &str, id: &'a str) -> Cow<'a, str> {
    const HYPHENATED_BYTES: usize = 36;
    if id.len() == HYPHENATED_BYTES && Uuid::try_parse(id).is_ok() {
        return id.into();
    }
    let hash = sha256_hex(&format!("{}:{source}{id}", source.len()));
    let bits = u128::from_str_radix(&hash[..32], 16).unwrap_or_default();
    Builder::from_custom_bytes(bits.to_be_bytes())
        .into_uuid()
        .to_string()
        .into()
}

fn span_context(text: &str) -> Result<Map<String, Value>, String> {
    const MAX_BYTES: usize = 64 * 1024;
    let short = Some(text).filter(|text| text.len() <= MAX_BYTES);
    let context = short.and_then(|text| serde_json::from_str::<Map<String, Value>>(text).ok());
    context
        .filter(|context| context.values().all(Value::is_string))
        .ok_or_else(|| {
            let name = attributes::SPAN_CTX;
            format!("the attribute \"{name}\" must be a JSON object of strings, of at most {MAX_BYTES} bytes")
        })
}

/// Whether every member found a place. `None` if this is not the bus's kind of `metadata`.
pub fn to_attributes(
    mut metadata: Map<String, Value>,
    attributes: &mut Attributes,
) -> Option<bool> {
    let (eid, time) = (metadata.remove("eid")?, metadata.remove("occurred_at")?);
    attributes::check("id", &eid).ok()?;
    attributes::check("time", &time).ok()?;
    attributes.insert("id".into(), eid.clone());
    attributes.insert("time".into(), time);
    let mut is_whole = true;
    for (name, value) in metadata {
        is_whole &= translate_member(&name, value, attributes).is_some();
    }
    if attributes.get("id") != Some(&eid) {
        attributes.insert(attributes::EID.into(), eid);
    }
    Some(is_whole)
}

fn translate_member(name: &str, value: Value, attributes: &mut Attributes) -> Option<()> {
    match (name, value) {
        (KEPT, Value::Object(kept)) => {
            let is_valid = |(name, value): (&String, &Value)| {
                attributes::is_kept(name) && attributes::check(name, value).is_ok()
            };
            let is_usable = kept.len() <= attributes::MAX_KEPT
                && REQUIRED.iter().all(|name| kept.contains_key(*name))
                && kept.iter().all(is_valid);
            is_usable.then(|| attributes.extend(kept))?;
        }
        ("parent_eids", Value::Array(eids)) => {
            let eids = eids.iter().map(Value::as_str);
            let eids: Vec<&str> = eids
                .map(|eid| eid.filter(|eid| !eid.is_empty() && !eid.contains(',')))
                .collect::<Option<_>>()?;
            attributes.insert(attributes::PARENT_EIDS.into(), eids.join(",").into());
        }
        ("span_ctx", Value::Object(mut context)) if context.values().all(Value::is_string) => {
            attributes.extend(TRACE.iter().filter_map(|name| context.remove_entry(*name)));
            if !context.is_empty() {
                let text = Value::Object(context).to_string();
                attributes.insert(attributes::SPAN_CTX.into(), text.into());
            }
        }
        (_, text @ Value::String(_)) => {
            let mut known = CHOSEN.iter().chain(&ADDED);
            let (_, extension) = known.find(|(member, _)| *member == name)?;
            attributes.insert((*extension).into(), text);
        }
        _ => return None,
    }
    Some(())
}
