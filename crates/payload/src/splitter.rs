//! Cuts input of any size into events: a JSON array of objects, or objects one after another.

use serde::de::IgnoredAny;

/// The most that a server can be set to take.
const MAX_EVENT_BYTES: usize = 64 * 1024 * 1024;

#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    /// Where it starts, from 1.
    pub line: u64,
    pub text: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct SplitError {
    line: u64,
    cause: String,
}

#[derive(Default)]
pub struct Splitter {
    lines_done: u64,
    previous: u8,
    in_array: bool,
    event: Vec<u8>,
    event_line: u64,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Splitter {
    /// Adds the events that end within these bytes, also when it then meets an error.
    pub fn feed(&mut self, bytes: &[u8], events: &mut Vec<Event>) -> Result<(), SplitError> {
        for &byte in bytes {
            if self.depth == 0 {
                self.between_events(byte)?;
            } else if self.within_event(byte)? {
                events.push(self.take_event()?);
            }
            self.lines_done +=
                u64::from(byte == b'\r' || (byte == b'\n' && self.previous != b'\r'));
            self.previous = byte;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), SplitError> {
        if self.depth > 0 {
            self.take_event()?;
        }
        if self.in_array {
            return Err(self.here("the input ends before the array's closing ]"));
        }
        Ok(())
    }

    fn between_events(&mut self, byte: u8) -> Result<(), SplitError> {
        // Beside white space: the mark of a file that was appended, and the separator of RFC 7464.
        const FILLER: &[u8] = b" \t\r\n,\xef\xbb\xbf\x1e";
        match byte {
            b'{' => {
                (self.depth, self.event_line, self.event) = (1, self.lines_done + 1, vec![byte])
            }
            b'[' if !self.in_array => self.in_array = true,
            b']' if self.in_array => self.in_array = false,
            _ if FILLER.contains(&byte) => {}
            _ => {
                return Err(self.here(&format!(
                    "expected a JSON object, which starts with {{, but found '{}'",
                    byte.escape_ascii()
                )));
            }
        }
        Ok(())
    }

    /// True at the event's end, or where it cannot go on.
    fn within_event(&mut self, byte: u8) -> Result<bool, SplitError> {
        if self.event.len() == MAX_EVENT_BYTES {
            let too_large = SplitError {
                line: self.event_line,
                cause: format!("the event is larger than {MAX_EVENT_BYTES} bytes"),
            };
            let early_error = serde_json::from_slice::<IgnoredAny>(&self.event)
                .err()
                .filter(|error| !error.is_eof());
            return Err(early_error.map_or(too_large, |error| self.not_json(&error)));
        }
        self.event.push(byte);
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            b'\\' if self.in_string => self.escaped = true,
            b'\n' if self.in_string => return Ok(true),
            _ if self.in_string => {}
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
        Ok(self.depth == 0)
    }

    fn take_event(&mut self) -> Result<Event, SplitError> {
        let line = self.event_line;
        let not_utf8 = |_| SplitError {
            line,
            cause: "the event is not valid UTF-8; save the file as UTF-8".to_owned(),
        };
        let text = String::from_utf8(std::mem::take(&mut self.event)).map_err(not_utf8)?;
        serde_json::from_str::<IgnoredAny>(&text).map_err(|error| self.not_json(&error))?;
        Ok(Event { line, text })
    }

    fn not_json(&self, error: &serde_json::Error) -> SplitError {
        let message = error.to_string();
        let cause = message
            .rsplit_once(" at line ")
            .map_or(message.as_str(), |(cause, _)| cause);
        let noticed = self.event_line + (error.line() as u64).saturating_sub(1);
        let place = if noticed == self.event_line {
            String::new()
        } else {
            format!(" on line {noticed}")
        };
        SplitError {
            line: self.event_line,
            cause: format!("the event is not valid JSON: {cause}{place}"),
        }
    }

    /// An error at the line that is being read.
    pub fn here(&self, cause: &str) -> SplitError {
        SplitError {
            line: self.lines_done + 1,
            cause: cause.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines of the events, and that of the error.
    fn split(input: &str, step: usize) -> (Vec<u64>, Option<u64>) {
        let mut splitter = Splitter::default();
        let mut events = Vec::new();
        let fed = input
            .as_bytes()
            .chunks(step)
            .try_for_each(|chunk| splitter.feed(chunk, &mut events));
        let error = fed.and_then(|()| splitter.finish()).err();
        (
            events.iter().map(|event| event.line).collect(),
            error.map(|error| error.line),
        )
    }

    #[test]
    fn events_and_errors_have_their_line_wherever_the_input_is_cut() {
        for (input, lines, error) in [
            ("", &[][..], None),
            ("[{},\n{}]", &[1, 2], None),
            ("{}\r\n\r\n{\r\n\"a\": [1, {}]\r\n}\r\n{}", &[1, 3, 6], None),
            (r#"{"a":"}\"\\"}{"ü":"]"}"#, &[1, 1], None),
            ("[{}]\n\u{feff}[{}]", &[1, 2], None),
            ("{}\n[1]", &[1], Some(2)),
            ("[{},\n{}", &[1, 2], Some(2)),
            ("{}\n{\"a\":1\n{}", &[1], Some(2)),
            ("{}\n{\"a\":\"b}\n{}", &[1], Some(2)),
            ("{\"a\":1,}", &[], Some(1)),
        ] {
            for step in [1, 3, 1000] {
                assert_eq!(split(input, step), (lines.to_vec(), error), "{input:?}");
            }
        }
    }
}
