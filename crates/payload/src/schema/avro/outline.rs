//! The JSON form of an Avro schema's events, described in JSON Schema.

use serde_json::{Map, Value, json};

use super::{AvroSchema, Rendering, json::NOT_FINITE, logical::Logical, table::Type};
use crate::schema::{Outline, dialect::Dialect};

const METADATA_TEXTS: [&str; 11] = [
    "eid",
    "occurred_at",
    "flow_id",
    "received_at",
    "version",
    "published_by",
    "event_type",
    "partition",
    "partition_compaction_key",
    "span_ctx",
    "event_owner",
];
const METADATA_LISTS: [&str; 2] = ["partition_keys", "parent_eids"];

impl AvroSchema {
    pub fn outline(&self) -> Outline {
        Outline::new(self.delivered(Rendering::ForFilters))
    }

    pub fn delivered(&self, rendering: Rendering) -> Value {
        let writer = Describer {
            schema: self,
            rendering,
        };
        let mut root = match self.root_fields() {
            Some(_) => writer.described(0),
            None => record([("value", writer.used(0))]),
        };
        if let Some(name) = self.name_for_metadata() {
            root["properties"][&name] = root["properties"]["metadata"].take();
        }
        let text = json!({"type": "string"});
        let texts = METADATA_TEXTS.map(|name| (name, text.clone()));
        let lists = METADATA_LISTS.map(|name| (name, json!({"type": "array", "items": text})));
        root["properties"]["metadata"] = record(texts.into_iter().chain(lists));
        root["properties"]["metadata"]["required"] =
            json!(["eid", "occurred_at", "version", "event_type"]);
        let names = root["properties"]
            .as_object()
            .into_iter()
            .flat_map(Map::keys);
        root["required"] = names.cloned().collect();
        root["$schema"] = Dialect::Draft2020.uri().into();
        for (node, named) in self.nodes.iter().map(Type::named).enumerate() {
            if let Some(named) = named {
                root["$defs"][&named.name] = writer.described(node);
            }
        }
        root
    }
}

fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties = Map::from_iter(
        fields
            .into_iter()
            .map(|(name, schema)| (name.to_owned(), schema)),
    );
    let required = Vec::from_iter(properties.keys());
    json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
}

struct Describer<'a> {
    schema: &'a AvroSchema,
    rendering: Rendering,
}

impl Describer<'_> {
    /// Only a named type can lead back to itself, so the nesting of the text bounds the recursion.
    fn used(&self, node: usize) -> Value {
        match self.schema.nodes[node].named() {
            Some(named) => json!({"$ref": format!("#/$defs/{}", named.name)}),
            None => self.described(node),
        }
    }

    fn described(&self, node: usize) -> Value {
        let node = &self.schema.nodes[node];
        let text = |format: &str| json!({"type": "string", "format": format});
        match (node.logical().filter(|it| self.rendering.shows(*it)), node) {
            (Some(Logical::Decimal { .. } | Logical::BigDecimal), _) => json!({"type": "number"}),
            (Some(Logical::Uuid), _) => text("uuid"),
            (Some(Logical::Date), _) => text("date"),
            (Some(Logical::Timestamp(_)), _) => text("date-time"),
            (Some(_), _) | (_, Type::Bytes(_) | Type::Fixed(..) | Type::String(_)) => {
                json!({"type": "string"})
            }
            (_, Type::Null) => json!({"type": "null"}),
            (_, Type::Boolean) => json!({"type": "boolean"}),
            (_, Type::Int(_) | Type::Long(_)) => json!({"type": "integer"}),
            // A filter that takes a number for a string is all but surely mistaken.
            (_, Type::Float | Type::Double) if self.rendering == Rendering::ForFilters => {
                json!({"type": "number"})
            }
            (_, Type::Float | Type::Double) => {
                json!({"anyOf": [{"type": "number"}, {"enum": NOT_FINITE}]})
            }
            (_, Type::Enum { symbols, .. }) => json!({"type": "string", "enum": symbols}),
            (_, Type::Array(items)) => json!({"type": "array", "items": self.used(*items)}),
            (_, Type::Map(values)) => {
                json!({"type": "object", "additionalProperties": self.used(*values)})
            }
            (_, Type::Union(branches)) => {
                json!({"anyOf": Vec::from_iter(branches.iter().map(|it| self.used(*it)))})
            }
            (_, Type::Record(_, fields)) => record(
                fields
                    .iter()
                    .map(|field| (field.name.as_str(), self.used(field.node))),
            ),
        }
    }
}
