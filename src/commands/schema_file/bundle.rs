//! Copies the files that a JSON Schema refers to into its definitions, since the server fetches nothing.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use anyhow::ensure;
use percent_encoding::percent_decode_str;
use rioni_payload::schema::named_dialect;
use rioni_terminal::{exit::BadInput, input};
use serde_json::{Map, Value};

const MAX_FILES: usize = 1000;
const EXTENSIONS: [&str; 4] = ["", ".json", ".yaml", ".yml"];
/// Keywords whose values are events, or parts of them, and no schemas.
const DATA: [&str; 5] = ["const", "default", "enum", "example", "examples"];
/// Keywords whose members have the user's names.
const BY_NAME: [&str; 6] = [
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];

struct Bundler {
    keyword: &'static str,
    /// Each file's pointer in the bundle.
    places: HashMap<PathBuf, String>,
    names: HashSet<String>,
    /// The files that are still to be read, with their names.
    pending: Vec<(PathBuf, String)>,
}

/// `path` is the file that the schema is written in. The files that are copied are added to `read`.
pub fn bundle(mut root: Value, path: &Path, read: &mut Vec<PathBuf>) -> anyhow::Result<Value> {
    let keyword = if root.get("$defs").is_some() {
        "$defs"
    } else {
        "definitions"
    };
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut bundler = Bundler {
        keyword,
        places: HashMap::from([(path.clone(), String::new())]),
        names: root[keyword]
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .cloned()
            .collect(),
        pending: Vec::new(),
    };
    bundler.redirect(&mut root, &path)?;
    while let Some((file, name)) = bundler.pending.pop() {
        let mut part = input::document(&file)?;
        if let Some(dialect) = named_dialect(&part) {
            let whole = named_dialect(&root).unwrap_or(dialect);
            let mixed = || {
                BadInput(format!(
                    "{} is in the draft {dialect}, and {} in {whole}",
                    file.display(),
                    path.display()
                ))
            };
            ensure!(dialect == whole, mixed());
            // The part would otherwise be read in whatever draft the root is taken for.
            root["$schema"] = root.get("$schema").unwrap_or(&part["$schema"]).clone();
        }
        if let Value::Object(members) = &mut part {
            members.retain(|keyword, _| !matches!(keyword.as_str(), "$schema" | "$id" | "id"));
        }
        bundler.redirect(&mut part, &file)?;
        ensure!(
            root.get(keyword).is_none_or(Value::is_object),
            BadInput(format!("{keyword} must be an object"))
        );
        root[keyword][name] = part;
        read.push(file);
    }
    Ok(root)
}

impl Bundler {
    /// Points each `$ref` of a file's schema to the place that its target has in the bundle.
    fn redirect(&mut self, schema: &mut Value, file: &Path) -> anyhow::Result<()> {
        let mut inner_ids = HashSet::new();
        each_subschema(schema, &mut |members| {
            let id = ["$id", "id"]
                .into_iter()
                .find_map(|keyword| members.get(keyword)?.as_str());
            inner_ids.extend(id.map(|id| {
                id.trim_end_matches('#')
                    .rsplit('/')
                    .next()
                    .unwrap_or(id)
                    .to_owned()
            }));
            Ok(())
        })?;
        each_subschema(schema, &mut |members| {
            let Some(Value::String(reference)) = members.get_mut("$ref") else {
                return Ok(());
            };
            let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
            let target = match find(file, address) {
                Some(target) => target,
                // The server resolves an `$id`, and says that it fetches no URL.
                None if address.contains(':')
                    || inner_ids.contains(address.rsplit('/').next().unwrap_or(address)) =>
                {
                    return Ok(());
                }
                None => {
                    let cause = format!(
                        "{}: there is no file for the $ref {reference:?}",
                        file.display()
                    );
                    return Err(BadInput(cause).into());
                }
            };
            let place = self.place_of(target)?;
            if !(address.is_empty() && place.is_empty()) {
                let is_anchor = !fragment.is_empty() && !fragment.starts_with('/');
                *reference = format!("#{}{fragment}", if is_anchor { "" } else { &place });
            }
            Ok(())
        })
    }

    fn place_of(&mut self, file: PathBuf) -> anyhow::Result<String> {
        if let Some(place) = self.places.get(&file) {
            return Ok(place.clone());
        }
        ensure!(
            self.places.len() <= MAX_FILES,
            BadInput(format!("the schema refers to more than {MAX_FILES} files"))
        );
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let stem = stem
            .trim_end_matches(".schema")
            .replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_");
        let mut name = stem.clone();
        for number in 2.. {
            if self.names.insert(name.clone()) {
                break;
            }
            name = format!("{stem}-{number}");
        }
        let place = format!("/{}/{name}", self.keyword);
        self.places.insert(file.clone(), place.clone());
        self.pending.push((file, name));
        Ok(place)
    }
}

/// Looks beside the file and then in each folder above, since collections of schemas write addresses from their root.
fn find(file: &Path, address: &str) -> Option<PathBuf> {
    if address.is_empty() {
        return Some(file.to_owned());
    }
    let is_explicit = address.starts_with("./") || address.starts_with("../");
    let folders = if is_explicit { 1 } else { usize::MAX };
    let relative = percent_decode_str(address.trim_start_matches('/')).decode_utf8_lossy();
    let mut candidates = (file.ancestors().skip(1).take(folders))
        .flat_map(|folder| EXTENSIONS.map(|it| folder.join(format!("{relative}{it}"))));
    candidates
        .find(|candidate| candidate.is_file())?
        .canonicalize()
        .ok()
}

type Visit<'a> = dyn FnMut(&mut Map<String, Value>) -> anyhow::Result<()> + 'a;

/// Goes into unknown keywords too, since a `$ref` can point there. The readers of files bound the depth.
fn each_subschema(schema: &mut Value, visit: &mut Visit) -> anyhow::Result<()> {
    match schema {
        Value::Array(list) => list
            .iter_mut()
            .try_for_each(|item| each_subschema(item, visit)),
        Value::Object(members) => {
            visit(members)?;
            members
                .iter_mut()
                .try_for_each(|(keyword, value)| match value {
                    _ if DATA.contains(&keyword.as_str()) || keyword.starts_with("x-") => Ok(()),
                    Value::Object(named) if BY_NAME.contains(&keyword.as_str()) => named
                        .values_mut()
                        .try_for_each(|schema| each_subschema(schema, visit)),
                    other => each_subschema(other, visit),
                })
        }
        _ => Ok(()),
    }
}
