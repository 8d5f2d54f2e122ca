//! Counts of what a subscription has passed without delivering it.

use std::collections::HashMap;

use rioni_model::{cursor::Position, id::SubscriptionId, subscription::PartitionKey};

use super::{
    Result, Store,
    row::{Columns, FromColumns},
    sql::params,
    stored::{from_json, to_json},
};

#[derive(Clone, Copy)]
pub enum Omission {
    FilterFailure,
    /// A record that is no valid event.
    InvalidRecord,
}

/// Those of one kind in one partition.
pub struct Omissions {
    pub count: i64,
    pub last: Position,
    pub cause: String,
}

impl FromColumns for Omissions {
    fn read(columns: &mut Columns) -> Result<Self> {
        Ok(Self {
            count: columns.read()?,
            last: columns.read()?,
            cause: from_json(columns.decode()?)?,
        })
    }
}

/// A query, with the kind's table between its two parts.
macro_rules! on_table {
    ($kind:ident, $before:literal, $after:literal) => {
        match $kind {
            Omission::FilterFailure => concat!($before, " filter_failures ", $after),
            Omission::InvalidRecord => concat!($before, " invalid_records ", $after),
        }
    };
}

impl Store {
    /// Counts those of the records, which are in order, that it has not counted before.
    pub async fn count_omissions(
        &self,
        kind: Omission,
        id: SubscriptionId,
        key: &PartitionKey,
        omitted: &[(Position, String)],
    ) -> Result<()> {
        let count = on_table!(
            kind,
            "INSERT INTO",
            "AS f (subscription_id, event_type, partition_number, failures, timeline, event_offset, cause, counted_at)
            SELECT id, $3, $4, $5, $6, $7, $8, {now} FROM subscriptions WHERE id = $2
            ON CONFLICT (subscription_id, event_type, partition_number) DO UPDATE
            SET timeline = $6, event_offset = $7, cause = $8, counted_at = {now}, failures = f.failures + (
                SELECT count(*) FROM {elements of $1}
                WHERE (CAST(value ->> 0 AS BIGINT), CAST(value ->> 1 AS BIGINT)) > (f.timeline, f.event_offset))
            WHERE (f.timeline, f.event_offset) < ($6, $7)"
        );
        let Some((last, cause)) = omitted.last() else {
            return Ok(());
        };
        let all = Vec::from_iter(omitted.iter().map(|(at, _)| (at.timeline, at.offset)));
        let all = to_json(&all);
        let cause = to_json(cause);
        let values = params![
            &all,
            id,
            &key.event_type,
            key.partition,
            omitted.len() as i64,
            last.timeline,
            last.offset,
            &cause
        ];
        // A new row would wait for the subscription's lock anyway, and keep a connection meanwhile.
        let Some(mut locked) = self.lock_subscription(id).await? else {
            return Ok(());
        };
        locked.sql.run(count, values).await?;
        locked.sql.commit().await
    }

    pub async fn omissions(
        &self,
        kind: Omission,
        id: SubscriptionId,
    ) -> Result<HashMap<PartitionKey, Omissions>> {
        let select = on_table!(
            kind,
            "SELECT event_type, partition_number, failures, timeline, event_offset, cause FROM",
            "WHERE subscription_id = $1"
        );
        let rows: Vec<(PartitionKey, Omissions)> = self.read().all(select, params![id]).await?;
        Ok(rows.into_iter().collect())
    }
}
