//! The input is a schema and a value, with a tab between. `jsonschema` judges the table that
//! publishing asks first, and `serde_json` judges the scanner's tape.

use jsonschema::json::JsonText;
use rioni_model::event_type::{Category, CompatibilityMode};
use rioni_payload::{
    batch::scan::ScannedBatch,
    schema::{Schema, TypeSettings, Validator},
    tape::{Kind, Node},
};
use serde_json::Value;

use super::publishing::LIMITS;

pub fn run(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Some((schema, value)) = text.split_once('\t') else {
        return false;
    };
    let verdict = |mode| compare(&compile(schema, mode)?, value)?;
    let verdicts = [CompatibilityMode::Forward, CompatibilityMode::Compatible].map(verdict);
    verdicts[0].is_some()
}

/// `None` if the schema would not be registered.
pub fn compile(schema: &str, mode: CompatibilityMode) -> Option<Validator> {
    let settings = TypeSettings {
        name: &"shop.order".parse().unwrap(),
        category: Category::Undefined,
        mode,
        compacted: false,
        for_copies: false,
    };
    let schema = Schema::parse_new(schema, None, None).ok()?;
    schema.accept(settings).ok()?;
    schema.compile(settings).ok()
}

/// The table's verdict on any JSON value. The outer `None` is for a text that the scanner refuses.
pub fn compare(validator: &Validator, value: &str) -> Option<Option<bool>> {
    let body = format!("{{\"value\":{value}}}");
    let batch = ScannedBatch::scan(body.as_bytes(), LIMITS).ok()?;
    let tape = batch.events().next()?.tape();
    let node = tape.root().member("value")?;
    check_tape(node, &serde_json::from_str(value).ok()?);

    let plain = validator.check(JsonText::parse(value.as_bytes()).unwrap().root());
    let quick = validator.table_verdict(node);
    let is_cut_short = (plain.as_ref().err()).is_some_and(|all| all[0].rule == "complexity");
    if !is_cut_short {
        assert!(
            quick != Some(plain.is_err()),
            "the table says {quick:?} of {value}, against {plain:?}"
        );
        assert_eq!(validator.check_scanned(node), plain, "of {value}");
    }
    Some(quick)
}

fn check_tape(node: Node<'_>, expected: &Value) {
    let children = Vec::from_iter(node.children());
    match (node.kind(), expected) {
        (Kind::Object, Value::Object(members)) => {
            assert!(
                children
                    .iter()
                    .map(|it| it.name())
                    .eq(members.keys().map(String::as_str))
            );
            for (name, value) in members {
                check_tape(node.member(name).unwrap(), value);
            }
        }
        (Kind::Array, Value::Array(items)) => {
            assert_eq!(children.len(), items.len());
            (children.into_iter().zip(items)).for_each(|(child, item)| check_tape(child, item));
        }
        (Kind::String, Value::String(text)) => assert_eq!(node.as_string().unwrap(), *text),
        (kind @ (Kind::Integer | Kind::Number), Value::Number(number)) => {
            assert_eq!(
                (kind == Kind::Number, node.as_f64()),
                (number.is_f64(), number.as_f64())
            );
        }
        (Kind::Boolean, Value::Bool(_)) | (Kind::Null, Value::Null) => {}
        (kind, _) => panic!("{expected} is taken for {kind:?}"),
    }
    assert_eq!(node.to_value(), *expected);
}
