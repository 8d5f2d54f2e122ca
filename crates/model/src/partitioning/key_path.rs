//! A path to a value inside an event, such as `order.id`.

use std::{mem, sync::LazyLock};

use regex::Regex;

use crate::event_type::Category;

/// The member names that lead from an event's root to a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPath(Vec<String>);

impl KeyPath {
    /// Splits on dots. A backslash escapes the next character, single quotes protect dots, and an
    /// empty segment ends the path.
    pub fn parse(text: &str) -> Self {
        let mut segments = Vec::new();
        let mut segment = String::new();
        let mut in_quotes = false;
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            match character {
                '\\' => segment.extend(characters.next()),
                '\'' => in_quotes = !in_quotes,
                '.' if !in_quotes && segment.is_empty() => break,
                '.' if !in_quotes => segments.push(mem::take(&mut segment)),
                _ => segment.push(character),
            }
        }
        if !segment.is_empty() {
            segments.push(segment);
        }
        Self(segments)
    }

    /// Whether [`Self::parse`] reads all of it, and it is not in the manner of JSONPath or a JSON pointer.
    pub fn is_well_formed(text: &str) -> bool {
        static PATH: LazyLock<Regex> = LazyLock::new(|| {
            let name = r"([^.'\\\[\]*$/,\s]|\\.|'([^'\\]|\\.)+')+";
            Regex::new(&format!(r"^{name}(\.{name})*$")).expect("a valid pattern")
        });
        PATH.is_match(text)
    }

    /// Reads an entry of `partition_key_fields`, which starts inside `data` for that category.
    pub fn of_partition_key(field: &str, category: Category) -> Self {
        let mut path = Self::parse(field);
        if category == Category::Data {
            path.0.insert(0, "data".to_owned());
        }
        path
    }

    pub fn segments(&self) -> &[String] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_split_on_unprotected_dots() {
        let cases: &[(&str, &[&str])] = &[
            ("id", &["id"]),
            ("order.buyer.id", &["order", "buyer", "id"]),
            ("'example.org'.id", &["example.org", "id"]),
            (r"example\.org.id", &["example.org", "id"]),
            (r"it\'s.a\\b", &["it's", r"a\b"]),
            (r"'it\'s.here'", &["it's.here"]),
            ("order..id", &["order"]),
            ("order.''.id", &["order"]),
            ("order.", &["order"]),
            (".order", &[]),
        ];
        for (text, segments) in cases {
            assert_eq!(KeyPath::parse(text).segments(), *segments, "{text}");
        }
    }

    #[test]
    fn a_path_in_another_manner_is_not_well_formed() {
        for text in ["id", "größe.x-y", "'$ref'.id", r"a\.b", "'first name'"] {
            assert!(KeyPath::is_well_formed(text), "{text}");
        }
        for text in [
            "", "a..b", "a.", "$.a", "/a/b", "a[0]", "a.*", "'a", "a,b", "a.''",
        ] {
            assert!(!KeyPath::is_well_formed(text), "{text}");
        }
    }

    #[test]
    fn partition_keys_of_data_events_start_inside_data() {
        let path = |category| KeyPath::of_partition_key("data.id", category);
        assert_eq!(path(Category::Data).segments(), ["data", "data", "id"]);
        assert_eq!(path(Category::Business).segments(), ["data", "id"]);
    }
}
