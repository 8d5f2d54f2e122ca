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
    patterns,
    report::{Lines, line},
};

const COMPATIBLE_KEYWORDS: &[&str] = &[
    "id",
    "$schema",
    "$ref",
    "title",
    "description",
    "default",
    "type",
    "enum",
    "format",
    "multipleOf",
    "maximum",
    "exclusiveMaximum",
    "minimum",
    "exclusiveMinimum",
    "maxLength",
    "minLength",
    "pattern",
    "items",
    "maxItems",
    "minItems",
    "uniqueItems",
    "maxProperties",
    "minProperties",
    "required",
    "properties",
    "patternProperties",
    "additionalProperties",
    "definitions",
    "dependencies",
    "allOf",
    "anyOf",
    "oneOf",
];
/// The newer spellings of the keywords above, and the newer annotations.
const MODERN_COMPATIBLE_KEYWORDS: &[&str] = &[
    "$defs",
    "$anchor",
    "$comment",
    "const",
    "prefixItems",
    "dependentRequired",
    "dependentSchemas",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "contentEncoding",
    "contentMediaType",
];

pub fn check(
    json: &Value,
    graph: &Graph,
    settings: TypeSettings,
) -> Result<Vec<String>, SchemaError> {
    if json.get("type").is_some_and(|kind| kind != "object") {
        let cause = "the root's type must be \"object\", or absent";
        return Err(SchemaError::at("#/type", cause));
    }
    expansion::check(graph)?;
    patterns::check(graph)?;
    let is_closed = settings.mode == CompatibilityMode::Compatible;
    let mut warnings = Lines::default();
    for id in graph.used() {
        check_node(graph, id)?;
        let mut warn = |message: &str| warnings.push(|| line(&graph.place(id), message));
        warn_of_idle_keywords(&graph.nodes[id], graph.dialect, &mut warn);
        if is_closed {
            warn_of_closing(graph, &graph.nodes[id], &mut warn);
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
    if !dialect.is_modern() && combinators.count() > 1 {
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
        COMPATIBLE_KEYWORDS.contains(&keyword)
            || keyword == dialect.id_keyword()
            || dialect.is_modern()
                && MODERN_COMPATIBLE_KEYWORDS.contains(&keyword)
                && !dialect.lacks(keyword)
    };
    for (id, node) in graph.nodes.iter().enumerate() {
        if let Some(keyword) = node.keywords.iter().find(|keyword| !is_allowed(keyword)) {
            let cause = format!(
                "the keyword {} is not allowed in compatibility mode \"compatible\"",
                quoted(keyword)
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
        } else if is_hidden && super::kind::is_constraint(keyword) && keyword != "type" {
            warn(&format!(
                "{keyword} has no effect beside $ref before draft 2019-09"
            ));
        }
    }
}

fn warn_of_closing(graph: &Graph, node: &Node, warn: &mut impl FnMut(&str)) {
    let is_modern = graph.dialect.is_modern();
    let is_closed = is_modern || node.is_closable && closing::is_object(node);
    let rest = node
        .child("additionalProperties")
        .map(|id| graph.nodes[id].boolean);
    if is_closed && rest.is_some_and(|boolean| boolean != Some(false)) {
        warn("compatibility mode \"compatible\" overrides additionalProperties with false");
    }
    let has_branches = (node.edges.iter()).any(|edge| COMBINATORS.contains(&edge.keyword));
    if !is_modern && (is_closed && has_branches || node.edges_of("allOf").count() > 1) {
        warn(
            "compatibility mode \"compatible\" closes each branch on its own, so it refuses properties declared beside it",
        );
    }
}
