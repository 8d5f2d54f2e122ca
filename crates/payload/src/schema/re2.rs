//! Respells the parts of Nakadi's pattern syntax, RE2, that the validator would refuse or misread.

use std::collections::HashSet;

use serde_json::Value;

use super::graph::{Node, Slot};

const POSIX_CLASSES: &[(&str, &str)] = &[
    ("[:alnum:]", "0-9A-Za-z"),
    ("[:alpha:]", "A-Za-z"),
    ("[:ascii:]", r"\x00-\x7F"),
    ("[:blank:]", r"\t "),
    ("[:cntrl:]", r"\x00-\x1F\x7F"),
    ("[:digit:]", "0-9"),
    ("[:graph:]", r"\x21-\x7E"),
    ("[:lower:]", "a-z"),
    ("[:print:]", r"\x20-\x7E"),
    ("[:punct:]", r"\x21-\x2F\x3A-\x40\x5B-\x60\x7B-\x7E"),
    ("[:space:]", r"\t\n\v\f\r "),
    ("[:upper:]", "A-Z"),
    ("[:word:]", r"\w"),
    ("[:xdigit:]", "0-9A-Fa-f"),
];

pub fn respell_patterns(node: &mut Node) {
    if let Some(Value::String(pattern)) = node.rules.get_mut("pattern") {
        *pattern = respell(pattern);
    }
    let mut taken = HashSet::new();
    for edge in &mut node.edges {
        if let ("patternProperties", Slot::Name(pattern)) = (edge.keyword, &mut edge.slot) {
            *pattern = respell(pattern);
            // Two spellings of one pattern must stay two keys.
            while !taken.insert(pattern.clone()) {
                pattern.push_str(&format!("(?:){{{}}}", taken.len()));
            }
        }
    }
}

fn respell(pattern: &str) -> String {
    let mut writer = Re2Writer {
        rest: pattern,
        written: String::new(),
        is_in_class: false,
    };
    while let Some(character) = writer.rest.chars().next() {
        writer.step(character);
    }
    writer.written
}

struct Re2Writer<'a> {
    rest: &'a str,
    written: String,
    is_in_class: bool,
}

impl Re2Writer<'_> {
    fn step(&mut self, character: char) {
        match (character, self.is_in_class) {
            ('\\', _) => self.escape(),
            ('[', false) => {
                self.is_in_class = true;
                self.copy(if self.rest.starts_with("[^") { 2 } else { 1 });
                if self.rest.starts_with(']') {
                    self.replace(1, r"\]");
                }
            }
            ('[', true) => self.posix_class(),
            (']', true) => {
                self.is_in_class = false;
                self.copy(1);
            }
            ('{', false) if !self.is_at_repeat() => self.replace(1, r"\{"),
            _ => self.copy(character.len_utf8()),
        }
    }

    fn escape(&mut self) {
        let Some(escaped) = self.rest[1..].chars().next() else {
            return self.copy(1);
        };
        match escaped {
            'Q' if !self.is_in_class => {
                let (literal, rest) = self.rest[2..]
                    .split_once(r"\E")
                    .unwrap_or((&self.rest[2..], ""));
                self.written.push_str(&regex::escape(literal));
                self.rest = rest;
            }
            'p' | 'P' | 'x' | 'u' if self.rest[2..].starts_with('{') => {
                self.copy(self.rest.find('}').map_or(self.rest.len(), |end| end + 1));
            }
            // Word boundaries to the validator, plain characters to RE2.
            '<' | '>' => self.replace(1, ""),
            'd' | 'D' | 's' | 'S' | 'w' | 'W' if self.is_in_class => {
                self.copy(2);
                self.hyphen_after_class();
            }
            _ => self.copy(1 + escaped.len_utf8()),
        }
    }

    fn posix_class(&mut self) {
        match POSIX_CLASSES
            .iter()
            .find(|(name, _)| self.rest.starts_with(name))
        {
            Some((name, ranges)) => {
                self.replace(name.len(), ranges);
                self.hyphen_after_class();
            }
            // The validator would read a negated class as its letters. This makes it refuse.
            None if self.rest.starts_with("[:^") => self.replace(3, r"\p{negated POSIX class}"),
            None => self.copy(1),
        }
    }

    /// The hyphen in `[\w-.]` starts no range.
    fn hyphen_after_class(&mut self) {
        if self.rest.starts_with('-') {
            self.replace(1, r"\-");
        }
    }

    /// Whether `{2}`, `{2,}` or `{2,3}` comes next. Any other brace stands for itself.
    fn is_at_repeat(&self) -> bool {
        let after_digits = |text| str::trim_start_matches(text, |c: char| c.is_ascii_digit());
        let after_min = after_digits(&self.rest[1..]);
        let after_max = after_min.strip_prefix(',').map_or(after_min, after_digits);
        after_min.len() < self.rest.len() - 1 && after_max.starts_with('}')
    }

    fn copy(&mut self, bytes: usize) {
        self.replace(bytes, &self.rest[..bytes]);
    }

    fn replace(&mut self, bytes: usize, text: &str) {
        self.written.push_str(text);
        self.rest = &self.rest[bytes..];
    }
}
