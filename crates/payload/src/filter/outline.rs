//! What a filter's review needs to know of a schema.

use std::{fmt, ops};

/// The types that a value may have. Numbers are of one kind, since they mix freely.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kinds(u16);

impl Kinds {
    pub const NONE: Self = Self(0);
    pub const ANY: Self = Self(u16::MAX);
    pub const NULL: Self = Self(1);
    pub const BOOL: Self = Self(1 << 1);
    pub const NUMBER: Self = Self(1 << 2);
    pub const STRING: Self = Self(1 << 3);
    pub const LIST: Self = Self(1 << 4);
    pub const OBJECT: Self = Self(1 << 5);
    pub const BYTES: Self = Self(1 << 6);
    pub const TIMESTAMP: Self = Self(1 << 7);
    pub const DURATION: Self = Self(1 << 8);

    pub fn meets(self, other: Self) -> bool {
        self & other != Self::NONE
    }

    /// Whether it is this kind, unless it is null.
    pub fn is_only(self, kind: Self) -> bool {
        self | Self::NULL == kind | Self::NULL && self.meets(kind)
    }
}

impl ops::BitOr for Kinds {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl ops::BitAnd for Kinds {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl FromIterator<Kinds> for Kinds {
    fn from_iter<I: IntoIterator<Item = Self>>(all: I) -> Self {
        all.into_iter().fold(Self::NONE, ops::BitOr::bitor)
    }
}

impl fmt::Display for Kinds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::ANY {
            return f.write_str("any value");
        }
        let names = [
            (Self::BOOL, "a boolean"),
            (Self::NUMBER, "a number"),
            (Self::STRING, "a string"),
            (Self::LIST, "a list"),
            (Self::OBJECT, "an object"),
            (Self::BYTES, "bytes"),
            (Self::TIMESTAMP, "a timestamp"),
            (Self::DURATION, "a duration"),
            (Self::NULL, "null"),
        ];
        let held = names.into_iter().filter(|(kind, _)| self.meets(*kind));
        f.write_str(&Vec::from_iter(held.map(|(_, name)| name)).join(" or "))
    }
}

/// From a value to a part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Member(String),
    /// Any element of a list.
    Element,
}

/// What a schema says of the last step of a path.
#[derive(Debug, PartialEq, Eq)]
pub enum Declaration {
    Declared(Kinds),
    /// It lists the object's members, and this is none of them.
    Missing {
        nearest: Option<String>,
    },
    /// The value is free-form.
    Unknown,
}

/// As a filter would write it, with `[]` for any element.
pub fn spelt(path: &[Step]) -> String {
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let steps = path.iter().map(|step| match step {
        Step::Member(name) if is_plain(name) => format!(".{name}"),
        Step::Member(name) => format!("['{}']", name.escape_debug()),
        Step::Element => "[]".to_owned(),
    });
    super::VARIABLE.to_owned() + &steps.collect::<String>()
}
