//! Checks events against an effective schema, and words what is wrong with them.

use std::fmt;

use jsonschema::{
    ValidationError,
    error::ValidationErrorKind,
    json::{JsonText, JsonTextNode},
};
use serde_json::Value;

use super::{
    SchemaError, TypeSettings,
    dialect::Dialect,
    effective, engine,
    graph::Graph,
    meter, patterns,
    report::{MAX_LINES, one_line},
    stack::on_large_stack,
    table::Table,
    weight,
};
use crate::tape::Node;

/// About how much larger JSON is in memory than as text.
const BYTES_PER_TEXT_BYTE: usize = 32;

/// A compiled effective schema.
#[derive(Debug)]
pub struct Validator {
    compiled: engine::MeteredValidator,
    table: Table,
    /// The most that one error copies from the schema.
    quoted_bytes: usize,
    memory_bytes: usize,
}

/// One way in which an event breaks its schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// Where in the event, such as `#/items/0/sku`.
    pub path: String,
    /// The schema's keyword, or `complexity` if checking was cut short.
    pub rule: String,
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ({})", self.path, self.message, self.rule)
    }
}

impl Validator {
    pub(super) fn new(graph: &Graph, settings: TypeSettings) -> Result<Self, SchemaError> {
        let document = effective::document(graph, settings)?;
        let memory_bytes = weight::of_document(&document);
        let _lock = weight::lock_if_heavy(memory_bytes);
        let compile = || {
            let backtracking = patterns::has_backtracking(graph);
            engine::compile(
                &document,
                graph.dialect,
                patterns::MAX_COMPILED_BYTES,
                backtracking,
            )
            .map(|compiled| (compiled, Table::new(&document, graph.dialect, backtracking)))
        };
        let (compiled, table) = on_large_stack(compile).flatten().map_err(|cause| {
            SchemaError(format!(
                "the schema cannot be compiled: {}",
                one_line(&cause)
            ))
        })?;
        Ok(Self {
            compiled,
            quoted_bytes: quoted_bytes(&document),
            memory_bytes: memory_bytes + table.memory_bytes,
            table,
        })
    }

    /// An estimate.
    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// Checks one event, its `metadata` included. Most valid ones need only the table.
    pub fn check_scanned(&self, event: Node<'_>) -> Result<(), Vec<Violation>> {
        if self.table_verdict(event) == Some(true) {
            return Ok(());
        }
        match JsonText::parse(event.text().as_bytes()) {
            Ok(document) => self.check(document.root()),
            Err(error) => Err(too_complex(&error.to_string())),
        }
    }

    /// `None` if the table cannot tell. Any other answer is that of [`Self::check`].
    pub fn table_verdict(&self, event: Node<'_>) -> Option<bool> {
        self.table.accepts(event)
    }

    /// Checks one event with `jsonschema` alone. The event must not have the key
    /// `$serde_json::private::RawValue`.
    pub fn check(&self, event: JsonTextNode<'_>) -> Result<(), Vec<Violation>> {
        match meter::run(event, self.quoted_bytes, |event| {
            self.compiled.is_valid(event)
        }) {
            Some(true) => Ok(()),
            Some(false) => Err(self.violations(event)),
            None => Err(too_complex(
                "checking this event against this schema takes too many steps or nests too deep",
            )),
        }
    }

    /// For an event that is stored already.
    pub fn first_violation(&self, event: &[u8]) -> Option<String> {
        match JsonText::parse(event) {
            Ok(event) => self
                .check(event.root())
                .err()?
                .first()
                .map(ToString::to_string),
            Err(_) => Some("#: the event is not JSON".to_owned()),
        }
    }

    /// `None` if checking was cut short.
    pub(super) fn accepts(&self, event: &Value) -> Option<bool> {
        engine::accepts(&self.compiled, event)
    }

    fn violations(&self, event: JsonTextNode<'_>) -> Vec<Violation> {
        let all = |event| {
            let errors = self.compiled.iter_errors(event);
            errors.take(MAX_LINES).map(describe).collect()
        };
        let first = |event| Vec::from_iter(self.compiled.validate(event).err().map(describe));
        meter::run(event, self.quoted_bytes, all)
            .or_else(|| meter::run(event, self.quoted_bytes, first))
            .filter(|found: &Vec<_>| !found.is_empty())
            .unwrap_or_else(|| {
                too_complex(
                    "the event breaks its schema, in too many or too deep places to tell where",
                )
            })
    }
}

/// An error holds a copy of a pattern, of a property's name, or of a whole `not`.
fn quoted_bytes(json: &Value) -> usize {
    let of_member = |(key, value): (&String, &Value)| match key.as_str() {
        "not" => value.to_string().len() * BYTES_PER_TEXT_BYTE,
        _ => key.len().max(quoted_bytes(value)),
    };
    match json {
        Value::Object(members) => members.iter().map(of_member).max().unwrap_or(0),
        Value::Array(items) => items.iter().map(quoted_bytes).max().unwrap_or(0),
        other => other.as_str().map_or(0, str::len),
    }
}

fn describe(error: ValidationError<'_>) -> Violation {
    let mut rule = error.kind().keyword();
    let message = match error.kind() {
        ValidationErrorKind::AdditionalItems { limit } => {
            format!("value has more than {limit} items")
        }
        // The schema `false` is no keyword, so name the one that holds it, as in `"items": false`.
        ValidationErrorKind::FalseSchema => {
            let keyword = error.schema_path().as_str().rsplit('/').next();
            rule = keyword
                .filter(|keyword| Dialect::Draft2019.applicator(keyword).is_some())
                .unwrap_or("false");
            "the schema allows nothing here".into()
        }
        ValidationErrorKind::PropertyNames { error } => {
            error.masked_with("a property's name").to_string()
        }
        _ => error.masked().to_string(),
    };
    Violation {
        path: one_line(&format!("#{}", error.instance_path())),
        rule: rule.into(),
        message: one_line(&message),
    }
}

fn too_complex(message: &str) -> Vec<Violation> {
    vec![Violation {
        path: "#".into(),
        rule: "complexity".into(),
        message: message.into(),
    }]
}
