//! Reading the table that the service writes.

use rioni_model::timestamp::Timestamp;
use sqlx::{Row as _, postgres::PgRow};

use super::{
    database::{Database, Result, id_array, literal},
    tables::Tables,
};

pub const MAX_EVENT_TYPES: usize = 1000;
pub const MAX_LISTED: usize = 20_000;
pub const MAX_ROW_BYTES: usize = 8 << 20;
/// A batch ends with the row that reaches this.
const BATCH_BYTES: usize = 1 << 20;
const ROW_BYTES: &str = "octet_length(event::text)::bigint + coalesce(octet_length(key), 0) \
    + coalesce(octet_length(data_op), 0) + coalesce(octet_length(traceparent), 0) \
    + coalesce(octet_length(tracestate), 0)";
const HAS_USUAL_TIME: &str = "created_at BETWEEN '0001-01-01 00:00+00' AND '9999-12-31 23:59+00'";

pub struct Listed {
    pub id: i64,
    pub is_tombstone: bool,
}

pub struct Row {
    pub id: i64,
    pub eid: String,
    /// `None` if RFC 3339 cannot write it, such as `infinity`.
    pub created_at: Option<Timestamp>,
    /// `None` if the row is larger than [`MAX_ROW_BYTES`].
    pub event: Option<String>,
    pub key: Option<String>,
    pub data_op: Option<String>,
    pub traceparent: Option<String>,
    pub tracestate: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Backlog {
    pub waiting: i64,
    pub set_aside: i64,
    pub oldest_ms: i64,
}

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub database: &'a Database,
    pub tables: &'a Tables,
}

impl Rows<'_> {
    /// Fails if a table, a column or a right is missing.
    pub async fn check(self) -> Result<()> {
        let Tables {
            rows,
            batches,
            lease,
            ..
        } = self.tables;
        let mut statements = format!(
            "SELECT id, event_type, {ROW_BYTES}, tombstone, eid, created_at FROM {rows} WHERE false;
             UPDATE {rows} SET set_aside = true, cause = NULL WHERE false;
             DELETE FROM {rows} WHERE false;"
        );
        for table in [batches, lease] {
            statements += &format!(
                "INSERT INTO {table} SELECT * FROM {table} WHERE false;
                 UPDATE {table} SET caller = caller WHERE false;
                 DELETE FROM {table} WHERE false;"
            );
        }
        self.database.run(statements).await.map(drop)
    }

    /// Those with a waiting row or a batch, some of them twice. It takes one step in the index for each.
    pub async fn event_types(self) -> Result<Vec<String>> {
        let Tables { rows, batches, .. } = self.tables;
        let first = |condition| {
            format!(
                "(SELECT event_type::text FROM {rows} WHERE NOT set_aside {condition} ORDER BY {rows}.event_type LIMIT 1)"
            )
        };
        let found = self.database.run(format!(
            "WITH RECURSIVE names (name) AS ({} UNION ALL SELECT {} FROM names WHERE name IS NOT NULL)
             (SELECT name FROM names WHERE name IS NOT NULL LIMIT {MAX_EVENT_TYPES})
             UNION ALL SELECT event_type FROM {batches}",
            first(""),
            first("AND event_type > name"),
        ));
        each(found.await?, |row| row.try_get(0))
    }

    /// The first waiting rows. It always starts at the beginning, so a late commit is not missed.
    /// That passes over the deleted rows that are not vacuumed yet, and so one list serves many batches.
    pub async fn list(self, event_type: &str) -> Result<Vec<Listed>> {
        let found = self.database.run(format!(
            "SELECT id, tombstone FROM {} WHERE NOT set_aside AND event_type = {} ORDER BY id LIMIT {MAX_LISTED}",
            self.tables.rows,
            literal(event_type)
        ));
        each(found.await?, |row| {
            Ok(Listed {
                id: row.try_get(0)?,
                is_tombstone: row.try_get(1)?,
            })
        })
    }

    /// As many of the first of these rows as make a batch, in order. It leaves out any that are gone.
    pub async fn read(self, event_type: &str, ids: &[i64]) -> Result<Vec<Row>> {
        let (rows, count, array) = (&self.tables.rows, ids.len(), id_array(ids));
        let waiting = format!("NOT set_aside AND event_type = {}", literal(event_type));
        // The walk stops at the limit, where a window function would measure every row.
        let found = self.database.run(format!(
            "WITH RECURSIVE walk (n, bytes) AS (
                 SELECT 0, 0::bigint UNION ALL
                 SELECT n + 1, bytes + coalesce((SELECT {ROW_BYTES} FROM {rows} WHERE {waiting} AND id = ({array})[n + 1]), 0)
                 FROM walk WHERE n < {count} AND bytes < {BATCH_BYTES})
             SELECT id, eid::text, CASE WHEN {HAS_USUAL_TIME} THEN floor(extract(epoch FROM created_at) * 1000)::bigint END, small.*
             FROM {rows} LEFT JOIN LATERAL (
                 SELECT event::text, key, data_op, traceparent, tracestate WHERE {ROW_BYTES} <= {MAX_ROW_BYTES}
             ) small ON true
             WHERE NOT set_aside AND {} AND id <= ({array})[(SELECT max(n) FROM walk)]",
            among(event_type, ids)
        ));
        let mut found = each(found.await?, |row| {
            Ok(Row {
                id: row.try_get(0)?,
                eid: row.try_get(1)?,
                created_at: row
                    .try_get::<Option<i64>, _>(2)?
                    .map(Timestamp::from_millis),
                event: row.try_get(3)?,
                key: row.try_get(4)?,
                data_op: row.try_get(5)?,
                traceparent: row.try_get(6)?,
                tracestate: row.try_get(7)?,
            })
        })?;
        found.sort_unstable_by_key(|row| row.id);
        Ok(found)
    }

    /// It reads the whole table.
    pub async fn backlog(self) -> Result<Option<Backlog>> {
        let found = self.database.run(format!(
            "SET LOCAL enable_seqscan = on;
             SELECT count(*) FILTER (WHERE NOT set_aside), count(*) FILTER (WHERE set_aside),
                 coalesce(extract(epoch FROM clock_timestamp() - min(created_at) FILTER (WHERE NOT set_aside AND {HAS_USUAL_TIME})) * 1000, 0)::bigint
             FROM {}",
            self.tables.rows
        ));
        let mut found = each(found.await?, |row| {
            Ok(Backlog {
                waiting: row.try_get(0)?,
                set_aside: row.try_get(1)?,
                oldest_ms: row.try_get(2)?,
            })
        })?;
        Ok(found.pop())
    }
}

/// A condition for these rows. The range bounds the scan, whatever the planner makes of the list.
pub fn among(event_type: &str, ids: &[i64]) -> String {
    format!(
        "event_type = {} AND id BETWEEN {} AND {} AND id = ANY({})",
        literal(event_type),
        ids.iter().min().unwrap_or(&0),
        ids.iter().max().unwrap_or(&0),
        id_array(ids)
    )
}

fn each<T>(rows: Vec<PgRow>, read: impl Fn(&PgRow) -> sqlx::Result<T>) -> Result<Vec<T>> {
    rows.into_iter().map(|row| Ok(read(&row)?)).collect()
}
