//! Why an evaluation failed. The crate's own messages quote values, so none of them is passed on.

use std::collections::BTreeSet;

use cel::ExecutionError as Error;
use rioni_model::quoted;

pub const UNKNOWN: &str = "the filter cannot be evaluated on this event";

/// `words` are the strings that the filter's author wrote.
pub fn describe(error: &Error, words: &BTreeSet<String>) -> String {
    match error {
        Error::NoSuchKey(key) if words.contains(key.as_str()) => {
            format!("no such member: {}", quoted(key))
        }
        Error::NoSuchKey(_) => "no such member".to_owned(),
        Error::NoSuchOverload(call) => {
            let name = call.function().replace(['_', '@'], "");
            let types = call.argument_types().join(" and ");
            format!("{} does not apply to {types}", quoted(&name))
        }
        Error::UnexpectedType { got, want } => format!("expected {want}, found {got}"),
        Error::FunctionError { function, .. } => {
            format!("{function}() cannot use the value that it was given")
        }
        Error::UnsupportedBinaryOperator(..) | Error::ValuesNotComparable(..) => {
            "an operator does not apply to the types of its operands".to_owned()
        }
        Error::IndexOutOfBounds(_) => "an index is out of range".to_owned(),
        Error::DivisionByZero(_) | Error::RemainderByZero(_) => "division by zero".to_owned(),
        Error::Overflow(..) => "a result is out of range".to_owned(),
        _ => UNKNOWN.to_owned(),
    }
}
