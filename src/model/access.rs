//! Who may use a resource.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One kind of caller, such as the `service` named `billing`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Attribute {
    #[schema(example = "service")]
    pub data_type: String,
    #[schema(example = "billing")]
    pub value: String,
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.data_type, self.value)
    }
}

/// Who may manage, read and write. The lists are independent: an admin is not thereby a reader.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Authorization {
    pub admins: Vec<Attribute>,
    pub readers: Vec<Attribute>,
    pub writers: Vec<Attribute>,
}
