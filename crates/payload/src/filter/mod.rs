//! Filters: CEL expressions over `event`, checked when they are made and bounded in cost.

mod check;
mod event;
mod failure;
mod findings;
mod functions;
mod meter;
mod outline;
mod pattern;
mod review;
mod signatures;
mod simple;
mod syntax;
#[cfg(test)]
mod tests;
mod time;
mod tree;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use cel::common::types::CelBool;
use cel::{IdedExpr, Value};

use self::event::Wanted;
pub use self::findings::{Review, warnings};
pub use self::outline::{Declaration, Kinds, Step};
use self::pattern::MatchPattern;
use self::simple::Condition;
use crate::batch::scan::{NO_LIMITS, ScannedBatch};

const MAX_BYTES: usize = 4096;
/// The parser recurses once for each link of some chains, so only the length bounds its stack.
const PARSER_STACK_BYTES: usize = MAX_BYTES * 8 * 1024;
/// Up to here, an event's tape is small, and a simple filter is within its allowance of steps.
const MAX_SIMPLE_EVENT_BYTES: usize = 64 * 1024;
const VARIABLE: &str = "event";

#[derive(Debug)]
pub struct Filter {
    /// The expression, with calls to the meter inserted.
    program: IdedExpr,
    simple: Option<Condition>,
    wanted: Wanted,
    patterns: Arc<[MatchPattern]>,
    /// The names and strings in the filter's own text: all that a failure may quote.
    words: BTreeSet<String>,
}

/// Why a filter is refused, or why it fails on an event.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FilterError(pub String);

impl Filter {
    /// For a subscription's draft, whose crate does not know this one.
    pub fn check(text: &str) -> Result<(), String> {
        Self::build(text).map(drop)
    }

    /// The error completes the sentence `Field "filter" ...`.
    pub fn compile(text: &str) -> Result<Self, FilterError> {
        Self::build(text).map_err(FilterError)
    }

    fn build(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!(
                "is {} bytes long, and the limit is {MAX_BYTES}",
                text.len()
            ));
        }
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        if text.trim().is_empty() {
            return Err("is blank: write a condition, such as event.total > 100".to_owned());
        }
        std::thread::scope(|scope| {
            std::thread::Builder::new()
                .stack_size(PARSER_STACK_BYTES)
                .spawn_scoped(scope, || check::build(text, syntax::parse(text)?))
                .map_err(|error| format!("cannot be checked now: {error}"))?
                .join()
                .unwrap_or_else(|_| Err("is not valid CEL".to_owned()))
        })
    }

    /// The answer of [`Self::matches`], if it can be had in about the time that reading the event takes.
    pub fn quick_verdict(&self, event_json: &[u8]) -> Option<bool> {
        let is_small = event_json.len() <= MAX_SIMPLE_EVENT_BYTES;
        let simple = self.simple.as_ref().filter(|_| is_small)?;
        let scanned = ScannedBatch::scan(event_json, NO_LIMITS).ok()?;
        let event = scanned
            .events()
            .next()
            .filter(|_| scanned.is_strictly(false))?;
        simple.holds(event.tape().root())
    }

    /// The error is short and quotes nothing from the event: its reader may lack the right to read that.
    pub fn matches(&self, event_json: &[u8]) -> Result<bool, FilterError> {
        let steps = meter::allowance(event_json.len());
        meter::start(steps, self.patterns.clone());
        let outcome = catch_unwind(AssertUnwindSafe(|| self.evaluate(event_json)));
        // Asked apart from the outcome, since `||` and `&&` can swallow an error.
        if !meter::stop() {
            return Err(FilterError(format!(
                "the filter needs more than the {steps} steps allowed for this event"
            )));
        }
        let outcome = outcome.unwrap_or_else(|_| Err(failure::UNKNOWN.to_owned()));
        outcome.map_err(FilterError)
    }

    /// `look_up` says what a schema declares at a path.
    pub fn review(&self, mut look_up: impl FnMut(&[Step]) -> Declaration) -> Review {
        review::review(&self.program, &mut look_up)
    }

    /// The paths that it names, and that only the first of two schemas declares.
    pub fn paths_lost(
        &self,
        mut look_up: impl FnMut(&[Step]) -> (Declaration, Declaration),
    ) -> Vec<String> {
        let mut lost = BTreeSet::new();
        self.review(|path| {
            let (before, after) = look_up(path);
            let is_declared = |it: &Declaration| matches!(it, Declaration::Declared(_));
            if is_declared(&before) && !is_declared(&after) {
                lost.insert(outline::spelt(path));
            }
            before
        });
        lost.into_iter().collect()
    }

    fn evaluate(&self, event_json: &[u8]) -> Result<bool, String> {
        let event = self.wanted.read(event_json)?;
        let mut context = functions::context();
        context.add_variable_as_val(VARIABLE, event);
        let result = Value::resolve_val(&self.program, &context)
            .map_err(|error| failure::describe(&error, &self.words))?;
        match result.downcast_ref::<CelBool>() {
            Some(verdict) => Ok(*verdict.inner()),
            None => Err(format!(
                "the result is of type {}, not true or false",
                result.get_type().name()
            )),
        }
    }
}
