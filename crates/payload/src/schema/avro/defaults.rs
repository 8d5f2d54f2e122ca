//! Checks that each field's default is a value of the field's type.

use serde_json::Value;

use super::table::Node;

/// Unions of records make the check a search.
const MAX_STEPS: usize = 5_000_000;

pub fn check(nodes: &[Node]) -> Result<(), String> {
    let mut search = Search { nodes, steps: 0 };
    for node in nodes {
        let Node::Record(record, fields) = node else {
            continue;
        };
        for field in fields {
            if field
                .default
                .as_ref()
                .is_some_and(|value| !search.fits(field.node, value))
            {
                let fault = if search.steps > MAX_STEPS {
                    "takes too long to check"
                } else {
                    "is not of the field's type"
                };
                return Err(format!(
                    "the default of {}.{} {fault}",
                    record.name, field.name
                ));
            }
        }
    }
    Ok(())
}

struct Search<'a> {
    nodes: &'a [Node],
    steps: usize,
}

impl Search<'_> {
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
                (Node::Union(branches), _) => {
                    self.spend(branches.len())
                        && branches.iter().any(|branch| self.fits(*branch, value))
                }
                (Node::Null, Value::Null)
                | (Node::Boolean, Value::Bool(_))
                | (Node::Float | Node::Double, Value::Number(_))
                | (Node::String, Value::String(_)) => true,
                (Node::Float | Node::Double, Value::String(text)) => {
                    matches!(&**text, "NaN" | "Infinity" | "-Infinity")
                }
                (Node::Int, _) => value.as_i64().is_some_and(|n| i32::try_from(n).is_ok()),
                (Node::Long, _) => value.is_i64(),
                (Node::Bytes(_), Value::String(text)) => is_latin1(text),
                (Node::Fixed(_, size, _), Value::String(text)) => {
                    is_latin1(text) && text.chars().count() == *size
                }
                (Node::Enum { symbols, .. }, Value::String(text)) => {
                    self.spend(symbols.len()) && symbols.contains(text)
                }
                (Node::Array(node), Value::Array(items)) => {
                    items.iter().all(|item| self.fits(*node, item))
                }
                (Node::Map(node), Value::Object(members)) => {
                    members.values().all(|member| self.fits(*node, member))
                }
                (Node::Record(_, fields), Value::Object(members)) => {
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
