//! The framing of Server-Sent Events.

use std::time::Duration;

use bytes::Bytes;

/// A batch has no name, which makes it the only kind that reaches `onmessage`.
pub const KEEP_ALIVE: &str = "keep-alive";
const START: &str = "start";
/// Spread out, so that the clients of a node that stopped do not all return at once.
const RETRY_MS: std::ops::Range<u128> = 500..1500;

/// A message up to its data, which must be one line and be followed by [`END`].
pub fn begin(out: &mut Vec<u8>, name: Option<&str>, id: Option<&str>) {
    for (field, value) in [("event: ", name), ("id: ", id)] {
        if let Some(value) = value {
            out.extend_from_slice(field.as_bytes());
            out.extend_from_slice(value.as_bytes());
            out.push(b'\n');
        }
    }
    out.extend_from_slice(b"data: ");
}

pub const END: &[u8] = b"\n\n";

/// In JSON a line break can only be white space. In anything else it would start a forged field.
pub fn make_one_line(data: &mut [u8]) {
    let mut from = 0;
    while let Some(found) = memchr::memchr2(b'\n', b'\r', &data[from..]) {
        from += found;
        data[from] = b' ';
    }
}

/// A stream's first message. It has data, since some clients ignore the id of a message without.
pub fn start(id: Option<&str>, data: &serde_json::Value) -> Bytes {
    opening(START, id, data.to_string().as_bytes(), Duration::ZERO)
}

/// A whole stream: why there is none now, and when to ask again.
pub fn come_back(problem: &[u8], wait: Duration) -> Bytes {
    opening("problem", None, problem, wait)
}

fn opening(name: &str, id: Option<&str>, data: &[u8], wait: Duration) -> Bytes {
    let retry_ms = wait.as_millis() + fastrand::u128(RETRY_MS);
    let mut out = format!("retry: {retry_ms}\n").into_bytes();
    begin(&mut out, Some(name), id);
    out.extend_from_slice(data);
    out.extend_from_slice(END);
    out.into()
}
