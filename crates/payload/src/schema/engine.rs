//! The one place where the `jsonschema` crate is set up.

use jsonschema::{PatternOptions, Registry, json::JsonText};
use serde_json::{Value, json};

use super::{
    backtracking::PatternKeywords,
    dialect::Dialect,
    formats,
    meter::{self, Metered},
};

pub type MeteredValidator = jsonschema::Validator<Metered>;

const URI: &str = "urn:rioni:effective-schema";

/// Compiles a document that names `dialect` in its `$schema`.
pub fn compile(
    document: &Value,
    dialect: Dialect,
    pattern_limit_bytes: usize,
    has_backtracking: bool,
) -> Result<MeteredValidator, String> {
    // A document that is only referred to is not put to its meta-schema, which would refuse
    // patterns that Nakadi accepts, such as `(?i)a`.
    let registry = Registry::new()
        .add(URI, document)
        .and_then(|registry| registry.prepare())
        .map_err(|error| error.to_string())?;
    let mut options = jsonschema::options_for::<Metered>()
        .offline()
        .with_registry(&registry)
        .with_pattern_options(PatternOptions::regex().size_limit(pattern_limit_bytes))
        .should_validate_formats(true)
        .with_format("iso-4217", formats::is_currency)
        .with_format("ISO-4217", formats::is_currency);
    if !dialect.is_modern() {
        options = options.with_format("date-time", formats::is_date_time);
    }
    if has_backtracking {
        let keywords = PatternKeywords::new(pattern_limit_bytes);
        options = options.with_keyword("pattern", move |_, pattern, _| keywords.make(pattern));
    }
    options
        .build(&json!({"$schema": dialect.uri(), "$ref": URI}))
        .map_err(|error| format!("#{}: {}", error.instance_path(), error.masked()))
}

/// `None` if checking was cut short.
pub fn accepts(validator: &MeteredValidator, value: &Value) -> Option<bool> {
    let text = value.to_string();
    let document = JsonText::parse(text.as_bytes()).ok()?;
    meter::run(document.root(), 0, |value| validator.is_valid(value))
}
