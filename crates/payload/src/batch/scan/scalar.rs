//! The grammar of strings, numbers and words. Each function takes the position of the first byte
//! and returns the one past the last.

use rioni_model::quoted;
use wide::u8x16;

use super::{Scanned, SyntaxError, skip};
use crate::tape::Kind;

/// Also tells whether the string has an escape.
#[inline(always)]
pub fn string(body: &str, start: usize) -> Scanned<(usize, bool)> {
    let bytes = body.as_bytes();
    let mut at = start + 1;
    let mut escaped = false;
    loop {
        at = plain_run_end(bytes, at);
        match bytes.get(at) {
            Some(b'"') => return Ok((at + 1, escaped)),
            Some(b'\\') => (at, escaped) = (escape(body, at)?, true),
            Some(..b' ') => {
                let cause = "a control character in a string must be escaped";
                return Err(SyntaxError::new(at, cause));
            }
            Some(_) => at += 1,
            None => return Err(SyntaxError::new(start, "the string is never closed")),
        }
    }
}

/// Finds the next quote, backslash or control character, 16 bytes at a time. It stops short in
/// the body's last 15 bytes.
#[inline(always)]
fn plain_run_end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let chunk = u8x16::from_array(*chunk);
        let is = |byte| chunk.simd_eq(u8x16::splat(byte));
        let is_control = chunk.min(u8x16::splat(0x1f)).simd_eq(chunk);
        let found = (is(b'"') | is(b'\\') | is_control).to_bitmask();
        if found != 0 {
            return at + found.trailing_zeros() as usize;
        }
        at += 16;
    }
    at
}

fn escape(body: &str, start: usize) -> Scanned<usize> {
    match body.as_bytes().get(start + 1) {
        Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => Ok(start + 2),
        Some(b'u') => unicode_escape(body, start),
        _ => {
            let wanted = "a JSON escape after the backslash";
            Err(SyntaxError::expected(wanted, body, start + 1))
        }
    }
}

/// Half of a surrogate pair is no character: it cannot be validated, and stops strict consumers.
fn unicode_escape(body: &str, start: usize) -> Scanned<usize> {
    match code_unit(body, start) {
        None => Err(SyntaxError::new(start, "\\u needs four hexadecimal digits")),
        Some(0xd800..0xdc00) if matches!(code_unit(body, start + 6), Some(0xdc00..0xe000)) => {
            Ok(start + 12)
        }
        Some(unit @ 0xd800..0xe000) => Err(SyntaxError::new(
            start,
            format!("\\u{unit:04x} is half of a surrogate pair, without the other half"),
        )),
        Some(_) => Ok(start + 6),
    }
}

fn code_unit(body: &str, start: usize) -> Option<u32> {
    let digits = body.get(start..start + 6)?.strip_prefix("\\u")?;
    digits
        .chars()
        .try_fold(0, |unit, digit| Some(unit * 16 + digit.to_digit(16)?))
}

#[inline]
pub fn number(body: &str, start: usize) -> Scanned<(usize, Kind)> {
    let bytes = body.as_bytes();
    let first_digit = start + usize::from(bytes[start] == b'-');
    let whole_end = digits(body, first_digit)?;
    if bytes[first_digit] == b'0' && whole_end > first_digit + 1 {
        return Err(SyntaxError::new(
            start,
            "a number may not have a leading zero",
        ));
    }
    let mut end = whole_end;
    if bytes.get(end) == Some(&b'.') {
        end = digits(body, end + 1)?;
    }
    let has_exponent = matches!(bytes.get(end), Some(b'e' | b'E'));
    if has_exponent {
        let has_sign = matches!(bytes.get(end + 1), Some(b'+' | b'-'));
        end = digits(body, end + 1 + usize::from(has_sign))?;
    }
    // Eighteen digits always fit.
    if has_exponent || whole_end - first_digit > 18 {
        check_range(&body[start..end], end == whole_end)
            .map_err(|cause| SyntaxError::new(start, cause))?;
    }
    // The validator reads `-0` as a double.
    let is_integer = end == whole_end && &bytes[start..end] != b"-0";
    Ok((
        end,
        if is_integer {
            Kind::Integer
        } else {
            Kind::Number
        },
    ))
}

/// The validator would round a longer integer, and so could pass one that breaks the schema.
fn check_range(literal: &str, is_integer: bool) -> Result<(), String> {
    match literal.parse::<serde_json::Number>() {
        Ok(number) if !(is_integer && number.is_f64()) => Ok(()),
        _ if is_integer => Err(format!(
            "the integer {} does not fit in 64 bits; send it as a string",
            quoted(literal)
        )),
        _ => Err(format!(
            "the number {} is too large for a double",
            quoted(literal)
        )),
    }
}

#[inline]
fn digits(body: &str, start: usize) -> Scanned<usize> {
    match skip(body, start, |byte| byte.is_ascii_digit()) {
        end if end == start => Err(SyntaxError::expected("a digit", body, start)),
        end => Ok(end),
    }
}

pub fn word(body: &str, start: usize) -> Scanned<usize> {
    let rest = &body.as_bytes()[start..];
    ["true", "false", "null"]
        .into_iter()
        .find(|word| rest.starts_with(word.as_bytes()))
        .map(|word| start + word.len())
        .ok_or_else(|| SyntaxError::expected("a value", body, start))
}
