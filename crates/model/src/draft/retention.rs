//! The bounds on `options.retention_time`.

use crate::{errors::FieldErrors, event_type::UNLIMITED_RETENTION, limits::RegistryLimits};

pub const FIELD: &str = "options.retention_time";
const UNITS_MS: [(&str, u64); 3] = [("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000)];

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

/// Exactly, such as "1 hour 30 minutes" and "3.6 seconds".
fn in_words(millis: i64) -> String {
    let part =
        |amount: f64, unit| format!("{amount} {unit}{}", if amount == 1.0 { "" } else { "s" });
    let (mut rest, mut parts) = (millis.unsigned_abs(), Vec::new());
    for (unit, ms) in UNITS_MS {
        parts.extend((rest >= ms).then(|| part((rest / ms) as f64, unit)));
        rest %= ms;
    }
    parts.extend((rest > 0 || millis == 0).then(|| part(rest as f64 / 1000.0, "second")));
    let sign = if millis < 0 { "minus " } else { "" };
    format!("{sign}{}", parts.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_put_in_words_exactly() {
        for (millis, words) in [
            (0, "0 seconds"),
            (3600, "3.6 seconds"),
            (5_400_000, "1 hour 30 minutes"),
            (345_600_001, "4 days 0.001 seconds"),
            (-1000, "minus 1 second"),
        ] {
            assert_eq!(in_words(millis), words);
        }
    }
}
