//! Who may use a resource.

use std::{collections::HashSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{errors::FieldErrors, quoted};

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

impl Authorization {
    pub fn lists_mut(&mut self) -> [&mut Vec<Attribute>; 3] {
        [&mut self.admins, &mut self.readers, &mut self.writers]
    }
}

/// An attribute as sent, before it is checked.
#[derive(Clone, Debug, Deserialize)]
pub struct AttributeDraft {
    data_type: Option<String>,
    value: Option<String>,
}

/// An authorization section as sent, before it is checked.
#[derive(Clone, Debug, Deserialize)]
pub struct AuthorizationDraft {
    pub admins: Option<Vec<AttributeDraft>>,
    pub readers: Option<Vec<AttributeDraft>>,
    pub writers: Option<Vec<AttributeDraft>>,
}

impl AuthorizationDraft {
    pub fn checked(self, errors: &mut FieldErrors) -> Authorization {
        Authorization {
            admins: checked_list("authorization.admins", self.admins, errors),
            readers: checked_list("authorization.readers", self.readers, errors),
            writers: checked_list("authorization.writers", self.writers, errors),
        }
    }
}

pub fn checked_list(
    field: &str,
    list: Option<Vec<AttributeDraft>>,
    errors: &mut FieldErrors,
) -> Vec<Attribute> {
    let list = list.unwrap_or_default();
    errors.require(!list.is_empty(), field, "must list at least one attribute");
    let mut seen = HashSet::new();
    let mut attributes = Vec::new();
    for draft in list {
        let (Some(data_type), Some(value)) = (draft.data_type, draft.value) else {
            errors.add(field, "needs data_type and value in every attribute");
            continue;
        };
        let attribute = Attribute { data_type, value };
        if !seen.insert(attribute.clone()) {
            let name = quoted(&attribute.to_string());
            errors.add(field, format!("lists {name} twice"));
        }
        attributes.push(attribute);
    }
    attributes
}

impl FromStr for Attribute {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            Some((data_type, value)) if !data_type.is_empty() && !value.is_empty() => Ok(Self {
                data_type: data_type.to_owned(),
                value: value.to_owned(),
            }),
            _ => Err(format!(
                "{} is not TYPE:VALUE, such as service:billing",
                quoted(text)
            )),
        }
    }
}

/// Who a token says that its bearer is. A queue or a webhook stores it as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// For `published_by`, the audit log and quotas.
    pub name: String,
    pub attributes: HashSet<Attribute>,
}
