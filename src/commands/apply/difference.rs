//! How two definitions differ, member by member.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

/// Null stands for a member that is absent.
#[derive(Serialize)]
pub struct Difference {
    path: String,
    from: Value,
    to: Value,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, from, to } = self;
        match (from, to) {
            (Value::Null, _) => write!(f, "+ {path}: {to}"),
            (_, Value::Null) => write!(f, "- {path}: {from}"),
            _ => write!(f, "~ {path}: {from} -> {to}"),
        }
    }
}

/// Leaves out when they were written.
pub fn between(old: &Value, new: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    add("", old, new, &mut found);
    found.retain(|it| !matches!(it.path.as_str(), "updated_at" | "schema.created_at"));
    found
}

fn add(path: &str, old: &Value, new: &Value, found: &mut Vec<Difference>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(before), Value::Object(after)) => {
            let added = after.keys().filter(|name| !before.contains_key(*name));
            for name in before.keys().chain(added) {
                let dot = if path.is_empty() { "" } else { "." };
                add(&format!("{path}{dot}{name}"), &old[name], &new[name], found);
            }
        }
        _ => found.push(Difference {
            path: path.to_owned(),
            from: old.clone(),
            to: new.clone(),
        }),
    }
}
