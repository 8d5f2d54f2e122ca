//! How Nakadi sorts subschemas into kinds. It sees only the keywords of a node's kind, and takes a
//! change of kind as breaking.

use std::fmt;

use serde_json::Value;

use super::{dialect::COMBINATORS, graph::Node};

/// For a node without a `type`, the first family with a keyword in it gives the kind.
const FAMILIES: [(&str, &[&str]); 4] = [
    (
        "array",
        &[
            "items",
            "prefixItems",
            "additionalItems",
            "unevaluatedItems",
            "minItems",
            "maxItems",
            "uniqueItems",
            "contains",
            "minContains",
            "maxContains",
        ],
    ),
    (
        "object",
        &[
            "properties",
            "required",
            "minProperties",
            "maxProperties",
            "dependencies",
            "dependentRequired",
            "dependentSchemas",
            "patternProperties",
            "additionalProperties",
            "unevaluatedProperties",
            "propertyNames",
        ],
    ),
    (
        "number",
        &[
            "minimum",
            "maximum",
            "multipleOf",
            "exclusiveMinimum",
            "exclusiveMaximum",
        ],
    ),
    ("string", &["minLength", "maxLength", "pattern", "format"]),
];

pub fn is_constraint(keyword: &str) -> bool {
    family_of(keyword).is_some()
        || COMBINATORS.contains(&keyword)
        || matches!(keyword, "type" | "enum" | "const" | "not")
}

fn family_of(keyword: &str) -> Option<&'static str> {
    FAMILIES
        .iter()
        .find(|(_, keywords)| keywords.contains(&keyword))
        .map(|&(family, _)| family)
}

#[derive(Debug, PartialEq, Eq)]
pub enum Kind<'a> {
    Enum,
    /// A combinator, and the kind of the constraints beside it.
    Combined(&'static str, Box<Kind<'a>>),
    Reference,
    Type(&'a str),
    Types(Vec<&'a str>),
    Not,
    Nothing,
    Unconstrained,
}

impl<'a> Kind<'a> {
    pub fn of(node: &'a Node) -> Self {
        if node.boolean == Some(false) {
            Self::Nothing
        } else if node.has("enum") {
            Self::Enum
        } else if let Some(keyword) = COMBINATORS.into_iter().find(|keyword| node.has(keyword)) {
            Self::Combined(keyword, Box::new(Self::beside_combinator(node)))
        } else {
            Self::beside_combinator(node)
        }
    }

    fn beside_combinator(node: &'a Node) -> Self {
        let name = |name: &'a Value| match name.as_str().unwrap_or_default() {
            "integer" => "number",
            other => other,
        };
        match node.rules.get("type") {
            _ if node.has("$ref") => Self::Reference,
            Some(Value::Array(names)) => Self::Types(names.iter().map(name).collect()),
            Some(single) => Self::Type(name(single)),
            None => match FAMILIES.iter().find(|(_, keywords)| node.has_any(keywords)) {
                Some((family, _)) => Self::Type(family),
                None if node.has("not") => Self::Not,
                None => Self::Unconstrained,
            },
        }
    }

    /// Whether Nakadi looks at this keyword in a node of this kind.
    pub fn shows(&self, keyword: &str) -> bool {
        match self {
            _ if matches!(keyword, "id" | "$id") => true,
            Self::Enum => keyword == "enum",
            Self::Combined(combinator, beside) => keyword == *combinator || beside.shows(keyword),
            Self::Reference => keyword == "$ref",
            Self::Type(name) => family_of(keyword) == Some(name),
            Self::Types(names) => family_of(keyword).is_some_and(|family| names.contains(&family)),
            Self::Not | Self::Nothing | Self::Unconstrained => false,
        }
    }
}

impl fmt::Display for Kind<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Enum => f.write_str("enum"),
            Self::Combined(keyword, beside) if **beside == Self::Unconstrained => {
                f.write_str(keyword)
            }
            Self::Combined(keyword, beside) => write!(f, "{beside} with {keyword}"),
            Self::Reference => f.write_str("$ref"),
            Self::Type(name) => f.write_str(name),
            Self::Types(names) => write!(f, "[{}]", names.join(", ")),
            Self::Not => f.write_str("not"),
            Self::Nothing => f.write_str("false"),
            Self::Unconstrained => f.write_str("unconstrained"),
        }
    }
}
