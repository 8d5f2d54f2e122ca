//! Sets of JSON types, in which a number is either an integer or a fraction.

use std::{fmt, ops};

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(1 << 1);
    pub const INTEGER: Self = Self(1 << 2);
    pub const FRACTION: Self = Self(1 << 3);
    pub const STRING: Self = Self(1 << 4);
    pub const ARRAY: Self = Self(1 << 5);
    pub const OBJECT: Self = Self(1 << 6);
    pub const NUMBER: Self = Self(Self::INTEGER.0 | Self::FRACTION.0);
    pub const ANY: Self = Self((1 << 7) - 1);

    const NAMES: [(Self, &str); 7] = [
        (Self::STRING, "string"),
        (Self::NUMBER, "number"),
        (Self::INTEGER, "integer"),
        (Self::BOOLEAN, "boolean"),
        (Self::ARRAY, "array"),
        (Self::OBJECT, "object"),
        (Self::NULL, "null"),
    ];

    /// What the keyword `type` allows.
    pub fn named(names: &Value) -> Self {
        match names {
            Value::Array(names) => names.iter().map(Self::named).collect(),
            name => (Self::NAMES.iter().filter(|(_, known)| name == known))
                .map(|(types, _)| *types)
                .collect(),
        }
    }

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(number) if number.as_f64().is_some_and(|it| it.fract() == 0.0) => {
                Self::INTEGER
            }
            Value::Number(_) => Self::FRACTION,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    pub fn meets(self, other: Self) -> bool {
        self & other != Self::NONE
    }

    /// One at a time, those with the smallest values first.
    pub fn each(self) -> impl Iterator<Item = Self> {
        (0..7)
            .map(|bit| Self(1 << bit))
            .filter(move |one| self.meets(*one))
    }
}

impl ops::BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl ops::BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl FromIterator<Types> for Types {
    fn from_iter<I: IntoIterator<Item = Self>>(all: I) -> Self {
        all.into_iter().fold(Self::NONE, ops::BitOr::bitor)
    }
}

impl fmt::Display for Types {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_shown = |types: Self| match types {
            Self::NUMBER => self.meets(Self::FRACTION),
            Self::INTEGER => *self & Self::NUMBER == Self::INTEGER,
            other => self.meets(other),
        };
        let shown = Self::NAMES.iter().filter(|(types, _)| is_shown(*types));
        match Vec::from_iter(shown.map(|(_, name)| *name)).as_slice() {
            _ if *self == Self::ANY => f.write_str("any"),
            [] => f.write_str("none"),
            [one] => f.write_str(one),
            several => write!(f, "[{}]", several.join(", ")),
        }
    }
}
