//! The drafts of JSON Schema, and the keywords that each one has.

use rioni_model::schema_version::SchemaDialect;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dialect {
    Draft4,
    Draft6,
    Draft7,
    Draft2019,
    Draft2020,
}

use Dialect::{Draft4, Draft6, Draft7, Draft2019, Draft2020};

/// How a keyword holds its subschemas.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    One,
    List,
    OneOrList,
    Named,
}

/// Each keyword with subschemas, and the first and last draft that has it.
const APPLICATORS: &[(&str, Holds, Dialect, Dialect)] = &[
    ("properties", Holds::Named, Draft4, Draft2020),
    ("patternProperties", Holds::Named, Draft4, Draft2020),
    ("additionalProperties", Holds::One, Draft4, Draft2020),
    ("dependencies", Holds::Named, Draft4, Draft2020),
    ("items", Holds::OneOrList, Draft4, Draft2019),
    ("items", Holds::One, Draft2020, Draft2020),
    ("additionalItems", Holds::One, Draft4, Draft2019),
    ("allOf", Holds::List, Draft4, Draft2020),
    ("anyOf", Holds::List, Draft4, Draft2020),
    ("oneOf", Holds::List, Draft4, Draft2020),
    ("not", Holds::One, Draft4, Draft2020),
    ("contains", Holds::One, Draft6, Draft2020),
    ("propertyNames", Holds::One, Draft6, Draft2020),
    ("if", Holds::One, Draft7, Draft2020),
    ("then", Holds::One, Draft7, Draft2020),
    ("else", Holds::One, Draft7, Draft2020),
    ("dependentSchemas", Holds::Named, Draft2019, Draft2020),
    ("unevaluatedProperties", Holds::One, Draft2019, Draft2020),
    ("unevaluatedItems", Holds::One, Draft2019, Draft2020),
    ("prefixItems", Holds::List, Draft2020, Draft2020),
];

/// Constraints without subschemas that came after draft 4.
const LATER_RULES: &[(&str, Dialect)] = &[
    ("const", Draft6),
    ("dependentRequired", Draft2019),
    ("minContains", Draft2019),
    ("maxContains", Draft2019),
];

pub const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

impl Dialect {
    const ALL: [Self; 5] = [Draft4, Draft6, Draft7, Draft2019, Draft2020];

    /// The draft that `$schema` names, in any usual spelling. `None` if it is absent or unknown.
    pub fn named_in(schema: &Value) -> Option<Self> {
        let essence = |uri: &str| {
            let uri = uri.trim().to_ascii_lowercase();
            let rest = uri.split_once("://").map_or(&*uri, |(_, rest)| rest);
            rest.trim_start_matches("www.").replace("draft-0", "draft-")
        };
        let named = essence(schema.get("$schema")?.as_str()?);
        let is_named = |dialect: &Self| {
            let known = essence(dialect.uri());
            named.starts_with(known.trim_end_matches('#').trim_end_matches("schema"))
        };
        Self::ALL.into_iter().find(is_named)
    }

    /// `None` for Nakadi's way, which leaves it to the schema.
    pub fn of(stored: SchemaDialect) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.stored() == stored)
    }

    pub fn stored(self) -> SchemaDialect {
        match self {
            Draft4 => SchemaDialect::Draft4,
            Draft6 => SchemaDialect::Draft6,
            Draft7 => SchemaDialect::Draft7,
            Draft2019 => SchemaDialect::Draft2019,
            Draft2020 => SchemaDialect::Draft2020,
        }
    }

    pub fn uri(self) -> &'static str {
        match self {
            Draft4 => "http://json-schema.org/draft-04/schema#",
            Draft6 => "http://json-schema.org/draft-06/schema#",
            Draft7 => "http://json-schema.org/draft-07/schema#",
            Draft2019 => "https://json-schema.org/draft/2019-09/schema",
            Draft2020 => "https://json-schema.org/draft/2020-12/schema",
        }
    }

    /// Whether the draft is newer than Nakadi, so that Nakadi's quirks do not apply to it.
    pub fn is_modern(self) -> bool {
        self >= Draft2019
    }

    pub fn id_keyword(self) -> &'static str {
        if self == Draft4 { "id" } else { "$id" }
    }

    pub fn definitions_keyword(self) -> &'static str {
        if self.is_modern() {
            "$defs"
        } else {
            "definitions"
        }
    }

    pub fn is_reference(self, keyword: &str) -> bool {
        matches!(
            (keyword, self),
            ("$ref", _) | ("$recursiveRef", Draft2019) | ("$dynamicRef", Draft2020)
        )
    }

    pub fn applicator(self, keyword: &str) -> Option<(&'static str, Holds)> {
        APPLICATORS
            .iter()
            .find(|&&(name, _, first, last)| name == keyword && (first..=last).contains(&self))
            .map(|&(name, holds, ..)| (name, holds))
    }

    /// Whether the keyword is a constraint in another draft, and nothing in this one.
    pub fn lacks(self, keyword: &str) -> bool {
        let applies_elsewhere = APPLICATORS.iter().any(|&(name, ..)| name == keyword);
        (applies_elsewhere && self.applicator(keyword).is_none())
            || LATER_RULES
                .iter()
                .any(|&(name, first)| name == keyword && self < first)
    }

    /// Checks the types of the keywords' values against the draft's meta-schema.
    pub fn check_keywords(self, schema: &Value) -> Result<(), jsonschema::ValidationError<'_>> {
        match self {
            Draft4 => jsonschema::draft4::meta::validate(schema),
            Draft6 => jsonschema::draft6::meta::validate(schema),
            Draft7 => jsonschema::draft7::meta::validate(schema),
            Draft2019 => jsonschema::draft201909::meta::validate(schema),
            Draft2020 => jsonschema::draft202012::meta::validate(schema),
        }
    }
}
