//! One keyword without subschemas, which `jsonschema` judges on one value.

use std::{cell::RefCell, sync::OnceLock};

use jsonschema::json::{Json, JsonText};
use jsonschema_regex::{Sequence, to_rust_regex};
use serde_json::{Value, json};

use super::Kinds;
use crate::{
    schema::{dialect::Dialect, engine, meter, patterns},
    tape::{Kind, Node},
};

/// A larger pattern is not compiled a second time.
const MAX_PATTERN_BYTES: usize = 128 << 10;
/// What a validator for one keyword takes, without a pattern.
const VALIDATOR_BYTES: usize = 1024;

thread_local! {
    static BUFFER: RefCell<<JsonText as Json>::StringBuffer> = RefCell::default();
}

#[derive(Debug)]
pub struct Leaf {
    keyword: &'static str,
    judged: Kinds,
    /// As JSON text.
    value: Box<str>,
    dialect: Dialect,
    /// The matcher that `jsonschema` itself tries first, for a simple pattern.
    sequence: Option<Box<Sequence>>,
    is_email: bool,
    /// Compiled on first use: most simple patterns never need it.
    validator: OnceLock<Option<Box<engine::MeteredValidator>>>,
}

impl Leaf {
    pub fn new(keyword: &'static str, value: &Value, dialect: Dialect) -> Self {
        let pattern = value.as_str().filter(|_| keyword == "pattern");
        let sequence = pattern.and_then(|text| Sequence::compile(&to_rust_regex(text).ok()?));
        Self {
            keyword,
            judged: Kinds::of(match keyword {
                "multipleOf" => &[Kind::Integer, Kind::Number],
                "uniqueItems" => &[Kind::Array],
                _ => &[Kind::String],
            }),
            value: value.to_string().into(),
            dialect,
            sequence: sequence.map(Box::new),
            is_email: keyword == "format" && value == "email",
            validator: OnceLock::new(),
        }
    }

    pub fn memory_bytes(&self, value: &Value) -> usize {
        let pattern_bytes = match (self.keyword, value.as_str(), &self.sequence) {
            ("pattern", Some(text), None) => patterns::memory_bytes(text).min(MAX_PATTERN_BYTES),
            _ => 0,
        };
        self.value.len() + VALIDATOR_BYTES + pattern_bytes
    }

    /// `None` if it cannot tell.
    #[inline]
    pub fn accepts(&self, value: Node<'_>) -> Option<bool> {
        match value.kind() {
            kind if !self.judged.has(kind) => Some(true),
            Kind::String => self.accepts_string(&value.as_string()?),
            _ => {
                let validator = self.validator()?;
                let document = JsonText::parse(value.text().as_bytes()).ok()?;
                meter::run(document.root(), 0, |value| validator.is_valid(value))
            }
        }
    }

    #[inline]
    pub fn accepts_string(&self, text: &str) -> Option<bool> {
        let quick = match &self.sequence {
            Some(sequence) => sequence.is_match(text.as_bytes()),
            None => (self.is_email && is_plain_email(text)).then_some(true),
        };
        quick.or_else(|| self.ask(text))
    }

    fn ask(&self, text: &str) -> Option<bool> {
        const MAX_KEPT_BYTES: usize = 4096;
        let validator = self.validator()?;
        let judge = |buffer: &mut _| {
            JsonText::with_string_node(buffer, text, |text| {
                meter::run(text, 0, |text| validator.is_valid(text))
            })
        };
        match text.len() <= MAX_KEPT_BYTES {
            true => BUFFER.with_borrow_mut(judge),
            false => judge(&mut Default::default()),
        }
    }

    fn validator(&self) -> Option<&engine::MeteredValidator> {
        let compile = || {
            let value: Value = serde_json::from_str(&self.value).ok()?;
            let schema = json!({"$schema": self.dialect.uri(), self.keyword: value});
            let compiled = engine::compile(&schema, self.dialect, MAX_PATTERN_BYTES, false);
            compiled.ok().map(Box::new)
        };
        self.validator.get_or_init(compile).as_deref()
    }
}

/// Letters and digits with single signs between them, which is most addresses. The full check is slow.
fn is_plain_email(text: &str) -> bool {
    const MAX_BYTES: usize = 64;
    let mut in_domain = false;
    let mut is_after_word = false;
    let is_plain = |byte: u8| {
        let is_joint = match byte {
            b'.' | b'-' => true,
            b'_' | b'+' => !in_domain,
            b'@' => !std::mem::replace(&mut in_domain, true),
            _ => false,
        };
        let was_after_word = std::mem::replace(&mut is_after_word, byte.is_ascii_alphanumeric());
        is_after_word || (is_joint && was_after_word)
    };
    text.len() <= MAX_BYTES && text.bytes().all(is_plain) && in_domain && is_after_word
}
