//! Times and starting points, as people type them.

use std::time::Duration;

use rioni_client::Start;
use rioni_model::{event_type::UNLIMITED_RETENTION, timestamp::Timestamp};
use rioni_runtime::clock;

const UNITS_MS: [(&str, u64); 5] = [
    ("d", 86_400_000),
    ("h", 3_600_000),
    ("m", 60_000),
    ("s", 1000),
    ("ms", 1),
];

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let (digits, unit) = text.split_at(
        text.find(|character: char| !character.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let unit_ms = UNITS_MS
        .iter()
        .find(|(name, _)| *name == unit)
        .map(|(_, ms)| *ms)
        .or((text == "0").then_some(0));
    let millis = digits
        .parse::<u32>()
        .ok()
        .zip(unit_ms)
        .map(|(count, ms)| u64::from(count) * ms);
    millis
        .map(Duration::from_millis)
        .ok_or("expected a number with a unit (ms, s, m, h or d), such as 90s or 2d")
}

/// A `retention_time`.
pub fn retention(text: &str) -> Result<i64, &'static str> {
    match text {
        "unlimited" => Ok(UNLIMITED_RETENTION),
        _ => duration(text).map(|time| time.as_millis() as i64),
    }
}

/// In the largest unit that is exact.
pub fn show_duration(millis: u64) -> String {
    let (name, ms) = UNITS_MS
        .into_iter()
        .find(|(_, ms)| millis.is_multiple_of(*ms))
        .unwrap_or(("ms", 1));
    format!("{}{name}", millis / ms)
}

pub fn start(text: &str) -> Result<Start, &'static str> {
    let ago = |time: Duration| {
        Timestamp::from_millis((clock::now().millis() - time.as_millis() as i64).max(0))
    };
    match text.to_ascii_lowercase().as_str() {
        "begin" | "beginning" => Ok(Start::Begin),
        "end" => Ok(Start::End),
        _ => Timestamp::parse(text).or(duration(text).ok().map(ago)).map(Start::Time).ok_or(
            "expected begin, end, a time with its zone such as 2026-01-15T09:00:00Z, or an age such as 10m",
        ),
    }
}

/// A URL would drop these as path segments, and so address something else.
pub fn name(text: &str) -> Result<String, &'static str> {
    if matches!(text, "" | "." | "..") {
        Err("expected a name")
    } else {
        Ok(text.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_read_back() {
        for (text, millis) in [
            ("90s", Some(90_000)),
            ("2d", Some(172_800_000)),
            ("5ms", Some(5)),
            ("10", None),
            ("1.5h", None),
            ("-1s", None),
            ("h", None),
        ] {
            assert_eq!(
                duration(text).ok(),
                millis.map(Duration::from_millis),
                "{text}"
            );
            assert!(
                millis.is_none_or(|millis| show_duration(millis) == text),
                "{text}"
            );
        }
    }
}
