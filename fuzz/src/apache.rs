//! `apache-avro`'s decoder, as the judge of Rioni's.

use apache_avro::{
    Schema,
    reader::datum::GenericDatumReader,
    types::Value as Datum,
    util::{max_allocation_bytes, max_decode_recursion_depth},
};
use serde_json::Value;

/// The refusals that Rioni adds to the crate's.
const RULES: [&str; 7] = [
    "a block is not of the size that it gives",
    "a length is negative",
    "a number has more than 64 bits",
    "as JSON, the payload exceeds",
    "nesting is deeper",
    "the list has more than",
    "the map has this key twice",
];
const MAX_ALLOCATION_BYTES: usize = 64 << 20;
/// The crate counts a union and a name as levels too.
const MAX_DEPTH: usize = 400;

/// Whether Rioni may refuse, with this cause, what the crate has read as `datum`.
pub fn may_refuse(datum: &Datum, cause: &str) -> bool {
    RULES.iter().any(|rule| cause.contains(rule))
        || cause.contains("the data ends early") && may_have_sized_block(datum)
}

/// Logical types are left out, since Rioni passes on a value that does not fit one.
pub fn underlying(schema: &Value) -> Option<Schema> {
    without(schema, &["logicalType", "default", "aliases"])
}

/// Whether each value in the datum fits its logical type.
pub fn fits_logical_types(schema: &Value, mut datum: &[u8]) -> bool {
    let schema = without(schema, &["default", "aliases"]);
    schema.is_some_and(|schema| read(&schema, &mut datum).is_some())
}

/// Decoding needs neither defaults nor aliases, and the crate can take long over both.
fn without(schema: &Value, ignored: &[&str]) -> Option<Schema> {
    fn strip(value: &mut Value, ignored: &[&str]) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|it| strip(it, ignored)),
            Value::Object(members) => {
                members.retain(|name, _| !ignored.contains(&name.as_str()));
                members.values_mut().for_each(|it| strip(it, ignored));
            }
            _ => {}
        }
    }
    let mut schema = schema.clone();
    strip(&mut schema, ignored);
    Schema::parse(schema).ok()
}

/// Leaves in `input` what follows the datum.
pub fn read(schema: &Schema, input: &mut &[u8]) -> Option<Datum> {
    max_allocation_bytes(MAX_ALLOCATION_BYTES);
    max_decode_recursion_depth(MAX_DEPTH);
    let reader = GenericDatumReader::builder(schema).build().ok()?;
    reader.read_value(input).ok()
}

/// The crate does not look at a block's size, which may lie beyond the end of the data.
fn may_have_sized_block(datum: &Datum) -> bool {
    match datum {
        Datum::Array(items) => !items.is_empty(),
        Datum::Map(entries) => !entries.is_empty(),
        Datum::Union(_, inner) => may_have_sized_block(inner),
        Datum::Record(fields) => fields.iter().any(|(_, it)| may_have_sized_block(it)),
        _ => false,
    }
}

pub fn latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

/// Whether `json` is the datum's JSON form as the manual describes it.
pub fn is_form_of(json: &Value, datum: &Datum) -> bool {
    let has = |name: &String, datum| json.get(name).is_some_and(|it| is_form_of(it, datum));
    let members = json.as_object().map(serde_json::Map::len);
    match datum {
        Datum::Null => json.is_null(),
        Datum::Boolean(it) => json == it,
        Datum::Int(it) => json == it,
        Datum::Long(it) => json == it,
        Datum::Float(it) => is_float(json, (*it).into(), f32::EPSILON.into(), 1e-45),
        Datum::Double(it) => is_float(json, *it, 4.0 * f64::EPSILON, 1e-322),
        Datum::Bytes(it) | Datum::Fixed(_, it) => *json == latin1(it),
        Datum::String(it) | Datum::Enum(_, it) => json == it,
        Datum::Union(_, inner) => is_form_of(json, inner),
        Datum::Array(items) => json.as_array().is_some_and(|all| {
            all.len() == items.len() && all.iter().zip(items).all(|(a, b)| is_form_of(a, b))
        }),
        Datum::Map(all) => members == Some(all.len()) && all.iter().all(|(k, v)| has(k, v)),
        Datum::Record(all) => members == Some(all.len()) && all.iter().all(|(k, v)| has(k, v)),
        other => panic!("{other:?} is of a logical type"),
    }
}

/// `serde_json` may read a number a few bits off.
fn is_float(json: &Value, number: f64, relative: f64, absolute: f64) -> bool {
    match number {
        f64::INFINITY => json == "Infinity",
        f64::NEG_INFINITY => json == "-Infinity",
        _ if number.is_nan() => json == "NaN",
        _ => (json.as_f64())
            .is_some_and(|it| (it - number).abs() <= number.abs() * relative + absolute),
    }
}
