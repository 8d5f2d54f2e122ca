//! The name of an event type.

use std::{fmt, str::FromStr, sync::Arc, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::quoted;

const MAX_BYTES: usize = 255;
static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[a-zA-Z][-0-9a-zA-Z_]*(\.[0-9a-zA-Z][-0-9a-zA-Z_]*)*$").expect("a valid pattern")
});

/// The name of an event type, such as `order.placed`. Case matters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, example = "order.placed")]
pub struct EventTypeName(Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error(
    "{0} is not a valid name: use 1 to {MAX_BYTES} letters, digits, '-' and '_', starting with a \
     letter, in parts joined by dots that each start with a letter or digit"
)]
pub struct InvalidName(String);

impl EventTypeName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for EventTypeName {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        if text.len() <= MAX_BYTES && PATTERN.is_match(text) {
            Ok(Self(text.into()))
        } else {
            Err(InvalidName(quoted(text)))
        }
    }
}

impl TryFrom<String> for EventTypeName {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        text.parse()
    }
}

impl fmt::Display for EventTypeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
