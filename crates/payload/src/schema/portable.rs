//! Restates an effective schema in draft 7, the one that all AsyncAPI tools read.

use serde_json::{Map, Value, json};

use super::dialect::{Dialect, Holds};

/// Keywords without subschemas, whose values every draft's meta-schema has checked.
const RULES: &[&str] = &[
    "type",
    "enum",
    "const",
    "default",
    "required",
    "pattern",
    "uniqueItems",
    "multipleOf",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
    "dependentRequired",
];
const TEXTS: &[&str] = &["title", "description", "format", "$comment"];
const FLAGS: &[&str] = &["deprecated", "readOnly", "writeOnly"];

pub fn document(mut effective: Value, dialect: Dialect, place: &str) -> Value {
    let definitions = (effective.as_object_mut())
        .and_then(|root| root.shift_remove(dialect.definitions_keyword()));
    let writer = Draft7Writer { dialect, place };
    let mut root = writer.schema(effective);
    if let Some(definitions) = definitions {
        root["definitions"] = writer.subschemas(Holds::Named, definitions);
    }
    root
}

struct Draft7Writer<'a> {
    dialect: Dialect,
    place: &'a str,
}

impl Draft7Writer<'_> {
    fn schema(&self, schema: Value) -> Value {
        let Value::Object(keywords) = schema else {
            return schema;
        };
        let mut written = Map::new();
        let mut parts = Vec::new();
        for (keyword, value) in keywords {
            if let Some((_, holds)) = self.dialect.applicator(&keyword) {
                written.insert(keyword, self.subschemas(holds, value));
            } else if keyword == "$ref" {
                let name = value.as_str().and_then(|target| target.rsplit('/').next());
                let target = format!("{}/definitions/{}", self.place, name.unwrap_or_default());
                parts.push(json!({"$ref": target}));
            } else if keyword == "enum" && value == json!([]) {
                parts.push(json!({"not": {}}));
            } else if is_understood(&keyword, &value) {
                written.insert(keyword, value);
            }
        }
        restate_bounds(&mut written);
        restate_tuple(&mut written);
        hide_ref_as_a_name(&mut written, &mut parts);
        for keyword in ["dependentRequired", "dependentSchemas"] {
            let dependencies = written.shift_remove(keyword);
            parts.extend(dependencies.map(|all| json!({"dependencies": all})));
        }
        // In draft 7 a `$ref` hides what stands beside it, and a root gets `definitions`.
        for part in parts {
            match written.entry("allOf").or_insert(json!([])) {
                Value::Array(all) => all.push(part),
                other => *other = json!([part]),
            }
        }
        written.into()
    }

    fn subschemas(&self, holds: Holds, value: Value) -> Value {
        match (holds, value) {
            (Holds::Named, Value::Object(named)) => named
                .into_iter()
                .map(|(name, schema)| (name, self.schema(schema)))
                .collect(),
            (_, Value::Array(list)) => list.into_iter().map(|item| self.schema(item)).collect(),
            (_, one) => self.schema(one),
        }
    }
}

/// An unknown keyword may mean something to AsyncAPI, and be of the wrong type for it.
fn is_understood(keyword: &str, value: &Value) -> bool {
    let fits = RULES.contains(&keyword)
        || TEXTS.contains(&keyword) && value.is_string()
        || FLAGS.contains(&keyword) && value.is_boolean()
        || keyword == "examples" && value.is_array();
    fits && !has_ref(value)
}

/// Tools follow a `$ref` wherever it stands, even in data, and even to another host.
fn has_ref(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_ref),
        Value::Object(members) => members.contains_key("$ref") || members.values().any(has_ref),
        _ => false,
    }
}

fn hide_ref_as_a_name(written: &mut Map<String, Value>, parts: &mut Vec<Value>) {
    let mut take = |keyword: &str| {
        written
            .get_mut(keyword)?
            .as_object_mut()?
            .shift_remove("$ref")
    };
    let property = take("properties");
    // As a pattern, it matches no name.
    take("patternProperties");
    for dependency in ["dependencies", "dependentSchemas"]
        .into_iter()
        .filter_map(take)
    {
        let then = match dependency {
            names @ Value::Array(_) => json!({"required": names}),
            schema => schema,
        };
        parts.push(json!({"if": {"type": "object", "required": ["$ref"]}, "then": then}));
    }
    if let Some(property) = property {
        let patterns = written.entry("patternProperties").or_insert(json!({}));
        patterns["^[$]ref$"] = property;
    }
}

/// Draft 4 has a flag beside the bound.
fn restate_bounds(written: &mut Map<String, Value>) {
    for (flag, bound) in [
        ("exclusiveMinimum", "minimum"),
        ("exclusiveMaximum", "maximum"),
    ] {
        if let Some(is_exclusive) = written.get(flag).and_then(Value::as_bool) {
            written.shift_remove(flag);
            if is_exclusive && let Some(limit) = written.shift_remove(bound) {
                written.insert(flag.into(), limit);
            }
        }
    }
}

fn restate_tuple(written: &mut Map<String, Value>) {
    if let Some(first) = written.shift_remove("prefixItems")
        && let Some(rest) = written.insert("items".into(), first)
    {
        written.insert("additionalItems".into(), rest);
    }
}
