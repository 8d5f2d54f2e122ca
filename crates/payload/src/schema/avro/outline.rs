//! The JSON form of an Avro schema's events, described in JSON Schema.

use serde_json::{Map, Value, json};

use super::{AvroSchema, table::Type};
use crate::schema::Outline;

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
        let nodes = Vec::from_iter(self.nodes.iter().map(described));
        let mut root = match self.root_fields() {
            Some(_) => nodes[0].clone(),
            None => json!({"properties": {"value": reference(0)}}),
        };
        if let Some(name) = self.name_for_metadata() {
            root["properties"][name] = root["properties"]["metadata"].take();
        }
        let text = json!({"type": "string"});
        let texts = METADATA_TEXTS.map(|name| (name, text.clone()));
        let lists = METADATA_LISTS.map(|name| (name, json!({"type": "array", "items": text})));
        root["properties"]["metadata"] = record(texts.into_iter().chain(lists));
        root["nodes"] = nodes.into();
        Outline::new(root)
    }
}

fn reference(node: usize) -> Value {
    json!({"$ref": format!("#/nodes/{node}")})
}

fn record<'a>(fields: impl Iterator<Item = (&'a str, Value)>) -> Value {
    let properties = Map::from_iter(fields.map(|(name, schema)| (name.to_owned(), schema)));
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

fn described(node: &Type) -> Value {
    match node {
        Type::Null => json!({"type": "null"}),
        Type::Boolean => json!({"type": "boolean"}),
        Type::Int | Type::Long | Type::Float | Type::Double => json!({"type": "number"}),
        Type::Bytes(_) | Type::Fixed(..) | Type::String | Type::Enum { .. } => {
            json!({"type": "string"})
        }
        Type::Array(items) => json!({"type": "array", "items": reference(*items)}),
        Type::Map(values) => json!({"type": "object", "additionalProperties": reference(*values)}),
        Type::Union(branches) => {
            json!({"anyOf": Vec::from_iter(branches.iter().copied().map(reference))})
        }
        Type::Record(_, fields) => {
            record((fields.iter()).map(|field| (field.name.as_str(), reference(field.node))))
        }
    }
}
