//! JSON Schema: what is accepted, what events are checked against, and how it may change. Pure.
//!
//! A schema's text becomes a graph of subschemas with every `$ref` resolved. Acceptance, evolution
//! and path lookup read the graph; events are checked against a document written from it.

mod acceptance;
pub mod avro;
mod changes;
mod closing;
mod declared;
mod dialect;
mod effective;
mod engine;
mod evolution;
mod expansion;
mod formats;
mod graph;
mod kind;
mod loader;
mod meter;
mod outline;
mod patterns;
mod portable;
mod re2;
mod report;
mod settings;
#[cfg(test)]
mod tests;
mod text;
mod unique;
mod validator;
mod weight;

use rioni_model::errors::Invalid;
use serde_json::Value;

use self::graph::Graph;
pub use self::{evolution::evolve, outline::Outline, settings::TypeSettings, validator::Validator};

/// Why a schema, or a change of schema, is refused.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SchemaError(String);

impl From<SchemaError> for Invalid {
    fn from(error: SchemaError) -> Self {
        Self(error.0)
    }
}

impl SchemaError {
    fn at(place: &str, cause: impl std::fmt::Display) -> Self {
        Self(format!("invalid schema at {}", report::line(place, cause)))
    }
}

/// A user's schema, parsed.
#[derive(Debug)]
pub struct Schema {
    json: Value,
    /// A schema that does not load can still be compared with others as JSON.
    graph: Result<Graph, SchemaError>,
}

impl Schema {
    /// Reads one JSON object. The caller bounds the text's length.
    pub fn parse(text: &str) -> Result<Self, SchemaError> {
        let json = text::parse(text)?;
        let graph = loader::load(&json);
        Ok(Self { json, graph })
    }

    /// Whether both are the same JSON, apart from member order and layout.
    pub fn same_json(&self, other: &Self) -> bool {
        self.json == other.json
    }

    /// Applies every rule for a newly sent schema, and returns warnings of one line each.
    pub fn accept(&self, settings: TypeSettings) -> Result<Vec<String>, SchemaError> {
        let warnings = acceptance::check(&self.json, self.graph()?, settings)?;
        weight::check(&self.effective(settings))?;
        self.compile(settings)?;
        Ok(warnings)
    }

    /// Skips the rules of `accept`, so that stored schemas keep working if those get stricter.
    pub fn compile(&self, settings: TypeSettings) -> Result<Validator, SchemaError> {
        Validator::new(self.graph()?, settings)
    }

    /// The self-contained document that events are checked against. A schema that does not load
    /// admits no event.
    pub fn effective(&self, settings: TypeSettings) -> Value {
        match &self.graph {
            Ok(graph) => effective::document(graph, settings),
            Err(error) => serde_json::json!({"description": error.0, "not": {}}),
        }
    }

    /// The effective schema in draft 7, to stand at the pointer `place` of another document.
    pub fn portable(&self, settings: TypeSettings, place: &str) -> Value {
        let effective = self.effective(settings);
        match &self.graph {
            Ok(graph) => portable::document(effective, graph.dialect, place),
            Err(_) => effective,
        }
    }

    /// Whether the effective schema declares a path such as `data.customer.id`.
    pub fn declares(&self, settings: TypeSettings, dotted_path: &str) -> bool {
        self.graph()
            .is_ok_and(|graph| declared::in_event(graph, settings, dotted_path))
    }

    fn graph(&self) -> Result<&Graph, SchemaError> {
        self.graph.as_ref().map_err(Clone::clone)
    }
}
