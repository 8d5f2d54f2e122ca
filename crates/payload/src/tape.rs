//! An event's values as a flat list, which the scanner writes and everything after it reads.

use std::{borrow::Cow, ops::Range};

use rioni_model::partitioning::KeyPath;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    /// A number without a fraction or an exponent.
    Integer,
    Number,
    String,
    Array,
    Object,
}

/// One value. Those inside it follow it. Positions count in the event's text without white space.
#[derive(Clone, Copy)]
pub(crate) struct Token {
    /// Where a member's key begins. It ends one byte, the colon, before `start`.
    pub key_start: u32,
    pub key_hash: u32,
    pub start: u32,
    pub end: u32,
    /// How many tokens lie inside it, at any depth.
    pub descendants: u32,
    pub kind: Kind,
    pub key_has_escape: bool,
    pub has_escape: bool,
}

/// Equal names share it. It is quick and not secret, so whoever uses it must bound the work on collisions.
#[inline(always)]
pub(crate) fn name_hash(name: &[u8]) -> u32 {
    let (head, tail) = if let Some((head, tail)) = name.first_chunk().zip(name.last_chunk()) {
        (u64::from_le_bytes(*head), u64::from_le_bytes(*tail))
    } else if let Some((head, tail)) = name.first_chunk().zip(name.last_chunk()) {
        let word = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes));
        (word(head), word(tail))
    } else {
        let add = |word, &byte| word << 8 | u64::from(byte);
        (name.iter().fold(0, add), 0)
    };
    let mixed = head ^ tail.rotate_left(29) ^ name.len() as u64;
    ((mixed ^ mixed >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

/// What a checked string literal stands for.
#[inline(always)]
pub(crate) fn content(literal: &str, has_escape: bool) -> Cow<'_, str> {
    if has_escape {
        Cow::Owned(unescaped(literal))
    } else {
        Cow::Borrowed(&literal[1..literal.len() - 1])
    }
}

#[cold]
fn unescaped(literal: &str) -> String {
    serde_json::from_str(literal).unwrap_or_default()
}

fn borrowed(text: Cow<'_, str>) -> Option<&str> {
    match text {
        Cow::Borrowed(text) => Some(text),
        Cow::Owned(_) => None,
    }
}

pub struct Tape<'a> {
    pub(crate) text: &'a str,
    pub(crate) tokens: Cow<'a, [Token]>,
}

impl Tape<'_> {
    pub fn root(&self) -> Node<'_> {
        Node {
            text: self.text,
            token: &self.tokens[0],
            inside: &self.tokens[1..],
        }
    }
}

/// One value of an event.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    text: &'a str,
    token: &'a Token,
    inside: &'a [Token],
}

impl<'a> Node<'a> {
    #[inline(always)]
    pub fn kind(self) -> Kind {
        self.token.kind
    }

    /// Where it lies in its event's text.
    #[inline(always)]
    pub fn span(self) -> Range<usize> {
        self.token.start as usize..self.token.end as usize
    }

    /// The value as it was written.
    #[inline(always)]
    pub fn text(self) -> &'a str {
        &self.text[self.span()]
    }

    #[inline(always)]
    pub fn as_string(self) -> Option<Cow<'a, str>> {
        (self.kind() == Kind::String).then(|| content(self.text(), self.token.has_escape))
    }

    /// A string that is written without escapes.
    pub(crate) fn plain_string(self) -> Option<&'a str> {
        borrowed(self.as_string()?)
    }

    pub(crate) fn plain_name(self) -> Option<&'a str> {
        borrowed(self.name())
    }

    /// The nearest double.
    pub fn as_f64(self) -> Option<f64> {
        let is_number = matches!(self.kind(), Kind::Integer | Kind::Number);
        is_number.then(|| self.text())?.parse().ok()
    }

    pub fn to_value(self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }

    /// An object's members or an array's items.
    #[inline(always)]
    pub fn children(self) -> impl Iterator<Item = Self> {
        let mut rest = self.inside;
        std::iter::from_fn(move || {
            let (token, after) = rest.split_first()?;
            let inside;
            (inside, rest) = after.split_at_checked(token.descendants as usize)?;
            Some(Self {
                token,
                inside,
                ..self
            })
        })
    }

    /// How many values it holds, at any depth.
    pub(crate) fn descendants(self) -> usize {
        self.inside.len()
    }

    /// For a member of an object.
    #[inline(always)]
    pub fn name(self) -> Cow<'a, str> {
        content(&self.text[self.key_span()], self.token.key_has_escape)
    }

    #[inline(always)]
    pub(crate) fn name_hash(self) -> u32 {
        self.token.key_hash
    }

    /// A member with its key, as it was written.
    pub(crate) fn text_with_key(self) -> &'a str {
        &self.text[self.key_span().start..self.span().end]
    }

    /// Lends a member's name as a value of its own.
    pub(crate) fn with_name_as_value<T>(self, work: impl FnOnce(Node<'_>) -> T) -> T {
        let token = Token {
            start: self.token.key_start,
            end: self.token.start - 1,
            descendants: 0,
            kind: Kind::String,
            has_escape: self.token.key_has_escape,
            ..*self.token
        };
        work(Node {
            text: self.text,
            token: &token,
            inside: &[],
        })
    }

    #[inline(always)]
    fn key_span(self) -> Range<usize> {
        self.token.key_start as usize..self.token.start as usize - 1
    }

    #[inline]
    pub fn member(self, name: &str) -> Option<Self> {
        let hash = name_hash(name.as_bytes());
        let mut members = (self.kind() == Kind::Object).then(|| self.children())?;
        members.find(|member| member.name_hash() == hash && member.name() == name)
    }

    /// Only objects are walked, never arrays.
    pub fn at_path(self, path: &KeyPath) -> Option<Self> {
        let mut names = path.segments().iter();
        names.try_fold(self, |node, name| node.member(name))
    }

    /// A member of `metadata`, if it is a string.
    pub fn metadata_text(self, name: &str) -> Option<Cow<'a, str>> {
        self.member("metadata")?.member(name)?.as_string()
    }
}
