//! Times and durations, where the `cel` crate departs from the language's definition.

use chrono::{DateTime, FixedOffset, TimeDelta, Timelike};

const SECOND: u128 = 1_000_000_000;
/// A nanosecond of an hour is the 13th decimal, so later ones count for nothing.
const MAX_DECIMALS: usize = 18;

/// A timestamp is an instant: the offset that it was written with must not reach the getters.
/// CEL knows no leap seconds, so one counts as the second before it.
pub fn instant(time: DateTime<FixedOffset>) -> DateTime<FixedOffset> {
    let time = time.to_utc().fixed_offset();
    time.with_nanosecond(time.nanosecond() % SECOND as u32)
        .unwrap_or(time)
}

/// Reads a text such as `-1h30.5m`. The crate stops at what it cannot read, so that `1h30` is an
/// hour and `1month` a minute, and it rounds through a double.
pub fn duration(text: &str) -> Option<TimeDelta> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(TimeDelta::zero());
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanoseconds: u128 = 0;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        nanoseconds = nanoseconds.checked_add(scaled(number, unit_nanoseconds(unit)?)?)?;
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    let size = i128::try_from(nanoseconds).ok()?;
    let signed = if text.starts_with('-') { -size } else { size };
    Some(TimeDelta::nanoseconds(signed.try_into().ok()?))
}

/// CEL has only the short names. Stored filters may have the long ones, which the crate reads rightly.
fn unit_nanoseconds(unit: &str) -> Option<u128> {
    Some(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "m" | "min" | "mins" | "minute" | "minutes" => 60 * SECOND,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600 * SECOND,
        _ => return None,
    })
}

/// `number` holds only digits and points.
fn scaled(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') {
        return None;
    }
    let fraction = &fraction[..fraction.len().min(MAX_DECIMALS)];
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    Some(digits.checked_mul(unit)? / 10_u128.pow(fraction.len() as u32))
}
