//! What is accepted, but with a warning.

mod compaction;
mod filters;
mod members;

use crate::support::*;

/// Expects the status, and one warning for each entry of `expected` that holds its text.
#[track_caller]
fn assert_warns(reply: &Reply, status: u16, expected: &[&str]) {
    let warnings = reply.expect(status).warnings();
    assert!(
        warnings.lines().count() == expected.len()
            && expected.iter().all(|text| warnings.contains(text)),
        "expected the warnings {expected:?}: {reply}\n{warnings}"
    );
}
