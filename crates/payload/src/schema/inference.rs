//! Chooses the draft in which a newly sent schema is read.

use rioni_model::{quoted, schema_version::SchemaDialect};
use serde_json::Value;

use super::{
    Schema, acceptance,
    dialect::{Dialect, Holds},
    loader,
};

/// Generators mix the drafts: TypeBox writes `const` beside the old form of a tuple.
const CANDIDATES: [Dialect; 4] = [
    Dialect::Draft2020,
    Dialect::Draft2019,
    Dialect::Draft7,
    Dialect::Draft4,
];

/// With a warning if the choice is Rioni's own.
pub fn choose(
    json: &Value,
    asked: Option<SchemaDialect>,
    latest: Option<&Schema>,
) -> (SchemaDialect, Option<String>) {
    let named = Dialect::named_in(json);
    let stored = latest.map(|latest| latest.dialect);
    // A client may send back the draft that it has read.
    let asked = asked.filter(|asked| asked.is_nakadi() || Some(*asked) != stored);
    let stays_with_nakadi = latest.is_some_and(|latest| {
        let names_no_other = named.is_none_or(|named| named == latest.draft());
        latest.dialect.is_nakadi() && names_no_other
    });
    if asked.map_or(stays_with_nakadi, |asked| asked.is_nakadi()) {
        return (
            SchemaDialect::Nakadi,
            unknown_meta_schema(json, Dialect::Draft4),
        );
    }
    // Draft 4 is no choice of the author's while every keyword is in all drafts.
    let inherited = latest.filter(|latest| {
        latest.dialect != SchemaDialect::Draft4 || later_keyword(&latest.json).is_some()
    });
    let given = named.or(asked.and_then(Dialect::of));
    if let Some(dialect) = given.or(inherited.map(Schema::draft)) {
        return (dialect.stored(), unknown_meta_schema(json, dialect));
    }
    let keyword = later_keyword(json);
    if keyword.is_none() && json.get("$schema").is_none() {
        return (SchemaDialect::Draft4, None);
    }
    let is_valid = |dialect: &Dialect| {
        loader::load(json, dialect.stored())
            .is_ok_and(|graph| acceptance::check_form(&graph).is_ok())
    };
    let dialect = CANDIDATES
        .into_iter()
        .find(is_valid)
        .unwrap_or(CANDIDATES[0]);
    let inferred = keyword
        .filter(|_| dialect != Dialect::Draft4)
        .map(|keyword| {
            format!(
                "the schema has no $schema and uses {keyword}, so it is read as {}",
                dialect.stored()
            )
        });
    (
        dialect.stored(),
        unknown_meta_schema(json, dialect).or(inferred),
    )
}

fn unknown_meta_schema(json: &Value, read_as: Dialect) -> Option<String> {
    let uri = json["$schema"].as_str()?;
    Dialect::named_in(json).is_none().then(|| {
        format!(
            "the meta-schema {} is not known, so the schema is read as {}",
            quoted(uri),
            read_as.stored()
        )
    })
}

/// A keyword that draft 4 does not have, or not in this form. The text's nesting bounds the recursion.
fn later_keyword(schema: &Value) -> Option<&str> {
    schema.as_object()?.iter().find_map(|(keyword, value)| {
        let is_later = match keyword.as_str() {
            "$defs" | "$id" | "$anchor" => true,
            "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
            other => Dialect::Draft4.lacks(other),
        };
        if is_later {
            return Some(keyword.as_str());
        }
        let holds = match keyword.as_str() {
            "definitions" => Holds::Named,
            other => Dialect::Draft4.applicator(other)?.1,
        };
        match (holds, value) {
            (Holds::Named, Value::Object(named)) => named.values().find_map(later_keyword),
            (_, Value::Array(list)) => list.iter().find_map(later_keyword),
            _ => later_keyword(value),
        }
    })
}
