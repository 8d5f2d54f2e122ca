//! The rules that a newly sent schema must meet, and warnings on what will surprise its author.

use rioni_model::{
    event_type::{Category, CompatibilityMode},
    quoted,
};
use serde_json::Value;

use super::{
    SchemaError, TypeSettings, closing, declared,
    dialect::{COMBINATORS, Dialect},
    effective, expansion,
    graph::{Graph, Node, NodeId},
    kind, patterns,
    report::{Lines, line},
};

/// Keywords without subschemas that constrain nothing, or that every draft has.
const PLAIN_KEYWORDS: &[&str] = &[
    "id",
    "$id",
    "$schema",
    "$anchor",
    "$dynamicAnchor",
    "$recursiveAnchor",
    "$vocabulary",
    "$comment",
    "$defs",
    "definitions",
    "title",
    "description",
    "markdownDescription",
    "default",
    "example",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "contentEncoding",
    "contentMediaType",
    "contentSchema",
    "discriminator",
    "externalDocs",
    "xml",
];

/// The rules that depend on the draft alone.
pub fn check_form(graph: &Graph) -> Result<(), SchemaError> {
    expansion::check(graph)?;
    patterns::check(graph)?;
    graph
        .used()
        .into_iter()
        .try_for_each(|id| check_node(graph, id))
}

pub fn check(
    json: &Value,
    graph: &Graph,
    settings: TypeSettings,
) -> Result<Vec<String>, SchemaError> {
    if json.get("$schema").is_some_and(|uri| !uri.is_string()) {
        return Err(SchemaError::at("#/$schema", "must be a string"));
    }
    let takes_objects = |kind: &Value| match kind {
        Value::Array(names) => names.contains(&"object".into()),
        name => name == "object",
    };
    if !json.get("type").is_none_or(takes_objects) {
        let cause = "the root's type must be \"object\", a list with it, or absent";
        return Err(SchemaError::at("#/type", cause));
    }
    check_form(graph)?;
    let is_closed = settings.mode == CompatibilityMode::Compatible;
    let mut warnings = Lines::default();
    for id in graph.used() {
        let mut warn = |message: &str| warnings.push(|| line(&graph.place(id), message));
        warn_of_idle_keywords(&graph.nodes[id], graph.dialect, &mut warn);
        if is_closed {
            warn_of_closing(graph, id, &mut warn);
        }
    }
    if settings.category == Category::Business && declared::in_schema(graph, &["metadata"]) {
        let cause = "the property \"metadata\" is reserved in the business category, and must not be declared";
        return Err(SchemaError::at("#", cause));
    }
    if is_closed {
        check_compatible_keywords(graph)?;
    }
    Ok(warnings.finish())
}

/// Done node by node, so that an error is placed in the user's text and not in the effective schema.
fn check_node(graph: &Graph, id: NodeId) -> Result<(), SchemaError> {
    let node = &graph.nodes[id];
    let dialect = graph.dialect;
    let combinators = COMBINATORS.iter().filter(|keyword| node.has(keyword));
    if graph.is_read_as_nakadi && !dialect.is_modern() && combinators.count() > 1 {
        let cause = "at most one of allOf, anyOf and oneOf may be in one object; nest the others in an allOf";
        return Err(SchemaError::at(&graph.place(id), cause));
    }
    let misplaced_boolean = node.edges.iter().find(|edge| {
        graph.nodes[edge.to].boolean.is_some()
            && !matches!(edge.keyword, "additionalProperties" | "additionalItems")
    });
    if let (Dialect::Draft4, Some(edge)) = (dialect, misplaced_boolean) {
        let cause = "in draft 4 a schema must be an object";
        return Err(SchemaError::at(&graph.place(edge.to), cause));
    }
    let mut rules = effective::rules(node, dialect);
    // Patterns have their own check, which allows more than the meta-schema does.
    rules.retain(|keyword, value| keyword != "pattern" || !value.is_string());
    let rules = rules.into();
    dialect.check_keywords(&rules).map_err(|error| {
        let place = format!("{}{}", graph.place(id), error.instance_path());
        if error.instance_path().as_str() == "/type" {
            let names = "array, boolean, integer, null, number, object and string";
            let cause = format!("{} is not a type; the types are {names}", error.instance());
            SchemaError::at(&place, cause)
        } else {
            SchemaError::at(&place, &error)
        }
    })
}

fn check_compatible_keywords(graph: &Graph) -> Result<(), SchemaError> {
    let dialect = graph.dialect;
    let is_allowed = |keyword: &str| {
        PLAIN_KEYWORDS.contains(&keyword)
            || keyword.starts_with("x-")
            || dialect.is_reference(keyword)
            || dialect.applicator(keyword).is_some()
            || kind::is_constraint(keyword) && !dialect.lacks(keyword)
    };
    for (id, node) in graph.nodes.iter().enumerate() {
        if let Some(keyword) = node.keywords.iter().find(|keyword| !is_allowed(keyword)) {
            let cause = format!(
                "the keyword {} is not allowed in compatibility mode \"compatible\", since it has no effect in {}; start a note's name with x-",
                quoted(keyword),
                dialect.stored()
            );
            return Err(SchemaError::at(&graph.place(id), cause));
        }
    }
    Ok(())
}

fn warn_of_idle_keywords(node: &Node, dialect: Dialect, warn: &mut impl FnMut(&str)) {
    let is_hidden = !dialect.is_modern() && node.has("$ref");
    for keyword in &node.keywords {
        if dialect.lacks(keyword) {
            warn(&format!(
                "{keyword} has no effect in {}; name another draft in $schema",
                dialect.uri()
            ));
        } else if is_hidden && kind::is_constraint(keyword) && keyword != "type" {
            warn(&format!(
                "{keyword} has no effect beside $ref before draft 2019-09"
            ));
        }
    }
}

fn warn_of_closing(graph: &Graph, id: NodeId, warn: &mut impl FnMut(&str)) {
    let node = &graph.nodes[id];
    let is_modern = graph.dialect.is_modern();
    let is_closed = is_modern || node.is_closable && closing::is_object(node);
    let rest = node
        .child("additionalProperties")
        .map(|id| graph.nodes[id].boolean);
    if is_closed
        && !closing::is_map(graph, id)
        && rest.is_some_and(|boolean| boolean != Some(false))
    {
        warn("compatibility mode \"compatible\" overrides additionalProperties with false");
    }
    let has_branches = (node.edges.iter()).any(|edge| COMBINATORS.contains(&edge.keyword));
    let is_combined = is_closed && has_branches || node.edges_of("allOf").count() > 1;
    if graph.is_read_as_nakadi && !is_modern && is_combined {
        warn(
            "compatibility mode \"compatible\" closes each branch on its own, so it refuses properties declared beside it",
        );
    }
}
