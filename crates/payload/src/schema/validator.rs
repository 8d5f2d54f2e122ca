//! Checks events against an effective schema, and words what is wrong with them.

use std::{fmt, sync::OnceLock};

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
/// Up to here, compiling takes a few milliseconds.
const LIGHT_BYTES: usize = 256 << 10;

/// A compiled effective schema.
#[derive(Debug)]
pub struct Validator {
    table: Table,
    /// For a light schema, it is kept only once an event has needed it. Most event types never do.
    compiled: OnceLock<engine::MeteredValidator>,
    /// What it is compiled from then.
    light_document: Option<Box<str>>,
    dialect: Dialect,
    has_backtracking: bool,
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
        let (dialect, has_backtracking) = (graph.dialect, patterns::has_backtracking(graph));
        // A document near the parser's limit on nesting does not read back.
        let light_document = (memory_bytes <= LIGHT_BYTES)
            .then(|| document.to_string().into_boxed_str())
            .filter(|text| serde_json::from_str(text).is_ok_and(|read: Value| read == document));
        let compile = || {
            let limit = patterns::MAX_COMPILED_BYTES;
            let compiled = engine::compile(&document, dialect, limit, has_backtracking)?;
            let kept = match light_document {
                Some(_) => {
                    drop(compiled);
                    OnceLock::new()
                }
                None => OnceLock::from(compiled),
            };
            Ok::<_, String>((kept, Table::new(&document, dialect, has_backtracking)))
        };
        let (compiled, table) = on_large_stack(compile).flatten().map_err(|cause| {
            SchemaError(format!(
                "the schema cannot be compiled: {}",
                one_line(&cause)
            ))
        })?;
        Ok(Self {
            memory_bytes: memory_bytes + table.memory_bytes,
            table,
            compiled,
            light_document,
            dialect,
            has_backtracking,
            quoted_bytes: quoted_bytes(&document),
        })
    }

    /// It has compiled once, so this fails only if no thread can be started.
    fn compiled(&self) -> Result<&engine::MeteredValidator, String> {
        if let Some(compiled) = self.compiled.get() {
            return Ok(compiled);
        }
        let compile = || {
            let text = self.light_document.as_deref().unwrap_or_default();
            let document: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
            let limit = patterns::MAX_COMPILED_BYTES;
            engine::compile(&document, self.dialect, limit, self.has_backtracking)
        };
        let compiled = on_large_stack(compile).flatten()?;
        Ok(self.compiled.get_or_init(|| compiled))
    }

    /// An estimate, for when all of it is compiled.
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
        let compiled = self.compiled().map_err(|cause| too_complex(&cause))?;
        match meter::run(event, self.quoted_bytes, |event| compiled.is_valid(event)) {
            Some(true) => Ok(()),
            Some(false) => Err(self.violations(compiled, event)),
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
        engine::accepts(self.compiled().ok()?, event)
    }

    fn violations(
        &self,
        compiled: &engine::MeteredValidator,
        event: JsonTextNode<'_>,
    ) -> Vec<Violation> {
        let all = |event| {
            let errors = compiled.iter_errors(event);
            errors.take(MAX_LINES).map(describe).collect()
        };
        let first = |event| Vec::from_iter(compiled.validate(event).err().map(describe));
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
