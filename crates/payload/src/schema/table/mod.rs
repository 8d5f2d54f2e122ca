//! A schema's common keywords, compiled to a table that reads the scanner's tape.
//!
//! It only ever lets an event through. Whatever it refuses or is unsure of goes to `jsonschema`,
//! which has the last word and words the refusal. The idea is that of Blaze (arXiv 2503.02770).

mod compile;
mod leaf;
mod names;
mod run;

use std::ops::RangeInclusive;

use self::{leaf::Leaf, names::Names};
use crate::tape::Kind;

/// A place in [`Table::schemas`].
type SchemaId = u32;
/// A place in [`Table::leaves`].
type LeafId = u16;

const ANYTHING: SchemaId = 0;
const NOTHING: SchemaId = 1;

#[derive(Debug)]
pub struct Table {
    schemas: Box<[Subschema]>,
    leaves: Box<[Leaf]>,
    root: SchemaId,
    /// An estimate.
    pub memory_bytes: usize,
}

#[derive(Debug)]
struct Subschema {
    kinds: Kinds,
    rules: Box<[Rule]>,
}

/// One bit for each [`Kind`].
#[derive(Clone, Copy, Debug, PartialEq)]
struct Kinds(u8);

impl Kinds {
    const ALL: Self = Self(u8::MAX);

    fn of(kinds: &[Kind]) -> Self {
        Self(kinds.iter().fold(0, |bits, kind| bits | 1 << *kind as u8))
    }

    #[inline]
    fn has(self, kind: Kind) -> bool {
        self.0 & 1 << kind as u8 != 0
    }
}

/// As in JSON Schema, a rule for one kind of value passes every other kind.
#[derive(Debug)]
enum Rule {
    /// A keyword that the table lacks.
    Unsure,
    Enum(Box<Enum>),
    Minimum(Bound),
    Maximum(Bound),
    /// In characters.
    Length(Counts),
    /// Of an object's members, or an array's items.
    Size(Kind, Counts),
    DateTime,
    Currency,
    Leaf(LeafId),
    Members(Box<Members>),
    PropertyNames(SchemaId),
    /// If the object has this member, it must pass that schema.
    Dependency(Box<str>, SchemaId),
    /// The schemas of the first items, and of the others.
    Items(Box<[SchemaId]>, SchemaId),
    Contains(SchemaId),
    Ref(SchemaId),
    AnyOf(Box<[SchemaId]>),
    OneOf(Box<[SchemaId]>),
    /// The condition, and the schemas for when it holds and when it does not.
    If(SchemaId, SchemaId, SchemaId),
}

type Counts = RangeInclusive<u32>;

#[derive(Clone, Copy, Debug)]
struct Bound {
    value: f64,
    is_exclusive: bool,
}

#[derive(Debug)]
struct Enum {
    strings: Names<()>,
    numbers: Box<[f64]>,
    /// Those of `null`, `true` and `false`, as text.
    words: Box<[String]>,
    has_containers: bool,
}

/// `properties`, `required`, `patternProperties` and `additionalProperties`, for one pass over an object.
#[derive(Debug)]
struct Members {
    named: Names<Named>,
    required_count: usize,
    patterns: Box<[(LeafId, SchemaId)]>,
    additional: SchemaId,
}

#[derive(Debug, Default)]
struct Named {
    /// `None` if it is only required.
    schema: Option<SchemaId>,
    is_required: bool,
}
