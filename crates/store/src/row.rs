//! Reads the rows of either database into Rust types, column by column from the left.

use rioni_model::{
    cursor::Position,
    name::EventTypeName,
    subscription::{PartitionKey, ending::Ending},
    timestamp::Timestamp,
};
use sqlx::{Decode, Postgres, Row, Sqlite, Type, ValueRef, postgres::PgRow, sqlite::SqliteRow};

use super::{Result, damaged};

/// A value that is read from one column, or from several adjacent ones.
pub trait FromColumns: Sized {
    fn read(columns: &mut Columns) -> Result<Self>;
}

/// Makes a struct readable. List its fields in the order of the query's columns, and after
/// semicolons those that no column fills.
macro_rules! columns {
    ($type:ty: $($field:ident),+ $(; $other:ident = $value:expr)*) => {
        impl $crate::row::FromColumns for $type {
            fn read(columns: &mut $crate::row::Columns) -> Result<Self, $crate::StoreError> {
                Ok(Self { $($field: columns.read()?,)+ $($other: $value,)* })
            }
        }
    };
}
pub(super) use columns;

pub enum DriverRow {
    Postgres(PgRow),
    Sqlite(SqliteRow),
}

impl DriverRow {
    pub fn read<T: FromColumns>(self) -> Result<T> {
        Columns { row: self, next: 0 }.read()
    }
}

/// The columns of a row that have not been read yet.
pub struct Columns {
    row: DriverRow,
    next: usize,
}

impl Columns {
    pub fn read<T: FromColumns>(&mut self) -> Result<T> {
        T::read(self)
    }

    pub fn decode<'r, T>(&'r mut self) -> Result<T>
    where
        T: Decode<'r, Postgres> + Type<Postgres> + Decode<'r, Sqlite> + Type<Sqlite>,
    {
        self.next += 1;
        Ok(match &self.row {
            DriverRow::Postgres(row) => row.try_get(self.next - 1)?,
            DriverRow::Sqlite(row) => row.try_get(self.next - 1)?,
        })
    }
}

/// `None` skips one column. So an optional value of several columns must come last in its row.
impl<T: FromColumns> FromColumns for Option<T> {
    fn read(columns: &mut Columns) -> Result<Self> {
        let is_null = match &columns.row {
            DriverRow::Postgres(row) => row.try_get_raw(columns.next)?.is_null(),
            DriverRow::Sqlite(row) => row.try_get_raw(columns.next)?.is_null(),
        };
        columns.next += usize::from(is_null);
        (!is_null).then(|| columns.read()).transpose()
    }
}

/// Such as a key and its value.
impl<A: FromColumns, B: FromColumns> FromColumns for (A, B) {
    fn read(columns: &mut Columns) -> Result<Self> {
        Ok((columns.read()?, columns.read()?))
    }
}

macro_rules! from_one_column {
    ($($type:ty => $convert:expr,)+) => {$(
        impl FromColumns for $type {
            fn read(columns: &mut Columns) -> Result<Self> {
                columns.decode().and_then($convert)
            }
        }
    )+};
}

from_one_column! {
    bool => Ok,
    i64 => Ok,
    String => Ok,
    u16 => narrow,
    u32 => narrow,
    usize => narrow,
    Timestamp => |millis| Ok(Self::from_millis(millis)),
    EventTypeName => |text: &str| text.parse().map_err(damaged),
    // During an upgrade, a newer node may write a reason that this one does not know.
    Ending => |text: &str| Ok(text.parse().unwrap_or(Self::NodeLost)),
}

columns!(PartitionKey: event_type, partition);
columns!(Position: timeline, offset);

fn narrow<T: TryFrom<i64, Error: ToString>>(number: i64) -> Result<T> {
    number.try_into().map_err(damaged)
}
