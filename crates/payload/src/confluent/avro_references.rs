//! Makes one Avro schema of several: each named type is defined where it is first used.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

/// A chain of references is written as types within types.
const MAX_DEPTH: usize = 200;

#[derive(Default)]
struct Inliner {
    /// By full name. Within each, other named types are only named.
    definitions: HashMap<String, Map<String, Value>>,
    written: HashSet<String>,
    keeps_defaults: bool,
}

pub fn inline<'a>(
    root: &Value,
    referenced: impl Iterator<Item = &'a Value>,
    keeps_defaults: bool,
) -> Result<Value, String> {
    let mut inliner = Inliner {
        keeps_defaults,
        ..Inliner::default()
    };
    let mut root = root.clone();
    inliner.take_apart(&mut root, "");
    referenced.for_each(|schema| inliner.take_apart(&mut schema.clone(), ""));
    inliner.put_together(&mut root, 0)?;
    Ok(root)
}

impl Inliner {
    /// Leaves a full name in the place of each named type. The text's nesting bounds the recursion.
    fn take_apart(&mut self, schema: &mut Value, namespace: &str) {
        let members = match schema {
            Value::String(name) if !is_primitive(name) => {
                return *name = full_name(name, namespace);
            }
            Value::Array(branches) => {
                return branches
                    .iter_mut()
                    .for_each(|branch| self.take_apart(branch, namespace));
            }
            Value::Object(members) => members,
            _ => return,
        };
        let text = |member: &str| members.get(member).and_then(Value::as_str);
        let Some(name) = text("name").filter(|_| is_named(text("type"))) else {
            return inner_types(members).for_each(|inner| self.take_apart(inner, namespace));
        };
        let name = full_name(name, text("namespace").unwrap_or(namespace));
        let own_namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        inner_types(members).for_each(|inner| self.take_apart(inner, own_namespace));
        if !self.keeps_defaults {
            fields(members).for_each(|field| _ = field.remove("default"));
        }
        members.insert("name".to_owned(), name.as_str().into());
        members.insert("namespace".to_owned(), own_namespace.into());
        self.definitions
            .entry(name.clone())
            .or_insert(std::mem::take(members));
        *schema = name.into();
    }

    fn put_together(&mut self, schema: &mut Value, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("its types lie more than {MAX_DEPTH} deep"));
        }
        if let Value::String(name) = schema {
            // A name without a namespace may also mean a type that has none.
            let bare = name.rsplit('.').next().unwrap_or_default().to_owned();
            if !self.knows(name) && self.knows(&bare) {
                // Without the dot, it would get the namespace around it again.
                *name = match self.written.contains(&bare) {
                    true => format!(".{bare}"),
                    false => bare,
                };
            }
            if let Some(definition) = self.definitions.remove(name) {
                self.written.insert(name.clone());
                *schema = definition.into();
            }
        }
        match schema {
            Value::Array(branches) => {
                (branches.iter_mut()).try_for_each(|it| self.put_together(it, depth + 1))
            }
            Value::Object(members) => {
                inner_types(members).try_for_each(|it| self.put_together(it, depth + 1))
            }
            _ => Ok(()),
        }
    }

    fn knows(&self, name: &str) -> bool {
        self.definitions.contains_key(name) || self.written.contains(name)
    }
}

fn is_primitive(name: &str) -> bool {
    [
        "null", "boolean", "int", "long", "float", "double", "bytes", "string",
    ]
    .contains(&name)
}

fn is_named(kind: Option<&str>) -> bool {
    matches!(kind, Some("record" | "enum" | "fixed"))
}

fn full_name(name: &str, namespace: &str) -> String {
    match name.contains('.') || namespace.is_empty() {
        true => name.to_owned(),
        false => format!("{namespace}.{name}"),
    }
}

fn fields(record: &mut Map<String, Value>) -> impl Iterator<Item = &mut Map<String, Value>> {
    let fields = record.get_mut("fields").and_then(Value::as_array_mut);
    fields
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut)
}

fn inner_types(schema: &mut Map<String, Value>) -> impl Iterator<Item = &mut Value> {
    let member = match schema.get("type").and_then(Value::as_str) {
        Some("record") => {
            return Vec::from_iter(fields(schema).filter_map(|field| field.get_mut("type")))
                .into_iter();
        }
        Some("enum" | "fixed") => return Vec::new().into_iter(),
        Some("array") => "items",
        Some("map") => "values",
        _ => "type",
    };
    Vec::from_iter(schema.get_mut(member)).into_iter()
}
