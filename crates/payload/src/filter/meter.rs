//! Counts the steps of one evaluation. The `cel` crate calls plain function pointers, so the count is the thread's.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use cel::ExecutionError;
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString};
use cel::common::value::Val;

use super::pattern::MatchPattern;

const BASE_STEPS: usize = 20_000;
const STEPS_PER_EVENT_BYTE: usize = 20;
const MAX_STEPS: usize = 2_000_000;
const TEXT_BYTES_PER_STEP: usize = 16;

thread_local! {
    /// `None` once the allowance is overdrawn.
    static STEPS_LEFT: Cell<Option<usize>> = const { Cell::new(None) };
    static PATTERNS: RefCell<Option<Arc<[MatchPattern]>>> = const { RefCell::new(None) };
}

/// It grows with the event, so that the work on a fetch is bounded by the fetch's size.
pub fn allowance(event_bytes: usize) -> usize {
    let earned = event_bytes.saturating_mul(STEPS_PER_EVENT_BYTE);
    earned.saturating_add(BASE_STEPS).min(MAX_STEPS)
}

pub fn start(steps: usize, patterns: Arc<[MatchPattern]>) {
    STEPS_LEFT.set(Some(steps));
    PATTERNS.set(Some(patterns));
}

/// Whether the evaluation kept within its allowance.
pub fn stop() -> bool {
    PATTERNS.set(None);
    STEPS_LEFT.take().is_some()
}

pub fn spend(steps: usize) -> Result<(), ExecutionError> {
    let left = STEPS_LEFT.get().and_then(|left| left.checked_sub(steps));
    STEPS_LEFT.set(left);
    match left {
        Some(_) => Ok(()),
        None => Err(ExecutionError::InternalError(String::new())),
    }
}

pub fn steps_for_text(bytes: usize) -> usize {
    bytes / TEXT_BYTES_PER_STEP
}

/// Pays for one pass over the whole value: no operator or function does more with an operand.
pub fn spend_on(value: &dyn Val) -> Result<(), ExecutionError> {
    spend(1)?;
    if let Some(text) = value.downcast_ref::<CelString>() {
        spend(steps_for_text(text.inner().len()))
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        spend(steps_for_text(bytes.inner().len()))
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().try_for_each(|v| spend_on(v.as_ref()))
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().try_for_each(|(key, member)| {
            spend_on(key.inner())?;
            spend_on(member.as_ref())
        })
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or(Ok(()), spend_on)
    } else {
        Ok(())
    }
}

/// Searches with the filter's pattern of that number.
pub fn search(pattern: usize, text: &str) -> Result<bool, ExecutionError> {
    PATTERNS.with_borrow(|patterns| {
        let pattern = patterns.as_ref().and_then(|all| all.get(pattern));
        let pattern = pattern.ok_or(ExecutionError::MissingArgumentOrTarget)?;
        spend(pattern.steps(text))?;
        Ok(pattern.regex.is_match(text))
    })
}
