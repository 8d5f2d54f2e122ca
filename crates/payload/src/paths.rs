//! Takes parts of a JSON event by their paths. What is taken keeps its bytes.

use std::collections::BTreeMap;

use rioni_model::partitioning::KeyPath;
use serde_json::value::RawValue;

use crate::cloud_events::members::{each_item, each_member, is_key};

/// The JSON text of the value, unless that is absent or null. An array on the way stands for the value, so
/// that what it holds is not taken for absent.
pub fn value_at<'e>(event: &'e [u8], path: &KeyPath) -> Option<&'e str> {
    let mut text = str::from_utf8(event).ok()?;
    for (depth, name) in path.segments().iter().enumerate() {
        if depth > 0 && text.starts_with('[') {
            break;
        }
        let mut found = None;
        each_member(text, |key, value| {
            found = found.or(is_key(key, name).then_some(value))
        })
        .ok()?;
        text = found?.get();
    }
    Some(text).filter(|text| *text != "null")
}

/// The members to keep. Without any, the whole value is kept.
#[derive(Default)]
pub struct Projection(BTreeMap<String, Projection>);

impl Projection {
    pub fn of(paths: &[String]) -> Self {
        let mut paths = Vec::from_iter(paths.iter().map(|path| KeyPath::parse(path)));
        // A path comes after the longer ones that it covers, and replaces them.
        paths.sort_by_key(|path| std::cmp::Reverse(path.segments().len()));
        let mut root = Self::default();
        for path in paths {
            let names = path.segments().iter();
            names
                .fold(&mut root, |node, name| {
                    node.0.entry(name.clone()).or_default()
                })
                .0
                .clear();
        }
        root
    }

    /// A path that leads through an array applies to each object in it. What is no object gives `{}`.
    pub fn apply(&self, event: &[u8]) -> String {
        let object = str::from_utf8(event)
            .ok()
            .and_then(|text| self.of_object(text));
        object.unwrap_or_else(|| "{}".to_owned())
    }

    fn of_object(&self, text: &str) -> Option<String> {
        let mut kept = Vec::new();
        let keep = |key: &RawValue, value: &RawValue| {
            let name = serde_json::from_str::<String>(key.get()).ok();
            let part = name.and_then(|name| self.0.get(&name)?.of_value(value.get()));
            kept.extend(part.map(|part| format!("{key}:{part}")));
        };
        each_member(text, keep).ok()?;
        Some(format!("{{{}}}", kept.join(",")))
    }

    fn of_value(&self, text: &str) -> Option<String> {
        if self.0.is_empty() {
            return Some(text.to_owned());
        }
        if !text.starts_with('[') {
            return self.of_object(text);
        }
        let mut kept = Vec::new();
        each_item(text, |item| kept.extend(self.of_object(item.get()))).ok()?;
        Some(format!("[{}]", kept.join(",")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVENT: &[u8] = br#"{"id": 1.50, "buyer": {"name": "x", "\u0069d": "c1", "note": null},
        "lines": [{"sku": "a", "price": 2}, 7, [{"sku": "b"}], {"price": 3}], "a.b": true}"#;

    #[test]
    fn a_value_is_found_as_it_was_written() {
        for (path, expected) in [
            ("id", Some("1.50")),
            ("buyer.id", Some("\"c1\"")),
            ("'a.b'", Some("true")),
            ("buyer.note", None),
            ("id.x", None),
            (
                "lines.sku",
                Some(r#"[{"sku": "a", "price": 2}, 7, [{"sku": "b"}], {"price": 3}]"#),
            ),
        ] {
            assert_eq!(value_at(EVENT, &KeyPath::parse(path)), expected, "{path}");
        }
    }

    #[test]
    fn only_what_is_listed_stays() {
        for (paths, expected) in [
            ("id absent", r#"{"id":1.50}"#),
            ("buyer.id", r#"{"buyer":{"\u0069d":"c1"}}"#),
            ("lines.sku", r#"{"lines":[{"sku":"a"},{}]}"#),
            ("id.x buyer.name.x", r#"{"buyer":{}}"#),
            (
                "buyer buyer.name",
                r#"{"buyer":{"name": "x", "\u0069d": "c1", "note": null}}"#,
            ),
        ] {
            let paths = Vec::from_iter(paths.split(' ').map(str::to_owned));
            assert_eq!(Projection::of(&paths).apply(EVENT), expected);
        }
        assert_eq!(Projection::of(&["id".to_owned()]).apply(br#""id""#), "{}");
    }
}
