//! The grammar of one event: its objects and arrays.

use std::ops::Range;

use rioni_model::limits::BatchLimits;

use super::{Scanned, Spans, SyntaxError, is_space, keys::Keys, scalar, skip};

/// The most that the validator's parser takes, with the batch's own array. It also bounds the
/// recursion here.
const MAX_NESTING: usize = 128;

/// How far along `metadata.eid` a value is.
#[derive(Clone, Copy, PartialEq)]
enum EidPath {
    Event,
    Metadata,
    Eid,
    Elsewhere,
}

/// Each method takes the position of a thing's first byte, and returns the one past its last.
pub struct Walker<'a> {
    body: &'a str,
    max_nesting: usize,
    event_bytes: usize,
    keys: Keys<'a>,
    squeezed: String,
    /// Up to where the current event has been copied to `squeezed`.
    copied: usize,
    /// Past here the current event is too large. It will be refused, so its keys are not kept.
    oversized_at: usize,
    eid: Range<usize>,
}

impl<'a> Walker<'a> {
    pub fn new(body: &'a str, limits: BatchLimits) -> Self {
        Self {
            body,
            max_nesting: limits.nesting.min(MAX_NESTING),
            event_bytes: limits.event_bytes,
            keys: Keys::default(),
            squeezed: String::new(),
            copied: 0,
            oversized_at: 0,
            eid: 0..0,
        }
    }

    pub fn into_squeezed(self) -> String {
        self.squeezed
    }

    pub fn event(&mut self, start: usize) -> Scanned<Spans> {
        if self.byte(start) != Some(b'{') {
            return Err(SyntaxError::expected("an object", self.body, start));
        }
        self.copied = start;
        self.oversized_at = start.saturating_add(self.event_bytes);
        self.eid = 0..0;
        let squeezed_start = self.squeezed.len();
        // The batch's array counts as a level even where it is left out.
        let end = self.object(start, 2, EidPath::Event)?;
        let squeezed = (self.copied != start).then(|| {
            self.squeezed.push_str(&self.body[self.copied..end]);
            squeezed_start..self.squeezed.len()
        });
        Ok(Spans {
            sent: start..end,
            squeezed,
            eid: self.eid.clone(),
        })
    }

    /// `depth` is that of the container around the value.
    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize, path: EidPath) -> Scanned<usize> {
        match self.byte(at) {
            Some(b'"') => scalar::string(self.body, at).map(|(end, _)| end),
            Some(b'{') => self.object(at, depth + 1, path),
            Some(b'[') => self.array(at, depth + 1),
            Some(b'-' | b'0'..=b'9') => scalar::number(self.body, at),
            _ => scalar::word(self.body, at),
        }
    }

    fn object(&mut self, start: usize, depth: usize, path: EidPath) -> Scanned<usize> {
        self.check_depth(start, depth)?;
        let mut at = self.space(start + 1);
        if self.byte(at) == Some(b'}') {
            return Ok(at + 1);
        }
        let first_key = self.keys.open();
        loop {
            let end = self.member(at, depth, path)?;
            at = self.space(end);
            match self.byte(at) {
                Some(b',') => at = self.space(at + 1),
                Some(b'}') => return self.keys.close(first_key).map(|()| at + 1),
                _ => return Err(SyntaxError::expected("',' or '}'", self.body, at)),
            }
        }
    }

    #[inline(always)]
    fn member(&mut self, start: usize, depth: usize, parent: EidPath) -> Scanned<usize> {
        if self.byte(start) != Some(b'"') {
            return Err(SyntaxError::expected(
                "a key in double quotes",
                self.body,
                start,
            ));
        }
        let (key_end, escaped) = scalar::string(self.body, start)?;
        let key = scalar::content(&self.body[start..key_end], escaped);
        let path = match (parent, &*key) {
            (EidPath::Event, "metadata") => EidPath::Metadata,
            (EidPath::Metadata, "eid") => EidPath::Eid,
            _ => EidPath::Elsewhere,
        };
        if start < self.oversized_at {
            self.keys.add(key, start)?;
        }
        let colon = self.space(key_end);
        if self.byte(colon) != Some(b':') {
            return Err(SyntaxError::expected("':'", self.body, colon));
        }
        let value_start = self.space(colon + 1);
        let end = self.value(value_start, depth, path)?;
        if path == EidPath::Eid {
            self.eid = value_start..end;
        }
        Ok(end)
    }

    fn array(&mut self, start: usize, depth: usize) -> Scanned<usize> {
        self.check_depth(start, depth)?;
        let mut at = self.space(start + 1);
        if self.byte(at) == Some(b']') {
            return Ok(at + 1);
        }
        loop {
            let end = self.value(at, depth, EidPath::Elsewhere)?;
            at = self.space(end);
            match self.byte(at) {
                Some(b',') => at = self.space(at + 1),
                Some(b']') => return Ok(at + 1),
                _ => return Err(SyntaxError::expected("',' or ']'", self.body, at)),
            }
        }
    }

    fn check_depth(&self, at: usize, depth: usize) -> Scanned<()> {
        let limit = self.max_nesting;
        if depth <= limit {
            return Ok(());
        }
        let cause = format!("nesting is deeper than the limit of {limit}, counting the batch");
        Err(SyntaxError::new(at, cause))
    }

    /// Passes white space, if there is any, and leaves it out of the event's copy.
    #[inline(always)]
    fn space(&mut self, at: usize) -> usize {
        match self.byte(at) {
            Some(byte) if is_space(byte) => self.squeeze(at),
            _ => at,
        }
    }

    fn squeeze(&mut self, at: usize) -> usize {
        if self.squeezed.is_empty() {
            self.squeezed.reserve_exact(self.body.len() - self.copied);
        }
        self.squeezed.push_str(&self.body[self.copied..at]);
        self.copied = skip(self.body, at + 1, is_space);
        self.copied
    }

    fn byte(&self, at: usize) -> Option<u8> {
        self.body.as_bytes().get(at).copied()
    }
}
