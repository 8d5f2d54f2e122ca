//! Tables of schemas, events and changes, put to the module's public functions.

mod acceptance;
mod bounds;
mod effective;
mod evolution;
mod formats;
mod inference;
mod meaning;
mod soundness;
mod table;

use std::sync::LazyLock;

use jsonschema::json::JsonText;
use rioni_model::{
    compatibility::CompatibilityRule,
    event_type::{
        Category::{self, Business, Data, Undefined},
        CompatibilityMode::{self, Compatible, Forward},
    },
    name::EventTypeName,
    schema_version::SchemaDialect,
};
use serde_json::{Value, json};

use super::{Evolution, Incompatible, Schema, Terms, TypeSettings, Validator, dialect::Dialect};
use crate::batch::scan::{NO_LIMITS, ScannedBatch};

const DRAFTS: [Dialect; 5] = [
    Dialect::Draft4,
    Dialect::Draft6,
    Dialect::Draft7,
    Dialect::Draft2019,
    Dialect::Draft2020,
];

fn envelope(category: Category, mode: CompatibilityMode) -> TypeSettings<'static> {
    static NAME: LazyLock<EventTypeName> = LazyLock::new(|| "order.placed".parse().unwrap());
    TypeSettings {
        name: &NAME,
        category,
        mode,
        compacted: false,
        for_copies: false,
    }
}

fn plain() -> TypeSettings<'static> {
    envelope(Undefined, Forward)
}

/// As a version from before drafts were stored.
fn parse(schema: &Value) -> Schema {
    parse_text(&schema.to_string()).unwrap()
}

fn parse_text(text: &str) -> Result<Schema, super::SchemaError> {
    Schema::parse(text, SchemaDialect::Nakadi)
}

fn sent(schema: &Value) -> Schema {
    Schema::parse_new(&schema.to_string(), None, None).unwrap()
}

fn evolve(
    old: &Schema,
    new: &Schema,
    rule: impl Into<CompatibilityRule>,
    next: impl Into<CompatibilityRule>,
    is_strict: bool,
) -> Result<Evolution, Incompatible> {
    let terms = Terms {
        rule: rule.into(),
        next_rule: next.into(),
        is_strict,
        settings: plain(),
    };
    super::evolve(old, new, terms)
}

fn in_draft(dialect: Dialect, mut schema: Value) -> Value {
    schema["$schema"] = dialect.uri().into();
    schema
}

fn modern(schema: Value) -> Value {
    in_draft(Dialect::Draft2020, schema)
}

/// A schema whose property `a` has the given one.
fn of_a(schema: Value) -> Value {
    json!({"properties": {"a": schema}})
}

fn metadata() -> Value {
    json!({"eid": "0b7f6c1e-52a4-4d0c-9e3b-7a1d2c4f8e60", "occurred_at": "2024-04-11T12:06:31Z"})
}

/// The user's part of an event, within its category's envelope.
fn wrapped(category: Category, mut own: Value) -> Value {
    match category {
        Undefined => {}
        Business => own["metadata"] = metadata(),
        Data => {
            own = json!({"metadata": metadata(), "data_type": "order", "data_op": "C", "data": own})
        }
    }
    own
}

#[track_caller]
fn accepted(schema: &Value, envelope: TypeSettings) -> Validator {
    let parsed = parse(schema);
    if let Err(error) = parsed.accept(envelope) {
        panic!("{error}, for {schema} in {envelope:?}");
    }
    parsed.compile(envelope).unwrap()
}

#[track_caller]
fn refusal(schema: &Value, envelope: TypeSettings) -> String {
    match parse(schema).accept(envelope) {
        Ok(_) => panic!("accepted {schema} in {envelope:?}"),
        Err(error) => error.to_string(),
    }
}

/// `None` too for what the scanner refuses.
fn table_verdict(validator: &Validator, event: &str) -> Option<bool> {
    let batch = ScannedBatch::scan(event.as_bytes(), NO_LIMITS).ok()?;
    let event = batch.events().next().filter(|_| batch.is_strictly(false))?;
    validator.table_verdict(event.tape().root())
}

fn violations(validator: &Validator, event: &Value) -> Vec<String> {
    let text = event.to_string();
    let found = validator.check(JsonText::parse(text.as_bytes()).unwrap().root());
    assert_ne!(
        table_verdict(validator, &text),
        Some(found.is_err()),
        "{text}"
    );
    found
        .err()
        .iter()
        .flatten()
        .map(ToString::to_string)
        .collect()
}
