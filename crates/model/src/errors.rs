//! Collects every rule that a request breaks, so that one reply names them all.

use std::{fmt::Display, ops::RangeInclusive};

const MAX_LISTED: usize = 50;

/// One line for each broken rule.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

#[derive(Default)]
pub struct FieldErrors(Vec<String>);

impl FieldErrors {
    pub fn add(&mut self, field: &str, rule: impl Display) {
        if self.0.len() < MAX_LISTED {
            self.0.push(format!("Field \"{field}\" {rule}"));
        }
    }

    pub fn require(&mut self, holds: bool, field: &str, rule: impl Display) {
        if !holds {
            self.add(field, rule);
        }
    }

    /// Passes the value on, and records an error if there is none.
    pub fn present<T>(&mut self, field: &str, value: Option<T>) -> Option<T> {
        self.require(value.is_some(), field, "is required");
        value
    }

    /// Passes the value on, and records an error if it is out of range.
    pub fn count(
        &mut self,
        field: &str,
        value: Option<u32>,
        range: RangeInclusive<u32>,
    ) -> Option<u32> {
        let rule = format_args!("must be from {} to {}", range.start(), range.end());
        self.require(
            value.is_none_or(|value| range.contains(&value)),
            field,
            rule,
        );
        value
    }

    pub fn finish(self) -> Result<(), Invalid> {
        self.finish_with(Some(()))
    }

    /// `value` is `None` only where an error was recorded.
    pub fn finish_with<T>(self, value: Option<T>) -> Result<T, Invalid> {
        value
            .filter(|_| self.0.is_empty())
            .ok_or_else(|| Invalid(self.0.join("\n")))
    }
}
