//! Copies SQLite's tables to Postgres. It asks SQLite what they are, so new ones come along.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, ensure};
use futures_util::TryStreamExt;
use serde_json::Value;
use sqlx::{AssertSqlSafe, PgConnection, SqlitePool};

/// What belongs to running nodes, or to the migration itself.
const LEFT_OUT: &[&str] = &[
    "_sqlx_migrations",
    "arrival",
    "arrival_topics",
    "nodes",
    "streams",
    "switches",
];
/// Columns that name a stream.
const EMPTIED: &[(&str, &str)] = &[("positions", "owner"), ("positions", "heir")];
const INSERT_BYTES: usize = 1 << 20;

/// Of a table's rows, in any order.
#[derive(Default, PartialEq)]
struct Checksum {
    rows: u64,
    sum: u64,
}

impl Checksum {
    fn add(&mut self, row: &str) -> anyhow::Result<()> {
        let mut row: Value = serde_json::from_str(row)?;
        row.sort_all_objects();
        let mut hasher = DefaultHasher::new();
        row.to_string().hash(&mut hasher);
        self.rows += 1;
        self.sum = self.sum.wrapping_add(hasher.finish());
        Ok(())
    }
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Replaces the target's rows, reads them back, and returns how many there are.
pub async fn copy(source: &SqlitePool, target: &mut PgConnection) -> anyhow::Result<u64> {
    let tables = parents_first(source).await?;
    for table in tables.iter().rev() {
        let clear = AssertSqlSafe(format!("DELETE FROM {}", quoted(table)));
        sqlx::query(clear).execute(&mut *target).await?;
    }
    let mut rows = 0;
    for table in &tables {
        let sent = send(source, target, table).await;
        let sent = sent.with_context(|| format!("cannot copy table {table}"))?;
        ensure!(
            sent == read_back(target, table).await?,
            "table {table} differs from its copy"
        );
        rows += sent.rows;
    }
    Ok(rows)
}

async fn parents_first(source: &SqlitePool) -> anyhow::Result<Vec<String>> {
    const TABLES: &str =
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'";
    const LINKS: &str = "
        SELECT name, link.\"table\" FROM sqlite_schema, pragma_foreign_key_list(name) AS link
        WHERE type = 'table' AND name <> link.\"table\"";
    let mut waiting: Vec<String> = sqlx::query_scalar(TABLES).fetch_all(source).await?;
    waiting.retain(|table| !LEFT_OUT.contains(&table.as_str()));
    let links: Vec<(String, String)> = sqlx::query_as(LINKS).fetch_all(source).await?;
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |table: &String| {
            !(links.iter()).any(|(child, parent)| child == table && waiting.contains(parent))
        };
        let ready = waiting.iter().position(is_ready);
        ordered.push(waiting.remove(ready.context("the store's tables refer to each other")?));
    }
    Ok(ordered)
}

async fn send(
    source: &SqlitePool,
    target: &mut PgConnection,
    table: &str,
) -> anyhow::Result<Checksum> {
    let columns = sqlx::query_scalar("SELECT name FROM pragma_table_info($1)").bind(table);
    let columns: Vec<String> = columns.fetch_all(source).await?;
    let member = |column: &String| {
        let value = match EMPTIED.contains(&(table, column.as_str())) {
            true => "NULL".to_owned(),
            false => quoted(column),
        };
        format!("'{}', {value}", column.replace('\'', "''"))
    };
    let members = columns.iter().map(member).collect::<Vec<_>>().join(", ");
    let select = format!("SELECT json_object({members}) FROM {}", quoted(table));
    let mut rows = sqlx::query_scalar::<_, String>(AssertSqlSafe(select)).fetch(source);
    let mut checksum = Checksum::default();
    let mut pending = Vec::new();
    let mut bytes = 0;
    while let Some(row) = rows.try_next().await? {
        checksum.add(&row)?;
        bytes += row.len();
        pending.push(row);
        if bytes >= INSERT_BYTES {
            insert(target, table, &std::mem::take(&mut pending)).await?;
            bytes = 0;
        }
    }
    insert(target, table, &pending).await?;
    Ok(checksum)
}

async fn insert(target: &mut PgConnection, table: &str, rows: &[String]) -> sqlx::Result<()> {
    let table = quoted(table);
    let insert = format!(
        "INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, CAST($1 AS json))"
    );
    let insert = sqlx::query(AssertSqlSafe(insert)).bind(format!("[{}]", rows.join(",")));
    insert.execute(target).await.map(drop)
}

async fn read_back(target: &mut PgConnection, table: &str) -> anyhow::Result<Checksum> {
    let select = format!("SELECT row_to_json(t.*)::text FROM {} AS t", quoted(table));
    let mut rows = sqlx::query_scalar::<_, String>(AssertSqlSafe(select)).fetch(target);
    let mut checksum = Checksum::default();
    while let Some(row) = rows.try_next().await? {
        checksum.add(&row)?;
    }
    Ok(checksum)
}
