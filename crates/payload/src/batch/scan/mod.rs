//! One pass over a body that checks its syntax, finds its events and writes their tapes.

mod keys;
mod scalar;
mod walk;

use std::{borrow::Cow, ops::Range};

use rioni_model::{limits::BatchLimits, quoted};

use self::walk::{MAX_NESTING, Walker};
use super::BatchError;
use crate::tape::{Tape, Token, content};

/// 3 MiB. The later events of a larger batch are scanned again, one at a time.
const MAX_TOKENS: usize = 128 * 1024;
pub const NO_LIMITS: BatchLimits = BatchLimits {
    event_bytes: usize::MAX,
    batch_bytes: usize::MAX,
    batch_events: usize::MAX,
    nesting: MAX_NESTING,
};

/// A body that is known to be a sequence of JSON objects.
pub struct ScannedBatch<'a> {
    body: &'a str,
    /// Copies, without the white space between tokens, of those events that had any.
    squeezed: String,
    tokens: Vec<Token>,
    spans: Vec<Spans>,
}

/// Where the parts of one event lie.
struct Spans {
    sent: Range<usize>,
    squeezed: Option<Range<usize>>,
    eid: Range<usize>,
    /// Empty if it has no tape yet.
    tokens: Range<usize>,
}

pub struct ScannedEvent<'a> {
    /// The event without white space between its tokens.
    pub text: &'a str,
    body: &'a str,
    tokens: &'a [Token],
    spans: &'a Spans,
}

/// Boxed, so that the results of the scan's hot functions stay small.
struct SyntaxError {
    at: usize,
    cause: String,
}

type Scanned<T> = Result<T, Box<SyntaxError>>;

impl<'a> ScannedBatch<'a> {
    pub fn scan(body: &'a [u8], limits: BatchLimits) -> Result<Self, BatchError> {
        Self::with_tokens(body, limits, MAX_TOKENS)
    }

    /// For a caller that reads no values.
    pub fn without_tape(body: &'a [u8], limits: BatchLimits) -> Result<Self, BatchError> {
        Self::with_tokens(body, limits, 0)
    }

    fn with_tokens(
        body: &'a [u8],
        limits: BatchLimits,
        max_tokens: usize,
    ) -> Result<Self, BatchError> {
        if body.len() > limits.batch_bytes {
            let limit = limits.batch_bytes;
            return Err(BatchError::TooLarge(format!(
                "the batch is larger than the limit of {limit} bytes"
            )));
        }
        let body = simdutf8::compat::from_utf8(body).map_err(|error| {
            SyntaxError::new(error.valid_up_to(), "the text is not UTF-8").located(body, None)
        })?;
        let outside_events = |error: Box<SyntaxError>| error.located(body.as_bytes(), None);

        let (mut at, in_array) = opening(body).map_err(outside_events)?;
        let mut walker = Walker::new(body, limits, max_tokens);
        let mut spans = Vec::new();
        while let Some(start) = next_event(body, at, in_array).map_err(outside_events)? {
            let index = spans.len();
            let event = walker.event(start);
            let event = event.map_err(|error| error.located(body.as_bytes(), Some(index)))?;
            if index == limits.batch_events {
                return Err(BatchError::TooLarge(format!(
                    "the batch has more than the limit of {index} events"
                )));
            }
            at = event.sent.end;
            spans.push(event);
        }
        Ok(Self {
            body,
            squeezed: walker.squeezed,
            tokens: walker.tokens,
            spans,
        })
    }

    /// Whether the body is JSON, without Nakadi's leniency: one array of events, or else one event.
    pub fn is_strictly(&self, array: bool) -> bool {
        let holds = |span: Range<usize>, wanted: &str| {
            let between = self.body[span].bytes();
            between.filter(|byte| !is_space(*byte)).eq(wanted.bytes())
        };
        let Some((first, last)) = self.spans.first().zip(self.spans.last()) else {
            return false;
        };
        let (open, close) = if array { ("[", "]") } else { ("", "") };
        let is_joined = |pair: &[Spans]| array && holds(pair[0].sent.end..pair[1].sent.start, ",");
        holds(0..first.sent.start, open)
            && self.spans.windows(2).all(is_joined)
            && holds(last.sent.end..self.body.len(), close)
    }

    pub fn copied_bytes(&self) -> usize {
        self.squeezed.len()
    }

    pub fn events(&self) -> impl ExactSizeIterator<Item = ScannedEvent<'_>> {
        self.spans.iter().map(|spans| ScannedEvent {
            text: match &spans.squeezed {
                Some(span) => &self.squeezed[span.clone()],
                None => &self.body[spans.sent.clone()],
            },
            body: self.body,
            tokens: &self.tokens[spans.tokens.clone()],
            spans,
        })
    }
}

impl<'a> ScannedEvent<'a> {
    pub fn sent_bytes(&self) -> usize {
        self.spans.sent.len()
    }

    /// `metadata.eid` as text, or nothing if it is missing, null, an array or an object.
    pub fn eid(&self) -> Cow<'a, str> {
        let literal = &self.body[self.spans.eid.clone()];
        match literal.as_bytes().first() {
            Some(b'"') => content(literal, literal.contains('\\')),
            Some(b'n' | b'[' | b'{') => Cow::Borrowed(""),
            _ => Cow::Borrowed(literal),
        }
    }

    /// Check the event's size first: a tape can take twelve times the memory of its text.
    pub fn tape(&self) -> Tape<'a> {
        let tokens = match self.tokens {
            [] => {
                let mut walker = Walker::new(self.text, NO_LIMITS, usize::MAX);
                // It has passed once.
                _ = walker.event(0);
                Cow::Owned(walker.tokens)
            }
            tokens => Cow::Borrowed(tokens),
        };
        Tape {
            text: self.text,
            tokens,
        }
    }
}

/// Where the events begin, and whether they are in an array.
fn opening(body: &str) -> Scanned<(usize, bool)> {
    let at = skip(body, 0, is_space);
    match body.as_bytes().get(at) {
        Some(b'[') => Ok((at + 1, true)),
        Some(b'{') => Ok((at, false)),
        _ => Err(SyntaxError::expected(
            "an array of events, or an event",
            body,
            at,
        )),
    }
}

/// Where the next event begins. As in Nakadi, commas between events may be missing or doubled.
fn next_event(body: &str, from: usize, in_array: bool) -> Scanned<Option<usize>> {
    let at = skip(body, from, |byte| is_space(byte) || byte == b',');
    match (body.as_bytes().get(at), in_array) {
        (None, false) => Ok(None),
        (None, true) => Err(SyntaxError::expected("an event or ']'", body, at)),
        (Some(b']'), true) => match skip(body, at + 1, is_space) {
            end if end == body.len() => Ok(None),
            end => Err(SyntaxError::expected("nothing after the array", body, end)),
        },
        (Some(_), _) => Ok(Some(at)),
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

/// The end of the run of wanted bytes that begins at `at`.
#[inline]
fn skip(body: &str, mut at: usize, wanted: impl Fn(u8) -> bool) -> usize {
    while body.as_bytes().get(at).is_some_and(|byte| wanted(*byte)) {
        at += 1;
    }
    at
}

impl SyntaxError {
    #[cold]
    fn new(at: usize, cause: impl Into<String>) -> Box<Self> {
        Box::new(Self {
            at,
            cause: cause.into(),
        })
    }

    #[cold]
    fn expected(what: &str, body: &str, at: usize) -> Box<Self> {
        let found = match body.get(at..).and_then(|rest| rest.chars().next()) {
            Some(character) => quoted(&character.to_string()),
            None => "the end of the body".to_owned(),
        };
        Self::new(at, format!("expected {what}, found {found}"))
    }

    /// Lines and columns count from 1, and a column is a character.
    fn located(&self, body: &[u8], event_index: Option<usize>) -> BatchError {
        let before = &body[..self.at];
        let line = memchr::memchr_iter(b'\n', before).count() + 1;
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let in_line = String::from_utf8_lossy(&before[line_start..]);
        let column = in_line.chars().count() + 1;
        let subject = match event_index {
            Some(index) => format!("the event at index {index}"),
            None => "the body".to_owned(),
        };
        let cause = &self.cause;
        BatchError::Malformed(format!(
            "cannot read {subject} (line {line}, column {column}): {cause}"
        ))
    }
}
