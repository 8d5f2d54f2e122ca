//! Turns CloudEvents into a plain batch, which is then checked like any other.

use base64::{Engine, engine::general_purpose::STANDARD};
use rioni_model::{quoted, timestamp::Timestamp};
use serde_json::{Value, value::RawValue};

use super::{
    HEADER_PREFIX, KEPT,
    attributes::{self, Attributes, CONTENT_TYPE, REQUIRED, SPEC_VERSION},
    data::{LAYOUT, members_of},
    headers,
    members::{each_item, each_member},
    metadata,
};

/// Those kept in `metadata.cloudevent`, and room for those that map to other members.
const MAX_ATTRIBUTES: usize = attributes::MAX_KEPT + 32;
const BASE64: &str = "data_base64";

/// How a request carries its CloudEvents.
#[derive(Clone, Debug)]
pub enum Form {
    Structured,
    Batch,
    Binary {
        /// The attributes' names, without the prefix, and their values as sent.
        headers: Vec<(String, Vec<u8>)>,
        content_type: Option<String>,
    },
}

/// Why nothing of a request is published.
#[derive(Debug, PartialEq, Eq)]
pub enum CloudEventError {
    Malformed(String),
    Invalid(String),
    NotJson(String),
    TooLarge(String),
}

impl CloudEventError {
    fn about(mut self, subject: &str) -> Self {
        let (Self::Malformed(cause)
        | Self::Invalid(cause)
        | Self::NotJson(cause)
        | Self::TooLarge(cause)) = &mut self;
        *cause = format!("{subject} is refused: {cause}.");
        self
    }
}

impl From<serde_json::Error> for CloudEventError {
    fn from(error: serde_json::Error) -> Self {
        const MAX_CHARS: usize = 300;
        Self::Malformed(error.to_string().chars().take(MAX_CHARS).collect())
    }
}

/// A JSON array of events, of at most `limit_bytes`. `now` stands in for a missing `time`.
pub fn to_batch(
    form: &Form,
    body: &[u8],
    now: Timestamp,
    limit_bytes: usize,
) -> Result<String, CloudEventError> {
    let mut batch = BatchWriter {
        text: String::from("["),
        now,
        limit_bytes,
    };
    let the_event = |error: CloudEventError| error.about("The CloudEvent");
    match form {
        Form::Structured => utf8(body)
            .and_then(|event| batch.add_structured(event))
            .map_err(the_event)?,
        Form::Batch => batch.add_all(body)?,
        Form::Binary {
            headers,
            content_type,
        } => of_headers(headers, content_type.as_deref())
            .and_then(|attributes| batch.add(attributes, body))
            .map_err(the_event)?,
    }
    batch.text.push(']');
    Ok(batch.text)
}

struct BatchWriter {
    text: String,
    now: Timestamp,
    limit_bytes: usize,
}

impl BatchWriter {
    fn add_all(&mut self, body: &[u8]) -> Result<(), CloudEventError> {
        let the_batch = |error: CloudEventError| error.about("The batch of CloudEvents");
        let mut added = Ok(0);
        each_item(utf8(body).map_err(the_batch)?, |event| {
            if let Ok(index) = added {
                added = match self.add_structured(event.get()) {
                    Ok(()) => Ok(index + 1_usize),
                    Err(error) => Err(error.about(&format!("The CloudEvent at index {index}"))),
                };
            }
        })
        .map_err(|error| the_batch(error.into()))?;
        added.map(drop)
    }

    fn add_structured(&mut self, event: &str) -> Result<(), CloudEventError> {
        let mut attributes = Attributes::new();
        let mut data = None;
        let mut outcome = Ok(());
        each_member(event, |key, value| {
            if outcome.is_ok() {
                outcome = read_member(key, value, &mut attributes, &mut data);
            }
        })?;
        outcome?;
        attributes.retain(|_, value| !value.is_null());
        let data = data.map(RawValue::get).filter(|data| *data != "null");
        let Some(encoded) = attributes.shift_remove(BASE64) else {
            return self.add(attributes, data.unwrap_or_default().as_bytes());
        };
        if data.is_some() {
            return Err(CloudEventError::Invalid(format!(
                "it has both data and {BASE64}"
            )));
        }
        let decoded = encoded.as_str().and_then(|text| STANDARD.decode(text).ok());
        let decoded =
            decoded.ok_or_else(|| CloudEventError::Invalid(format!("{BASE64} is not Base64")))?;
        self.add(attributes, &decoded)
    }

    fn add(&mut self, attributes: Attributes, data: &[u8]) -> Result<(), CloudEventError> {
        check(&attributes, !data.trim_ascii().is_empty())?;
        let (layout, members) = members_of(utf8(data)?)?;
        let mut metadata =
            metadata::from_attributes(attributes, self.now).map_err(CloudEventError::Invalid)?;
        if let Some(layout) = layout {
            metadata[KEPT][LAYOUT] = layout.name().into();
        }
        let before = if self.text.len() > 1 { ",\n" } else { "" };
        let between = if members.is_empty() { "" } else { "," };
        let metadata = metadata.to_string();
        let parts = [before, "{\"metadata\":", &metadata, between, &members, "}"];
        let added_bytes: usize = parts.iter().map(|part| part.len()).sum();
        if self.text.len() + added_bytes >= self.limit_bytes {
            return Err(CloudEventError::TooLarge(format!(
                "with its metadata, the batch is larger than the limit of {} bytes",
                self.limit_bytes
            )));
        }
        self.text.extend(parts);
        Ok(())
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, CloudEventError> {
    str::from_utf8(bytes)
        .map_err(|_| CloudEventError::Malformed("the text is not UTF-8".to_owned()))
}

fn read_member<'a>(
    key: &RawValue,
    value: &'a RawValue,
    attributes: &mut Attributes,
    data: &mut Option<&'a RawValue>,
) -> Result<(), CloudEventError> {
    let name: String = serde_json::from_str(key.get())?;
    if name == "data" {
        return data.replace(value).map_or(Ok(()), |_| Err(twice(&name)));
    }
    // No attribute may be an array or an object, so these are not built only to be refused.
    let value = if value.get().starts_with(['[', '{']) {
        Value::Array(Vec::new())
    } else {
        serde_json::from_str(value.get())?
    };
    insert(attributes, name, value)
}

fn of_headers(
    headers: &[(String, Vec<u8>)],
    content_type: Option<&str>,
) -> Result<Attributes, CloudEventError> {
    let mut attributes = Attributes::new();
    for (name, value) in headers {
        let text = headers::decode(value).ok_or_else(|| {
            let header = quoted(&format!("{HEADER_PREFIX}{name}"));
            CloudEventError::Malformed(format!("the header {header} does not decode to UTF-8"))
        })?;
        insert(&mut attributes, name.clone(), text.into())?;
    }
    if let Some(content_type) = content_type {
        attributes.insert(CONTENT_TYPE.into(), content_type.into());
    }
    Ok(attributes)
}

fn insert(attributes: &mut Attributes, name: String, value: Value) -> Result<(), CloudEventError> {
    if attributes.contains_key(&name) {
        return Err(twice(&name));
    }
    if attributes.len() == MAX_ATTRIBUTES {
        return Err(CloudEventError::Invalid(attributes::too_many()));
    }
    attributes.insert(name, value);
    Ok(())
}

fn twice(name: &str) -> CloudEventError {
    CloudEventError::Malformed(format!("it has {} twice", quoted(name)))
}

fn check(attributes: &Attributes, has_data: bool) -> Result<(), CloudEventError> {
    if (attributes.get("specversion")).is_some_and(|version| version != SPEC_VERSION) {
        return Err(CloudEventError::Invalid(format!(
            "the attribute \"specversion\" must be \"{SPEC_VERSION}\""
        )));
    }
    let required = ["specversion"].into_iter().chain(REQUIRED);
    let missing = Vec::from_iter(required.filter(|name| !attributes.contains_key(*name)));
    if !missing.is_empty() {
        let missing = missing.join(", ");
        return Err(CloudEventError::Invalid(format!(
            "it lacks required attributes: {missing}"
        )));
    }
    attributes.iter().try_for_each(|(name, value)| {
        attributes::check(name, value).map_err(match name.as_str() {
            CONTENT_TYPE => CloudEventError::NotJson,
            _ => CloudEventError::Invalid,
        })
    })?;
    let text = |name: &str| attributes.get(name).and_then(Value::as_str);
    if has_data && !text(CONTENT_TYPE).is_none_or(attributes::is_json) {
        return Err(CloudEventError::NotJson(format!(
            "the attribute \"{CONTENT_TYPE}\" must be application/json or end in +json, since events are JSON"
        )));
    }
    let is_malformed =
        |name: &&str| text(name).is_some_and(|uri| !attributes::is_uri_reference(uri));
    match ["source", "dataschema"].into_iter().find(is_malformed) {
        Some(name) => Err(CloudEventError::Invalid(format!(
            "the attribute \"{name}\" must be a URI reference, such as /shop/orders; percent-encode spaces and the like"
        ))),
        None => Ok(()),
    }
}
