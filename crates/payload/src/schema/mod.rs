//! JSON Schema: what is accepted, what events are checked against, and how it may change. Pure.
//!
//! A schema's text becomes a graph of subschemas with every `$ref` resolved. Acceptance, evolution
//! and path lookup read the graph; events are checked against a document written from it.

mod acceptance;
pub mod avro;
mod backtracking;
mod changes;
mod closing;
mod companions;
mod declared;
mod dialect;
mod effective;
mod engine;
mod evolution;
mod expansion;
mod formats;
mod graph;
mod inclusion;
mod inference;
mod kind;
mod loader;
mod meter;
mod outline;
mod parsed;
mod patterns;
mod portable;
mod re2;
mod report;
mod settings;
mod stack;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod unique;
mod validator;
mod weight;

use rioni_model::{errors::Invalid, schema_version::SchemaDialect};
use serde_json::Value;

use self::{dialect::Dialect, graph::Graph};
pub use self::{
    evolution::{Evolution, Incompatible, Terms, evolve},
    outline::Outline,
    parsed::Parsed,
    settings::TypeSettings,
    validator::Validator,
};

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

/// The draft that a schema names in `$schema`.
pub fn named_dialect(schema: &Value) -> Option<SchemaDialect> {
    Dialect::named_in(schema).map(Dialect::stored)
}

/// A user's schema, parsed.
#[derive(Debug)]
pub struct Schema {
    json: Value,
    dialect: SchemaDialect,
    /// Why it is read in that draft, if its author may not expect it.
    warning: Option<String>,
    /// A schema that does not load can still be compared with others as JSON.
    graph: Result<Graph, SchemaError>,
}

impl Schema {
    /// Reads one JSON object, as it was stored. The caller bounds the text's length.
    pub fn parse(text: &str, dialect: SchemaDialect) -> Result<Self, SchemaError> {
        Ok(Self::new(text::parse(text)?, dialect, None))
    }

    /// Reads a newly sent schema, in the draft that it names, is asked for, inherits or needs.
    pub fn parse_new(
        text: &str,
        asked: Option<SchemaDialect>,
        latest: Option<&Self>,
    ) -> Result<Self, SchemaError> {
        let json = text::parse(text)?;
        let (dialect, warning) = inference::choose(&json, asked, latest);
        Ok(Self::new(json, dialect, warning))
    }

    fn new(json: Value, dialect: SchemaDialect, warning: Option<String>) -> Self {
        let graph = loader::load(&json, dialect);
        Self {
            json,
            dialect,
            warning,
            graph,
        }
    }

    fn draft(&self) -> Dialect {
        (self.graph.as_ref()).map_or(Dialect::Draft4, |graph| graph.dialect)
    }

    /// Whether a release that knows only Nakadi's reading would check events in the same way.
    pub fn is_read_alike_by_nakadi(&self, settings: TypeSettings) -> bool {
        let is_spelt_alike = self.json.get("$schema").is_none_or(|named| {
            let uri = self.draft().uri().trim_end_matches('#');
            named.as_str().is_some_and(|named| named.starts_with(uri))
        });
        let effective = self.effective(settings);
        is_spelt_alike
            && !self.graph().is_ok_and(patterns::has_backtracking)
            && effective
                == Self::new(self.json.clone(), SchemaDialect::Nakadi, None).effective(settings)
    }

    /// Whether both are the same JSON, apart from member order and layout.
    pub fn same_json(&self, other: &Self) -> bool {
        self.json == other.json
    }

    /// Applies every rule for a newly sent schema, and returns warnings of one line each.
    pub fn accept(&self, settings: TypeSettings) -> Result<Vec<String>, SchemaError> {
        let mut warnings = Vec::from_iter(self.warning.clone());
        warnings.extend(acceptance::check(&self.json, self.graph()?, settings)?);
        self.compile_if_light(settings)?;
        Ok(warnings)
    }

    /// Refuses a schema that would take too much memory.
    pub(crate) fn compile_if_light(
        &self,
        settings: TypeSettings,
    ) -> Result<Validator, SchemaError> {
        weight::check(&effective::document(self.graph()?, settings)?)?;
        self.compile(settings)
    }

    /// Skips the rules of `accept`, so that stored schemas keep working if those get stricter.
    pub fn compile(&self, settings: TypeSettings) -> Result<Validator, SchemaError> {
        Validator::new(self.graph()?, settings)
    }

    /// The self-contained document that events are checked against. A schema that does not load
    /// admits no event.
    pub fn effective(&self, settings: TypeSettings) -> Value {
        let document = self
            .graph()
            .and_then(|graph| effective::document(graph, settings));
        document.unwrap_or_else(|error| serde_json::json!({"description": error.0, "not": {}}))
    }

    /// The effective schema, with what enrichment adds to `metadata`.
    pub fn delivered(&self, settings: TypeSettings) -> Value {
        let mut document = self.effective(settings);
        settings.admit_enrichment(&mut document);
        document
    }

    /// The delivered schema in draft 7, to stand at the pointer `place` of another document.
    pub fn portable(&self, settings: TypeSettings, place: &str) -> Value {
        let delivered = self.delivered(settings);
        match &self.graph {
            Ok(graph) => portable::document(delivered, graph.dialect, place),
            Err(_) => delivered,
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
