//! Group commit: all appends that wait share one transaction, and so one fsync.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use bytes::Bytes;
use rioni_runtime::clock;
use serde_json::json;
use sqlx::{QueryBuilder, SqliteConnection};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::{
    checkpoints::Checkpoints,
    database::Database,
    row::{self, RECORD_FRAME_BYTES, RowHead},
};
use crate::{
    Chunk, LogError, NewRecord, Record,
    readers::{Tails, TopicPartition},
};

/// A row ends with the record that takes it past this size.
const ROW_BYTES: usize = 128 << 10;
/// A group ends with the append that takes it past this size.
const GROUP_BYTES: usize = 16 << 20;
/// Each count of rows is a prepared statement of its own.
const ROWS_PER_INSERT: usize = 16;

pub struct Append {
    pub topic: Arc<str>,
    pub records: Vec<NewRecord>,
    pub permit: OwnedSemaphorePermit,
    pub reply: oneshot::Sender<AppendOutcome>,
}

#[derive(Clone)]
pub enum AppendOutcome {
    Stored,
    NotStored(LogError),
    /// The commit failed, but recovery after a crash might still find it.
    Unknown(String),
}

#[derive(sqlx::FromRow)]
struct PartitionEnd {
    #[sqlx(flatten)]
    place: TopicPartition,
    #[sqlx(flatten)]
    last: RowHead,
}

struct WrittenRow {
    place: TopicPartition,
    from: i64,
    head: RowHead,
    data: Bytes,
}

/// The channel needs no bound of its own, since each append holds a part of the write budget.
pub async fn run(
    database: Database,
    tails: Arc<Tails>,
    mut checkpoints: Checkpoints,
    mut queue: mpsc::UnboundedReceiver<Append>,
) {
    while let Some(first) = queue.recv().await {
        let mut bytes = first.permit.num_permits();
        let mut group = vec![first];
        while bytes < GROUP_BYTES
            && let Ok(append) = queue.try_recv()
        {
            bytes += append.permit.num_permits();
            group.push(append);
        }
        // Their callers have timed out.
        group.retain(|append| !append.reply.is_closed());
        let outcome = commit(&database, &tails, &mut group).await;
        checkpoints.note_written(bytes);
        for append in group {
            drop(append.permit);
            let _ = append.reply.send(outcome.clone());
        }
    }
}

async fn commit(database: &Database, tails: &Tails, group: &mut Vec<Append>) -> AppendOutcome {
    let written = async {
        let mut transaction = database.begin().await?;
        refuse_unknown_partitions(&mut transaction, group).await?;
        let rows = make_rows(&mut transaction, by_partition(group)).await?;
        for rows in rows.chunks(ROWS_PER_INSERT) {
            insert(&mut transaction, rows).await?;
        }
        Ok::<_, sqlx::Error>((transaction, rows))
    };
    let (transaction, rows) = match written.await {
        Ok(written) => written,
        Err(error) => return AppendOutcome::NotStored(error.into()),
    };
    if let Err(error) = transaction.commit().await {
        return AppendOutcome::Unknown(LogError::from(error).to_string());
    }
    for row in rows {
        // Decoded from the row, so that the cache does not keep whole requests alive.
        if let Some(tail) = tails.get(&row.place)
            && let Ok(records) = row::decode(row.head, row.data)
        {
            let next = row.head.end_offset;
            tail.feed(row.from, Chunk { records, next });
        }
    }
    AppendOutcome::Stored
}

/// Answers such appends at once, so that they do not fail the others.
async fn refuse_unknown_partitions(
    connection: &mut SqliteConnection,
    group: &mut Vec<Append>,
) -> Result<(), sqlx::Error> {
    let mut last_partitions: HashMap<Arc<str>, Option<u32>> = HashMap::new();
    for append in group.iter() {
        if !last_partitions.contains_key(&append.topic) {
            let last = sqlx::query_scalar("SELECT max(number) FROM partitions WHERE topic = $1")
                .bind(&*append.topic)
                .fetch_one(&mut *connection)
                .await?;
            last_partitions.insert(Arc::clone(&append.topic), last);
        }
    }
    let is_unknown = |append: &mut Append| {
        let highest = append.records.iter().map(|record| record.partition).max();
        highest > last_partitions[&append.topic]
    };
    for append in group.extract_if(.., is_unknown) {
        let error = LogError::NoSuchTopic(append.topic.to_string());
        let _ = append.reply.send(AppendOutcome::NotStored(error));
    }
    Ok(())
}

fn by_partition(group: &mut [Append]) -> HashMap<TopicPartition, Vec<NewRecord>> {
    let mut topics: BTreeMap<Arc<str>, BTreeMap<u32, Vec<NewRecord>>> = BTreeMap::new();
    for append in group {
        let partitions = topics.entry(Arc::clone(&append.topic)).or_default();
        for record in std::mem::take(&mut append.records) {
            partitions.entry(record.partition).or_default().push(record);
        }
    }
    let mut places = HashMap::new();
    for (topic, partitions) in topics {
        for (partition, records) in partitions {
            let topic = Arc::clone(&topic);
            places.insert(TopicPartition { topic, partition }, records);
        }
    }
    places
}

/// Takes the offsets of all partitions in one statement: each is a trip to SQLite's thread and back,
/// which on a busy node takes longer than the work.
async fn make_rows(
    connection: &mut SqliteConnection,
    mut partitions: HashMap<TopicPartition, Vec<NewRecord>>,
) -> Result<Vec<WrittenRow>, sqlx::Error> {
    let counts: Vec<_> = (partitions.iter())
        .map(|(place, records)| json!([&*place.topic, place.partition, records.len()]))
        .collect();
    let ends: Vec<PartitionEnd> = sqlx::query_as(
        "UPDATE partitions
         SET next_offset = next_offset + (value ->> 2), appended_at_ms = max(appended_at_ms, $2)
         FROM json_each($1) WHERE topic = value ->> 0 AND number = value ->> 1
         RETURNING topic, number, id AS partition_id, next_offset AS end_offset, appended_at_ms",
    )
    .bind(json!(counts).to_string())
    .bind(clock::now().millis())
    .fetch_all(connection)
    .await?;

    let mut rows = Vec::new();
    for PartitionEnd { place, last } in ends {
        let records = partitions.remove(&place).ok_or(sqlx::Error::RowNotFound)?;
        encode_rows(&place, last, records, &mut rows);
    }
    if !partitions.is_empty() {
        return Err(sqlx::Error::RowNotFound);
    }
    Ok(rows)
}

/// `last` is the head of the partition's last row.
fn encode_rows(
    place: &TopicPartition,
    last: RowHead,
    records: Vec<NewRecord>,
    rows: &mut Vec<WrittenRow>,
) {
    let mut from = last.end_offset - records.len() as i64;
    let mut records = (records.into_iter().zip(from..)).map(|(record, offset)| Record {
        offset,
        appended_at_ms: last.appended_at_ms,
        key: record.key,
        value: record.value,
        headers: record.headers,
        block: None,
    });
    while from < last.end_offset {
        let batch = take_row(&mut records);
        let end_offset = from + batch.len() as i64;
        let head = RowHead { end_offset, ..last };
        rows.push(WrittenRow {
            place: place.clone(),
            from,
            head,
            data: row::encode(head, &batch),
        });
        from = end_offset;
    }
}

fn take_row(records: &mut impl Iterator<Item = Record>) -> Vec<Record> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    while bytes < ROW_BYTES
        && let Some(record) = records.next()
    {
        bytes += record.size_bytes() + RECORD_FRAME_BYTES;
        batch.push(record);
    }
    batch
}

async fn insert(connection: &mut SqliteConnection, rows: &[WrittenRow]) -> Result<(), sqlx::Error> {
    let mut statement = QueryBuilder::new("INSERT INTO batches ");
    statement.push_values(rows, |mut values, row| {
        values
            .push_bind(row.head.partition_id)
            .push_bind(row.head.end_offset)
            .push_bind(row.head.appended_at_ms)
            .push_bind(&row.data[..]);
    });
    statement.build().execute(connection).await.map(drop)
}
