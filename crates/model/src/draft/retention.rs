//! The bounds on `options.retention_time`.

use crate::{errors::FieldErrors, event_type::UNLIMITED_RETENTION, limits::RegistryLimits};

pub const FIELD: &str = "options.retention_time";
const UNITS_MS: [(&str, i64); 5] = [
    ("day", 86_400_000),
    ("hour", 3_600_000),
    ("minute", 60_000),
    ("second", 1000),
    ("millisecond", 1),
];

pub fn check(millis: i64, limits: &RegistryLimits, errors: &mut FieldErrors) {
    if millis == UNLIMITED_RETENTION {
        let rule = "is unlimited, which the operator must allow with --allow-unlimited-retention";
        return errors.require(limits.allows_unlimited_retention, FIELD, rule);
    }
    let (least, most) = (limits.retention_min_ms, limits.retention_max_ms);
    errors.require(
        (least..=most).contains(&millis),
        FIELD,
        format_args!(
            "is {}, and must be between {} and {}; \
             the operator sets these with --retention-min-ms and --retention-max-ms",
            in_words(millis),
            in_words(least),
            in_words(most)
        ),
    );
}

/// In the largest unit that is exact.
fn in_words(millis: i64) -> String {
    let exact = UNITS_MS.into_iter().find(|(_, ms)| millis % ms == 0);
    let (unit, ms) = exact.unwrap_or(UNITS_MS[4]);
    let plural = if millis == ms { "" } else { "s" };
    format!("{} {unit}{plural}", millis / ms)
}
