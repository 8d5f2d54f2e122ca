//! Finds the definitions in a file or a folder.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use rioni_client::views::{EventType, Subscription};
use rioni_terminal::{exit::BadInput, input};
use serde_json::Value;
use walkdir::WalkDir;

use super::subscription;
use crate::commands::schema_file;

const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];
/// A file with one of these is a schema that nothing refers to yet.
const OF_SCHEMAS: [&str; 9] = [
    "$schema",
    "$id",
    "$ref",
    "$defs",
    "definitions",
    "type",
    "properties",
    "oneOf",
    "allOf",
];

/// Each with the file that it is from.
#[derive(Default)]
pub struct Definitions {
    pub event_types: Vec<(PathBuf, EventType)>,
    pub subscriptions: Vec<(PathBuf, Subscription)>,
}

pub fn read(path: &Path) -> anyhow::Result<Definitions> {
    let mut found = Definitions::default();
    let mut schemas = Vec::new();
    let mut others = Vec::new();
    let mut defined_in = HashMap::new();
    for file in list(path)? {
        let documents = input::documents(&file)?.into_iter();
        let documents = documents.flat_map(|it| match it {
            Value::Array(list) => list,
            one => vec![one],
        });
        for mut json in documents {
            let has = |member: &str| json.get(member).is_some();
            let name = if has("event_types") {
                let wanted = Subscription { json };
                let name = format!("the subscription {}", subscription::name(&wanted));
                found.subscriptions.push((file.clone(), wanted));
                name
            } else if schema_file::is_definition(&json) {
                schema_file::complete(&mut json, &file, &mut schemas)
                    .with_context(|| file.display().to_string())?;
                let wanted = EventType { json };
                let name = format!("the event type {}", wanted.name());
                found.event_types.push((file.clone(), wanted));
                name
            } else {
                others.extend((!OF_SCHEMAS.into_iter().any(has)).then(|| file.clone()));
                continue;
            };
            if let Some(first) = defined_in.insert(name.clone(), file.clone()) {
                return Err(BadInput(format!(
                    "{name} is defined twice, in {} and in {}",
                    first.display(),
                    file.display()
                ))
                .into());
            }
        }
    }
    let is_schema = |file: &PathBuf| {
        file.canonicalize()
            .is_ok_and(|file| schemas.contains(&file))
    };
    if let Some(file) = others.iter().find(|file| !is_schema(file)) {
        let cause = "is no event type, which has a name and a schema; no subscription, which has event_types; and no schema";
        return Err(BadInput(format!("{} {cause}", file.display())).into());
    }
    ensure!(
        !defined_in.is_empty(),
        BadInput(format!(
            "{} holds no event type and no subscription",
            path.display()
        ))
    );
    Ok(found)
}

/// In the order of their names, without hidden files and folders.
fn list(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    let mut files = Vec::new();
    for entry in entries
        .filter_entry(|it| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let file = entry
            .map_err(|error| BadInput(error.to_string()))?
            .into_path();
        let is_readable = file.extension().is_some_and(|it| {
            EXTENSIONS
                .iter()
                .any(|known| it.eq_ignore_ascii_case(known))
        });
        files.extend((is_readable && file.is_file()).then_some(file));
    }
    Ok(files)
}
