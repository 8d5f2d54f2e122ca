//! From a schema's JSON to its table, by way of `apache-avro`.

use std::panic::catch_unwind;

use rioni_model::{quoted, sha256_hex};
use serde_json::{Map, Value};

use super::{AvroSchema, MARKER, SchemaHeader, defaults, table};
use crate::schema::{SchemaError, report::one_line, text};

/// Every name repeats its namespace, so a long one would multiply.
const MAX_NAME_BYTES: usize = 255;
/// The crate's check of a default can take exponential time, and its report of a bad one recurses
/// through all names. So it gets defaults under another key, and they are checked here.
pub const DEFAULT: &str = " default";
/// The crate copies a whole type for each of its aliases.
pub const ALIASES: &str = " aliases";

pub fn parse(mut json: Value) -> Result<AvroSchema, SchemaError> {
    let digest = sha256_hex(&text::canonical(&json));
    let compiled = || {
        prepare(&mut json)?;
        let essence = text::canonical(&json);
        let parsed = catch_unwind(|| apache_avro::Schema::parse(json).map_err(|e| e.to_string()))
            .map_err(|_| "it cannot be parsed")??;
        let (nodes, canonical) = table::compile(&parsed)?;
        defaults::check(&nodes)?;
        Ok(AvroSchema {
            nodes,
            header: header(&canonical),
            essence,
            digest,
        })
    };
    compiled()
        .map_err(|cause: String| SchemaError(format!("invalid Avro schema: {}", one_line(&cause))))
}

/// The nesting of the text bounds the recursion.
fn prepare(schema: &mut Value) -> Result<(), String> {
    match schema {
        Value::Array(branches) if branches.is_empty() => return Err("a union is empty".into()),
        Value::Array(branches) => branches.iter_mut().try_for_each(prepare)?,
        Value::Object(members) => {
            prepare_members(members)?;
            let inner = match members.get("type").and_then(Value::as_str) {
                Some("array") => "items",
                Some("map") => "values",
                Some("record") => "fields",
                _ => "type",
            };
            match members.get_mut(inner) {
                Some(Value::Array(fields)) if inner == "fields" => {
                    for field in fields.iter_mut().filter_map(Value::as_object_mut) {
                        prepare_members(field)?;
                        rename(field, "default", DEFAULT);
                        field.get_mut("type").map_or(Ok(()), prepare)?;
                    }
                }
                Some(inner) => prepare(inner)?,
                None => {}
            }
            if members.len() == 1
                && let Some(only) = members.remove("type")
            {
                match only.as_str() {
                    Some("array" | "map" | "record" | "enum" | "fixed") => {
                        return Err(format!("the type {only} lacks its other members"));
                    }
                    _ => *schema = only,
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn prepare_members(members: &mut Map<String, Value>) -> Result<(), String> {
    let aliases = match members.get("aliases") {
        None | Some(Value::Null) => &[][..],
        Some(Value::Array(aliases)) if aliases.iter().all(Value::is_string) => aliases,
        Some(_) => return Err("\"aliases\" must be an array of strings".into()),
    };
    let names = ["name", "namespace"]
        .into_iter()
        .filter_map(|key| members.get(key));
    let mut names = names.chain(aliases).filter_map(Value::as_str);
    if let Some(name) = names.find(|name| name.len() > MAX_NAME_BYTES) {
        return Err(format!(
            "a name has more than {MAX_NAME_BYTES} bytes: {}",
            quoted(name)
        ));
    }
    members.remove("doc");
    rename(members, "aliases", ALIASES);
    Ok(())
}

fn rename(members: &mut Map<String, Value>, from: &str, to: &str) {
    match members.remove(from) {
        Some(value) => members.insert(to.to_owned(), value),
        None => members.remove(to),
    };
}

/// The fingerprint is the specification's CRC-64-AVRO.
fn header(canonical: &str) -> SchemaHeader {
    const EMPTY: u64 = 0xC15D_213A_A4D7_A795;
    let fingerprint = canonical.bytes().fold(EMPTY, |sum, byte| {
        (0..8).fold(sum ^ u64::from(byte), |sum, _| {
            (sum >> 1) ^ (EMPTY * (sum & 1))
        })
    });
    let mut header = SchemaHeader::default();
    header[..2].copy_from_slice(&MARKER);
    header[2..].copy_from_slice(&fingerprint.to_le_bytes());
    header
}
