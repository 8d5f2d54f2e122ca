//! Holds `src` to the table of layers in `docs/architecture.md`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

/// Libraries, and the only modules that may name them.
const CONFINED: [(&str, &[&str]); 3] = [
    ("rdkafka", &["log"]),
    ("sqlx", &["log", "store"]),
    ("axum", &["http"]),
];

/// Each module with its row, counted from the top.
fn rows() -> BTreeMap<String, usize> {
    let page = include_str!("../../docs/architecture.md");
    let lines = page
        .lines()
        .skip_while(|line| !line.starts_with("| Modules"));
    let rows = lines
        .skip(2)
        .take_while(|line| line.starts_with('|'))
        .enumerate();
    rows.flat_map(|(row, line)| {
        let names = line.split('|').nth(1).unwrap().split(',');
        names.map(move |name| (name.trim().trim_matches('`').to_owned(), row))
    })
    .collect()
}

fn sources(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                sources(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

/// The first names of all paths that start at the crate's root, in a file so many modules deep.
fn roots_used(code: &str, depth: usize) -> BTreeSet<String> {
    let start = Regex::new(&format!(r"\b(?:crate::|(?:super::){{{depth}}})")).unwrap();
    let token = Regex::new(r"\w+|[{},*]").unwrap();
    let mut found = BTreeSet::new();
    for place in start.find_iter(code) {
        let (mut nesting, mut is_first) = (0, true);
        for word in token
            .find_iter(&code[place.end()..])
            .map(|word| word.as_str())
        {
            match word {
                "{" => nesting += 1,
                "}" => nesting -= 1,
                "," => is_first = nesting == 1,
                name if std::mem::take(&mut is_first) => _ = found.insert(name.to_owned()),
                _ => {}
            }
            if nesting == 0 {
                break;
            }
        }
    }
    found
}

/// `path` is within `src`.
fn violations(path: &str, text: &str) -> Vec<String> {
    let not_code = Regex::new(r#"(?m)^\s*//.*$|"[^"\n]*::[^"\n]*""#).unwrap();
    let (code, rows) = (not_code.replace_all(text, ""), rows());
    let parts = Vec::from_iter(
        path.trim_end_matches(".rs")
            .trim_end_matches("/mod")
            .split('/'),
    );
    let module = parts[0];
    let Some(row) = rows.get(module) else {
        return vec![format!("{module} is not in the table")];
    };
    let upwards = roots_used(&code, parts.len()).into_iter();
    let upwards =
        upwards.filter(|used| used != module && rows.get(used).is_some_and(|other| other <= row));
    let libraries = CONFINED
        .iter()
        .filter(|(name, users)| !users.contains(&module) && code.contains(&format!("{name}::")));
    let all = upwards.chain(libraries.map(|(name, _)| (*name).to_owned()));
    all.map(|used| format!("{path} uses {used}")).collect()
}

#[test]
fn no_layer_uses_one_beside_or_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = sources(&root);
    assert!(files.len() > 100);
    let each = files
        .iter()
        .filter(|file| !file.ends_with("src/main.rs"))
        .flat_map(|file| {
            let path = file.strip_prefix(&root).unwrap().to_str().unwrap();
            violations(path, &fs::read_to_string(file).unwrap())
        });
    assert_eq!(Vec::from_iter(each), [""; 0]);
}

#[test]
fn every_way_of_reaching_upwards_is_seen() {
    for (path, code, expected) in [
        (
            "store/a.rs",
            "use crate::{model::{http, cli}, store::b};",
            None,
        ),
        ("store/a.rs", "// crate::http\nuse super::registry;", None),
        (
            "store/a.rs",
            "use crate::{model::{a, b}, http::Bus};",
            Some("store/a.rs uses http"),
        ),
        (
            "store/a.rs",
            "fn a() { crate::log::open(); }",
            Some("store/a.rs uses log"),
        ),
        (
            "store/a.rs",
            "use super::super::cli;",
            Some("store/a.rs uses cli"),
        ),
        (
            "model/mod.rs",
            "use super::schema;",
            Some("model/mod.rs uses schema"),
        ),
        (
            "stream/a.rs",
            "use sqlx::Row;",
            Some("stream/a.rs uses sqlx"),
        ),
        ("new.rs", "", Some("new is not in the table")),
    ] {
        assert_eq!(violations(path, code), Vec::from_iter(expected), "{code}");
    }
}
