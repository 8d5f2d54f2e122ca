//! Writes a stored event as a CloudEvent.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use rioni_model::{
    cursor::Position, name::EventTypeName, partitioning::KeyPath, timestamp::Timestamp,
};
use serde_json::{Map, Value};

use super::{
    KEPT,
    attributes::{self, Attributes, CONTENT_TYPE},
    data::{LAYOUT, Layout},
    headers,
    members::{each_member, is_key},
    metadata::to_attributes,
};
use crate::paths::value_at;

/// Where an event is stored.
pub struct Origin<'a> {
    pub event_type: &'a EventTypeName,
    pub partition: u32,
    pub position: Position,
    pub appended_at_ms: i64,
    /// Of a replayed dead letter: the event type that it was published to, if that is known.
    pub replay_of: Option<EventTypeName>,
}

/// The event type that enrichment has written into the event.
pub fn named_type(event: &[u8]) -> Option<EventTypeName> {
    serde_json::from_str(value_at(event, &KeyPath::parse("metadata.event_type"))?).ok()
}

enum Data<'e> {
    Json(Cow<'e, str>),
    /// The record is not a JSON object.
    Binary,
    Absent,
}

/// One JSON object on one line.
pub fn structured(event: &[u8], origin: &Origin) -> Vec<u8> {
    let (attributes, data) = split(event, origin);
    let mut out = Value::Object(attributes).to_string();
    out.pop();
    match data {
        Data::Json(json) => {
            out.push_str(",\"data\":");
            // In JSON a line can break only between tokens.
            out.extend(json.split(['\n', '\r']));
        }
        Data::Binary => out.extend([",\"data_base64\":\"", &STANDARD.encode(event), "\""]),
        Data::Absent => {}
    }
    out.push('}');
    out.into_bytes()
}

/// The headers, `content-type` among them, and the body.
pub fn binary(event: &[u8], origin: &Origin) -> (Vec<(String, String)>, Vec<u8>) {
    let (attributes, data) = split(event, origin);
    let body = match data {
        Data::Json(json) => json.into_owned().into_bytes(),
        Data::Binary => event.to_vec(),
        Data::Absent => Vec::new(),
    };
    (attributes.into_iter().map(headers::encode).collect(), body)
}

fn split<'e>(event: &'e [u8], origin: &Origin) -> (Attributes, Data<'e>) {
    let mut attributes = Attributes::new();
    let Origin {
        event_type,
        partition,
        position,
        appended_at_ms,
        replay_of,
    } = origin;
    let published_to = replay_of.as_ref().unwrap_or(event_type);
    let time = Timestamp::from_millis(*appended_at_ms);
    for (name, value) in [
        ("specversion", attributes::SPEC_VERSION.to_owned()),
        // The time sets it apart from an event of a deleted type with the same name.
        ("id", format!("{partition}.{position}.{appended_at_ms}")),
        ("source", format!("/event-types/{published_to}")),
        ("type", published_to.to_string()),
        ("time", time.to_string()),
        (CONTENT_TYPE, "application/json".to_owned()),
    ] {
        attributes.insert(name.into(), value.into());
    }
    let text = str::from_utf8(event).ok();
    let data = text.and_then(|text| lift_metadata(text, &mut attributes));
    if data.is_none() {
        attributes.insert(CONTENT_TYPE.into(), "application/octet-stream".into());
    }
    for (name, value) in [
        (attributes::EVENT_TYPE, event_type.to_string()),
        (attributes::PARTITION, partition.to_string()),
        (attributes::OFFSET, position.to_string()),
    ] {
        attributes.insert(name.into(), value.into());
    }
    (attributes, data.unwrap_or(Data::Binary))
}

/// Returns the data. `metadata` stays in it unless the attributes say all that it does.
fn lift_metadata<'e>(event: &'e str, attributes: &mut Attributes) -> Option<Data<'e>> {
    let mut metadata = None;
    let mut rest = String::with_capacity(event.len());
    rest.push('{');
    each_member(event, |key, value| {
        if metadata.is_none() && is_key(key, "metadata") {
            metadata = Some(value);
        } else {
            let comma = if rest.len() > 1 { "," } else { "" };
            rest.extend([comma, key.get(), ":", value.get()]);
        }
    })
    .ok()?;
    rest.push('}');
    let mut metadata: Option<Map<String, Value>> =
        metadata.and_then(|it| serde_json::from_str(it.get()).ok());
    let kept = metadata
        .as_mut()
        .and_then(|it| it.get_mut(KEPT)?.as_object_mut());
    let data = match kept.and_then(|kept| kept.shift_remove(LAYOUT)) {
        None => Some(Some(rest)),
        Some(layout) => layout
            .as_str()
            .and_then(Layout::named)
            .and_then(|it| it.data_of(&rest)),
    };
    let is_whole = metadata.and_then(|metadata| to_attributes(metadata, attributes));
    let data = match data.filter(|_| is_whole == Some(true)) {
        Some(None) => return Some(Data::Absent),
        Some(Some(data)) => data.into(),
        None => event.into(),
    };
    // Any producer can write `metadata.cloudevent`, and so claim another type for its JSON.
    if !attributes[CONTENT_TYPE]
        .as_str()
        .is_some_and(attributes::is_json)
    {
        attributes.insert(CONTENT_TYPE.into(), "application/json".into());
        return Some(Data::Json(event.into()));
    }
    Some(Data::Json(data))
}
