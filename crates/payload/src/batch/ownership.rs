//! Finds an event's owner, which is stored in the record's headers.

use bytes::Bytes;
use jsonschema::json::{JsonText, Node as _};
use rioni_model::{
    event_type::{EventType, SelectorType},
    partitioning::{KeyPath, key_text},
    quoted,
    record::Header,
};

use crate::{
    cloud_events::members::{each_member, is_key},
    schema::avro::{AvroSchema, Envelope},
    tape::{Kind, Node},
};

/// Both parts are copied into every record.
const MAX_OWNER_BYTES: usize = 1024;

pub struct Owners(Option<(Bytes, OwnerSource)>);

enum OwnerSource {
    Constant(Bytes),
    Path(KeyPath),
}

impl Owners {
    pub fn new(event_type: &EventType) -> Self {
        Self(event_type.event_owner_selector.as_ref().map(|selector| {
            let value = selector.value.clone().unwrap_or_default();
            let source = match selector.kind {
                SelectorType::Static => OwnerSource::Constant(value.into()),
                SelectorType::Path => OwnerSource::Path(KeyPath::parse(&value)),
                SelectorType::Metadata => OwnerSource::Path(KeyPath::parse("metadata.event_owner")),
            };
            (selector.name.clone().into(), source)
        }))
    }

    /// Checks the payload, and finds the owner. The JSON form is made only if that lies in it.
    pub fn check_avro(
        &self,
        envelope: &Envelope,
        schema: &AvroSchema,
        may_own: &dyn Fn(&str, &str) -> bool,
    ) -> Result<Vec<Header>, String> {
        let json = match &self.0 {
            Some((_, OwnerSource::Path(_))) => envelope.to_json(schema)?,
            _ => envelope
                .to_json_within(schema, Default::default(), 0)
                .map(|_| b"{}".to_vec())?,
        };
        self.headers_of_text(&json, may_own)
    }

    /// For an event that is still text. Parsed whole, it could take many times its length.
    pub fn headers_of_text(
        &self,
        event: &[u8],
        may_own: &dyn Fn(&str, &str) -> bool,
    ) -> Result<Vec<Header>, String> {
        self.headers_by(may_own, |path| {
            let event = str::from_utf8(event).ok()?;
            let found = path.segments().iter().try_fold(event, |object, name| {
                let mut found = None;
                each_member(object, |key, value| {
                    found = found.or(is_key(key, name).then(|| value.get()));
                })
                .ok()?;
                found
            });
            // No owner within the limit is written that long.
            match found.filter(|text| *text != "null") {
                Some(text) if text.len() > 64 * MAX_OWNER_BYTES => Some(text.to_owned()),
                Some(text) => Some(key_text(
                    &JsonText::parse(text.as_bytes()).ok()?.root().to_value(),
                )),
                None => None,
            }
        })
    }

    pub fn headers(
        &self,
        event: Node<'_>,
        may_own: &dyn Fn(&str, &str) -> bool,
    ) -> Result<Vec<Header>, String> {
        self.headers_by(may_own, |path| {
            let found = event
                .at_path(path)
                .filter(|value| value.kind() != Kind::Null)?;
            Some(key_text(&found.to_value()))
        })
    }

    /// An event without its owner is refused: stored, it would be open to every reader.
    fn headers_by(
        &self,
        may_own: &dyn Fn(&str, &str) -> bool,
        find: impl FnOnce(&KeyPath) -> Option<String>,
    ) -> Result<Vec<Header>, String> {
        let Some((data_type, source)) = &self.0 else {
            return Ok(Vec::new());
        };
        let value = match source {
            OwnerSource::Constant(value) => value.clone(),
            OwnerSource::Path(path) => {
                let found = find(path).ok_or_else(|| {
                    format!(
                        "#: the event has no owner at {}, which event_owner_selector names",
                        quoted(&path.segments().join("."))
                    )
                })?;
                found.into()
            }
        };
        if data_type.len() + value.len() > MAX_OWNER_BYTES {
            return Err(format!(
                "#: the event's owner is longer than {MAX_OWNER_BYTES} bytes"
            ));
        }
        let text = String::from_utf8_lossy;
        if !may_own(&text(data_type), &text(&value)) {
            let owner = format!("{}:{}", text(data_type), text(&value));
            return Err(format!(
                "#: the caller may not write events of the owner {}",
                quoted(&owner)
            ));
        }
        Ok(Header::of_owner(data_type.clone(), value).into())
    }
}
