//! The grammar of one event: its objects and arrays.

use std::ops::Range;

use rioni_model::limits::BatchLimits;

use super::{
    Scanned, Spans, SyntaxError, is_space,
    keys::{Keys, OpenObject},
    scalar, skip,
};
use crate::{
    RESERVED_KEY,
    tape::{Kind, Token, content, name_hash},
};

/// The most that the validator's parser takes, with the batch's own array. It also bounds the
/// recursion here.
pub const MAX_NESTING: usize = 128;
/// Events mostly have a value for every 20 bytes or more.
const BYTES_PER_TOKEN: usize = 16;

/// How far along `metadata.eid` a value is.
#[derive(Clone, Copy, PartialEq)]
enum EidPath {
    Event,
    Metadata,
    Eid,
    Elsewhere,
}

/// A member's key, as its token has it. Other values have none.
#[derive(Clone, Copy, Default)]
struct Label {
    start: u32,
    hash: u32,
    has_escape: bool,
}

/// Each method takes the position of a thing's first byte, and returns the one past its last.
pub struct Walker<'a> {
    body: &'a str,
    max_nesting: usize,
    event_bytes: usize,
    keys: Keys,
    pub squeezed: String,
    pub tokens: Vec<Token>,
    /// An event that begins with this many on the tape gets none.
    max_tokens: usize,
    /// Up to where the current event has been copied to `squeezed`.
    copied: usize,
    /// A position in the body, less this, is one in the current event without its white space.
    origin: usize,
    /// Past here the current event is too large. It will be refused, so its keys are not kept.
    oversized_at: usize,
    taped_until: usize,
    eid: Range<usize>,
}

impl<'a> Walker<'a> {
    pub fn new(body: &'a str, limits: BatchLimits, max_tokens: usize) -> Self {
        Self {
            body,
            max_nesting: limits.nesting.min(MAX_NESTING),
            event_bytes: limits.event_bytes,
            keys: Keys::new(),
            squeezed: String::new(),
            tokens: Vec::with_capacity(max_tokens.min(body.len() / BYTES_PER_TOKEN)),
            max_tokens,
            copied: 0,
            origin: 0,
            oversized_at: 0,
            taped_until: 0,
            eid: 0..0,
        }
    }

    pub fn event(&mut self, start: usize) -> Scanned<Spans> {
        if self.byte(start) != Some(b'{') {
            return Err(SyntaxError::expected("an object", self.body, start));
        }
        self.copied = start;
        self.origin = start;
        self.oversized_at = start.saturating_add(self.event_bytes);
        let first_token = self.tokens.len();
        let has_room = first_token < self.max_tokens;
        self.taped_until = if has_room { self.oversized_at } else { 0 };
        self.eid = 0..0;
        let squeezed_start = self.squeezed.len();
        // The batch's array counts as a level even where it is left out.
        let end = self.container(start, 2, EidPath::Event, Label::default())?;
        let squeezed = (self.copied != start).then(|| {
            self.squeezed.push_str(&self.body[self.copied..end]);
            squeezed_start..self.squeezed.len()
        });
        if end > self.taped_until {
            self.tokens.truncate(first_token);
        }
        Ok(Spans {
            sent: start..end,
            squeezed,
            eid: self.eid.clone(),
            tokens: first_token..self.tokens.len(),
        })
    }

    /// `depth` is that of the container around the value.
    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize, path: EidPath, label: Label) -> Scanned<usize> {
        let (end, kind, has_escape) = match self.byte(at) {
            Some(b'"') => {
                let (end, has_escape) = scalar::string(self.body, at)?;
                (end, Kind::String, has_escape)
            }
            Some(b'{' | b'[') => return self.container(at, depth + 1, path, label),
            Some(b'-' | b'0'..=b'9') => {
                let (end, kind) = scalar::number(self.body, at)?;
                (end, kind, false)
            }
            Some(b'n') => (scalar::word(self.body, at)?, Kind::Null, false),
            _ => (scalar::word(self.body, at)?, Kind::Boolean, false),
        };
        self.note(at..end, kind, has_escape, label);
        Ok(end)
    }

    #[inline(always)]
    fn note(&mut self, span: Range<usize>, kind: Kind, has_escape: bool, label: Label) {
        if span.start < self.taped_until {
            self.tokens.push(Token {
                key_start: label.start,
                key_hash: label.hash,
                start: self.in_event(span.start),
                end: self.in_event(span.end),
                descendants: 0,
                kind,
                key_has_escape: label.has_escape,
                has_escape,
            });
        }
    }

    #[inline(always)]
    fn in_event(&self, at: usize) -> u32 {
        (at - self.origin) as u32
    }

    fn container(
        &mut self,
        start: usize,
        depth: usize,
        path: EidPath,
        label: Label,
    ) -> Scanned<usize> {
        self.check_depth(start, depth)?;
        let index = self.tokens.len();
        let end = if self.byte(start) == Some(b'{') {
            self.note(start..start, Kind::Object, false, label);
            self.members(start, depth, path)?
        } else {
            self.note(start..start, Kind::Array, false, label);
            self.items(start, depth)?
        };
        let end_in_event = self.in_event(end);
        if let [token, inside @ ..] = &mut self.tokens[index..] {
            token.end = end_in_event;
            token.descendants = inside.len() as u32;
        }
        Ok(end)
    }

    #[inline(always)]
    fn members(&mut self, start: usize, depth: usize, path: EidPath) -> Scanned<usize> {
        let mut at = self.space(start + 1);
        if self.byte(at) == Some(b'}') {
            return Ok(at + 1);
        }
        let mut object = self.keys.open();
        loop {
            let end = self.member(at, depth, path, &mut object)?;
            at = self.space(end);
            match self.byte(at) {
                Some(b',') => at = self.space(at + 1),
                Some(b'}') => return self.keys.close(&object, self.body).map(|()| at + 1),
                _ => return Err(SyntaxError::expected("',' or '}'", self.body, at)),
            }
        }
    }

    #[inline(always)]
    fn member(
        &mut self,
        start: usize,
        depth: usize,
        parent: EidPath,
        object: &mut OpenObject,
    ) -> Scanned<usize> {
        if self.byte(start) != Some(b'"') {
            return Err(SyntaxError::expected(
                "a key in double quotes",
                self.body,
                start,
            ));
        }
        let (key_end, has_escape) = scalar::string(self.body, start)?;
        let (hash, path, is_reserved) = match has_escape {
            false => read_key(&self.body.as_bytes()[start + 1..key_end - 1], parent),
            true => read_escaped_key(&self.body[start..key_end], parent),
        };
        if start < self.oversized_at {
            if is_reserved {
                let cause = format!("the key {RESERVED_KEY:?} is reserved");
                return Err(SyntaxError::new(start, cause));
            }
            self.keys.add(object, hash, start);
        }
        let label = Label {
            start: self.in_event(start),
            hash,
            has_escape,
        };
        let colon = self.space(key_end);
        if self.byte(colon) != Some(b':') {
            return Err(SyntaxError::expected("':'", self.body, colon));
        }
        let value_start = self.space(colon + 1);
        let end = self.value(value_start, depth, path, label)?;
        if path == EidPath::Eid {
            self.eid = value_start..end;
        }
        Ok(end)
    }

    #[inline(always)]
    fn items(&mut self, start: usize, depth: usize) -> Scanned<usize> {
        let mut at = self.space(start + 1);
        if self.byte(at) == Some(b']') {
            return Ok(at + 1);
        }
        loop {
            let end = self.value(at, depth, EidPath::Elsewhere, Label::default())?;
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

    #[inline(never)]
    fn squeeze(&mut self, at: usize) -> usize {
        if self.squeezed.is_empty() {
            self.squeezed.reserve_exact(self.body.len() - self.copied);
        }
        self.squeezed.push_str(&self.body[self.copied..at]);
        self.copied = skip(self.body, at + 1, is_space);
        self.origin += self.copied - at;
        self.copied
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> Option<u8> {
        self.body.as_bytes().get(at).copied()
    }
}

/// Its hash, where it leads, and whether it is reserved.
#[inline(always)]
fn read_key(name: &[u8], parent: EidPath) -> (u32, EidPath, bool) {
    let path = match parent {
        EidPath::Event if name == b"metadata" => EidPath::Metadata,
        EidPath::Metadata if name == b"eid" => EidPath::Eid,
        _ => EidPath::Elsewhere,
    };
    (name_hash(name), path, name == RESERVED_KEY.as_bytes())
}

#[cold]
fn read_escaped_key(literal: &str, parent: EidPath) -> (u32, EidPath, bool) {
    read_key(content(literal, true).as_bytes(), parent)
}
