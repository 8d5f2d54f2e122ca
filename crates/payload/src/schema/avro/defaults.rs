//! Checks that each field's default is a value of the field's type.

use serde_json::Value;

use super::{json::NOT_FINITE, table::Type};

/// Unions of records make the check a search.
const MAX_STEPS: usize = 5_000_000;

pub fn check(nodes: &[Type]) -> Result<(), String> {
    let mut search = DefaultCheck { nodes, steps: 0 };
    for node in nodes {
        let Type::Record(record, fields) = node else {
            continue;
        };
        for field in fields {
            let default = field.default.as_ref();
            if default.is_some_and(|value| !search.fits(field.node, value)) {
                let cause = if search.steps > MAX_STEPS {
                    "takes too long to check"
                } else {
                    "is not of the field's type"
                };
                return Err(format!(
                    "the default of {}.{} {cause}",
                    record.name, field.name
                ));
            }
        }
    }
    Ok(())
}

struct DefaultCheck<'a> {
    nodes: &'a [Type],
    steps: usize,
}

impl DefaultCheck<'_> {
    fn spend(&mut self, steps: usize) -> bool {
        self.steps = self.steps.saturating_add(steps);
        self.steps <= MAX_STEPS
    }

    /// The value's nesting bounds the recursion.
    fn fits(&mut self, node: usize, value: &Value) -> bool {
        let nodes = self.nodes;
        let is_latin1 = |text: &str| text.chars().all(|c| u8::try_from(c).is_ok());
        self.spend(1 + value.as_str().map_or(0, str::len))
            && match (&nodes[node], value) {
                (Type::Union(branches), _) => {
                    self.spend(branches.len())
                        && branches.iter().any(|branch| self.fits(*branch, value))
                }
                (Type::Null, Value::Null)
                | (Type::Boolean, Value::Bool(_))
                | (Type::Float | Type::Double, Value::Number(_))
                | (Type::String(_), Value::String(_)) => true,
                (Type::Float | Type::Double, Value::String(text)) => NOT_FINITE.contains(&&**text),
                (Type::Int(_), _) => value.as_i64().is_some_and(|n| i32::try_from(n).is_ok()),
                (Type::Long(_), _) => value.is_i64(),
                (Type::Bytes(_), Value::String(text)) => is_latin1(text),
                (Type::Fixed(_, size, _), Value::String(text)) => {
                    is_latin1(text) && text.chars().count() == *size
                }
                (Type::Enum { symbols, .. }, Value::String(text)) => {
                    self.spend(symbols.len()) && symbols.contains(text)
                }
                (Type::Array(node), Value::Array(items)) => {
                    items.iter().all(|item| self.fits(*node, item))
                }
                (Type::Map(node), Value::Object(members)) => {
                    members.values().all(|member| self.fits(*node, member))
                }
                (Type::Record(_, fields), Value::Object(members)) => {
                    self.spend(fields.len())
                        && fields.iter().all(|field| match members.get(&field.name) {
                            Some(member) => self.fits(field.node, member),
                            None => field.default.is_some(),
                        })
                }
                _ => false,
            }
    }
}
