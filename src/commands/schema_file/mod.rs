//! A schema from a file, in the form that the API takes.

mod bundle;

use std::path::{Path, PathBuf};

use anyhow::ensure;
use rioni_terminal::{exit::BadInput, input};
use serde_json::{Value, json};

/// An object with `type` and `schema`. The files that it has read are added to `read`.
pub fn load(path: &Path, read: &mut Vec<PathBuf>) -> anyhow::Result<Value> {
    read.extend(path.canonicalize());
    // Its root need not be an object.
    if is_avro(path) {
        return Ok(json!({"type": "avro_schema", "schema": input::text(path)?}));
    }
    let schema = input::document(path)?;
    let misplaced = || {
        BadInput(format!(
            "{} is an event type's definition, and no schema",
            path.display()
        ))
    };
    ensure!(!is_definition(&schema), misplaced());
    Ok(match schema["type"] == "record" {
        true => json!({"type": "avro_schema", "schema": schema}),
        false => json!({"type": "json_schema", "schema": bundle::bundle(schema, path, read)?}),
    })
}

/// The schema in a file that holds either one or an event type's definition.
pub fn load_either(path: &Path) -> anyhow::Result<Value> {
    match (!is_avro(path))
        .then(|| input::document(path))
        .transpose()?
    {
        Some(mut definition) if is_definition(&definition) => {
            complete(&mut definition, path, &mut Vec::new())?;
            Ok(definition["schema"].take())
        }
        _ => load(path, &mut Vec::new()),
    }
}

fn is_avro(path: &Path) -> bool {
    path.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("avsc"))
}

pub fn is_definition(document: &Value) -> bool {
    document["schema"].is_object()
        && (document["name"].is_string() || document["owning_application"].is_string())
}

/// Loads what an event type's definition refers to: the file in `schema.file`, or the `$ref`s of its schema.
pub fn complete(
    definition: &mut Value,
    path: &Path,
    read: &mut Vec<PathBuf>,
) -> anyhow::Result<()> {
    let Some(Value::Object(schema)) = definition.get_mut("schema") else {
        return Ok(());
    };
    match (schema.shift_remove("file"), schema.get_mut("schema")) {
        (Some(Value::String(file)), None) => {
            let loaded = load(&path.with_file_name(file), read)?;
            schema.entry("type").or_insert(loaded["type"].clone());
            schema.insert("schema".into(), loaded["schema"].clone());
        }
        (Some(_), _) => {
            let cause = "schema.file must be a path, and cannot stand beside schema.schema";
            return Err(BadInput(format!("{}: {cause}", path.display())).into());
        }
        (None, Some(inline @ Value::Object(_))) => {
            *inline = bundle::bundle(inline.take(), path, read)?
        }
        (None, _) => {}
    }
    Ok(())
}
