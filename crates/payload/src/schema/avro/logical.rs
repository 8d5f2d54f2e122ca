//! Logical types: what a number or some bytes mean, and how people write that.

use std::fmt;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, Timelike};
use num_bigint::BigInt;

use super::{
    Metadata,
    binary::{Input, put_bytes, put_long},
};

/// Turning bytes into digits takes quadratic time. A longer decimal stays bytes.
const MAX_DECIMAL_BYTES: usize = 256;
/// A decimal with more places is written with an exponent, so that it stays short.
const MAX_PLAIN_SCALE: i64 = 40;
const NANOS_PER_SECOND: i64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;

/// How logical types appear in an event's JSON form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rendering {
    /// As their underlying types, which is how Nakadi's clients get them.
    #[default]
    Underlying,
    /// Decimals as numbers, and the others as their underlying types.
    ForFilters,
    Readable,
}

impl Rendering {
    pub fn asked(logical_types: bool) -> Self {
        if logical_types {
            Self::Readable
        } else {
            Self::Underlying
        }
    }

    pub(super) fn shows(self, logical: Logical) -> bool {
        match (self, logical) {
            (Self::Underlying, _) | (_, Logical::Duration) => false,
            (Self::ForFilters, _) => logical.is_decimal(),
            (Self::Readable, _) => true,
        }
    }
}

/// A time has its ticks per second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logical {
    Decimal { precision: usize, scale: usize },
    BigDecimal,
    Uuid,
    Date,
    Time(i64),
    Timestamp(i64),
    LocalTimestamp(i64),
    Duration,
}

impl fmt::Display for Logical {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = |ticks| match ticks {
            1000 => "millis",
            1_000_000 => "micros",
            _ => "nanos",
        };
        match *self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision}, {scale})"),
            Self::BigDecimal => f.write_str("big-decimal"),
            Self::Uuid => f.write_str("uuid"),
            Self::Date => f.write_str("date"),
            Self::Time(ticks) => write!(f, "time-{}", unit(ticks)),
            Self::Timestamp(ticks) => write!(f, "timestamp-{}", unit(ticks)),
            Self::LocalTimestamp(ticks) => write!(f, "local-timestamp-{}", unit(ticks)),
            Self::Duration => f.write_str("duration"),
        }
    }
}

impl Logical {
    pub fn is_decimal(self) -> bool {
        matches!(self, Self::Decimal { .. } | Self::BigDecimal)
    }

    /// The text of a date or a time. `None` if it is beyond what RFC 3339 can write.
    pub fn time_text(self, count: i64) -> Option<String> {
        let instant = |ticks: i64, count: i64| {
            let nanos = count.rem_euclid(ticks) * (NANOS_PER_SECOND / ticks);
            let time = DateTime::from_timestamp(count.div_euclid(ticks), nanos as u32)?;
            let is_writable = Metadata::TIMES.contains(&time.timestamp_millis());
            is_writable.then(|| time.to_rfc3339_opts(SecondsFormat::AutoSi, true))
        };
        let local = |ticks, count| Some(instant(ticks, count)?.trim_end_matches('Z').to_owned());
        match self {
            Self::Timestamp(ticks) => instant(ticks, count),
            Self::LocalTimestamp(ticks) => local(ticks, count),
            Self::Date => Some(
                local(1, count.checked_mul(SECONDS_PER_DAY)?)?
                    .split_once('T')?
                    .0
                    .to_owned(),
            ),
            Self::Time(ticks) if (0..SECONDS_PER_DAY * ticks).contains(&count) => {
                Some(local(ticks, count)?.split_once('T')?.1.to_owned())
            }
            _ => None,
        }
    }

    /// The count for the text of a date or a time. Digits that are finer than its unit are cut off.
    pub fn time_count(self, text: &str) -> Option<i64> {
        let count = |ticks: i64, seconds: i64, nanos: u32| {
            (seconds.checked_mul(ticks)?).checked_add(i64::from(nanos) / (NANOS_PER_SECOND / ticks))
        };
        match self {
            Self::Timestamp(ticks) => {
                let time = DateTime::parse_from_rfc3339(text).ok()?;
                count(ticks, time.timestamp(), time.nanosecond())
            }
            Self::LocalTimestamp(ticks) => {
                let time = text.parse::<NaiveDateTime>().ok()?.and_utc();
                count(ticks, time.timestamp(), time.nanosecond())
            }
            Self::Date => Some(text.parse::<NaiveDate>().ok()?.to_epoch_days().into()),
            Self::Time(ticks) => {
                let time = text.parse::<NaiveTime>().ok()?;
                count(
                    ticks,
                    time.num_seconds_from_midnight().into(),
                    time.nanosecond(),
                )
            }
            _ => None,
        }
    }

    /// The bytes of a decimal, padded to `least_bytes`. `None` if it does not fit.
    pub fn bytes_of_digits(self, digits: &str, least_bytes: usize) -> Option<Vec<u8>> {
        let parsed = parse_decimal(digits)?;
        if let Self::Decimal { precision, scale } = self {
            let bytes = rescaled(parsed, precision, scale)?.to_signed_bytes_be();
            let sign = if bytes[0] < 0x80 { 0 } else { 0xFF };
            return Some([vec![sign; least_bytes.saturating_sub(bytes.len())], bytes].concat());
        }
        let mut bytes = Vec::new();
        put_bytes(parsed.0.to_signed_bytes_be(), &mut bytes);
        put_long(parsed.1, &mut bytes);
        Some(bytes)
    }

    /// The JSON of a decimal or a UUID. `None` if the bytes are not one.
    pub fn json_of_bytes(self, bytes: &[u8]) -> Option<String> {
        match self {
            _ if !(1..=MAX_DECIMAL_BYTES).contains(&bytes.len()) => None,
            Self::Uuid => Some(format!("\"{}\"", uuid::Uuid::from_slice(bytes).ok()?)),
            Self::Decimal { scale, .. } => Some(decimal_text(bytes, scale.try_into().ok()?)),
            Self::BigDecimal => {
                let mut input = Input(bytes);
                let unscaled = input.bytes().ok()?;
                Some(decimal_text(
                    unscaled,
                    i32::try_from(input.long().ok()?).ok()?.into(),
                ))
            }
            _ => None,
        }
    }
}

fn decimal_text(unscaled: &[u8], scale: i64) -> String {
    let unscaled = BigInt::from_signed_bytes_be(unscaled);
    match scale {
        0 => unscaled.to_string(),
        1..=MAX_PLAIN_SCALE => {
            let scale = scale as usize;
            let digits = format!(
                "{:0>width$}",
                unscaled.magnitude().to_string(),
                width = scale + 1
            );
            let (whole, places) = digits.split_at(digits.len() - scale);
            let sign = if unscaled < BigInt::ZERO { "-" } else { "" };
            format!("{sign}{whole}.{places}")
        }
        _ => format!("{unscaled}e{}", -scale),
    }
}

/// A number in JSON's syntax, as its digits and how many of them follow the point.
pub fn parse_decimal(text: &str) -> Option<(BigInt, i64)> {
    if text.len() > 2 * MAX_DECIMAL_BYTES || text.parse::<serde_json::Number>().is_err() {
        return None;
    }
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, places) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let scale = places.len() as i64 - i64::from(exponent.parse::<i16>().ok()?);
    Some((format!("{whole}{places}").parse().ok()?, scale))
}

/// `None` if a digit would be lost.
pub fn rescaled((digits, from): (BigInt, i64), precision: usize, scale: usize) -> Option<BigInt> {
    let shift = i64::try_from(scale).ok()?.checked_sub(from)?;
    let power = BigInt::from(10).pow(shift.unsigned_abs().min(4 * MAX_DECIMAL_BYTES as u64) as u32);
    let unscaled = match shift >= 0 {
        true => digits * power,
        false => (&digits % &power == BigInt::ZERO).then(|| digits / power)?,
    };
    (unscaled.magnitude().to_string().len() <= precision.min(2 * MAX_DECIMAL_BYTES))
        .then_some(unscaled)
}

#[cfg(test)]
mod tests {
    use super::{Logical::*, *};

    #[test]
    fn times_are_written_and_read_back() {
        for (logical, count, text) in [
            (Date, -1, "1969-12-31"),
            (Time(1000), 43_591_500, "12:06:31.500"),
            (Timestamp(1000), -1, "1969-12-31T23:59:59.999Z"),
            (
                Timestamp(NANOS_PER_SECOND),
                1,
                "1970-01-01T00:00:00.000000001Z",
            ),
            (LocalTimestamp(1_000_000), 1_000_000, "1970-01-01T00:00:01"),
        ] {
            assert_eq!(logical.time_text(count).as_deref(), Some(text));
            assert_eq!(logical.time_count(text), Some(count));
        }
        for (logical, count) in [
            (Time(1000), 86_400_000),
            (Timestamp(1000), i64::MAX),
            (Date, i64::MIN),
        ] {
            assert_eq!(logical.time_text(count), None);
        }
    }

    #[test]
    fn decimals_keep_every_digit_or_are_refused() {
        let money = Decimal {
            precision: 22,
            scale: 2,
        };
        for (logical, sent, read) in [
            (money, "123.45", Some("123.45")),
            (money, "-0.5", Some("-0.50")),
            (money, "1.2300e2", Some("123.00")),
            (
                money,
                "12345678901234567890.12",
                Some("12345678901234567890.12"),
            ),
            (money, "1.005", None),
            (money, "1e20", None),
            (money, "1e-30000", None),
            (money, "0x10", None),
            (BigDecimal, "-0.001", Some("-0.001")),
            (BigDecimal, "1e60", Some("1e60")),
        ] {
            let bytes = logical.bytes_of_digits(sent, 16);
            assert_eq!(
                bytes.and_then(|it| logical.json_of_bytes(&it)).as_deref(),
                read,
                "{sent}"
            );
        }
    }
}
