//! Finds an event's owner, which is stored in the record's headers.

use bytes::Bytes;
use jsonschema::json::{JsonText, JsonTextNode, Node};

use super::node;
use crate::{
    log::Header,
    model::{
        event_type::{EventType, SelectorType},
        partitioning::{KeyPath, key_text},
        quoted,
    },
};

/// Both parts are copied into every record.
const MAX_OWNER_BYTES: usize = 1024;

pub struct Owners(Option<(Bytes, Source)>);

enum Source {
    Constant(Bytes),
    Path(KeyPath),
}

impl Owners {
    pub fn new(event_type: &EventType) -> Self {
        Self(event_type.event_owner_selector.as_ref().map(|selector| {
            let value = selector.value.clone().unwrap_or_default();
            let source = match selector.kind {
                SelectorType::Static => Source::Constant(value.into()),
                SelectorType::Path => Source::Path(KeyPath::parse(&value)),
                SelectorType::Metadata => Source::Path(KeyPath::parse("metadata.event_owner")),
            };
            (selector.name.clone().into(), source)
        }))
    }

    /// For an event that is still text, and need not be parsed unless there is a selector.
    pub fn headers_of_text(
        &self,
        event: &[u8],
        may_own: &dyn Fn(&str, &str) -> bool,
    ) -> Result<Vec<Header>, String> {
        if self.0.is_none() {
            return Ok(Vec::new());
        }
        let document = JsonText::parse(event).map_err(|error| format!("#: {error}"))?;
        self.headers(document.root(), may_own)
    }

    /// An event without its owner is refused: stored, it would be open to every reader.
    pub fn headers(
        &self,
        event: JsonTextNode<'_>,
        may_own: &dyn Fn(&str, &str) -> bool,
    ) -> Result<Vec<Header>, String> {
        let Some((data_type, source)) = &self.0 else {
            return Ok(Vec::new());
        };
        let value = match source {
            Source::Constant(value) => value.clone(),
            Source::Path(path) => {
                let found = node::at_path(event, path).filter(|value| !value.is_null());
                let found = found.ok_or_else(|| {
                    format!(
                        "#: the event has no owner at {}, which event_owner_selector names",
                        quoted(&path.segments().join("."))
                    )
                })?;
                key_text(&found.to_value()).into()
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
