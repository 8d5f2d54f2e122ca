//! A subscription's streams and owners, changed under its row lock.

use std::{collections::BTreeMap, time::Duration};

use rioni_model::{
    cursor::Position,
    id::{StreamId, SubscriptionId},
    name::EventTypeName,
    subscription::{
        PartitionKey,
        assignment::{self, Member, Ownership, Ownerships},
        dead_letter::Strikes,
        ending::Ending,
    },
};
use uuid::Uuid;

use super::{
    DeliveryState, Result, Signal, Store, deliveries,
    keyed_mutex::KeyedGuard,
    locks::{LOCK_TIMEOUT, LockedTx},
    positions,
    row::columns,
    sql::{Sql, params},
    stored::Stored,
    window,
};

/// An open transaction: ask nothing of the log while holding one. Dropping it changes nothing.
pub struct AssignmentTx<'a> {
    store: &'a Store,
    sql: Sql,
    guard: KeyedGuard,
    id: SubscriptionId,
    /// The cursor reset that is under way.
    pub reset: Option<Uuid>,
    pub members: Vec<Member>,
    /// The members that only wait out their grace.
    pub closing: Vec<StreamId>,
    /// Empty until the start is fixed.
    pub ownerships: Ownerships,
    stored_ownerships: Ownerships,
}

struct ResetRow {
    id: Option<Uuid>,
    left_ms: i64,
}

struct EventTypeRow {
    name: EventTypeName,
    partition_count: u32,
    oldest_timeline: u16,
}

columns!(ResetRow: id, left_ms);
columns!(EventTypeRow: name, partition_count, oldest_timeline);
columns!(Member: id, claims);
columns!(Ownership: owner, heir);

impl Store {
    /// Locks the subscription, and ends the streams of dead nodes. `None` if it does not exist.
    pub async fn assignment_tx(&self, id: SubscriptionId) -> Result<Option<AssignmentTx<'_>>> {
        self.assignment_tx_within(id, LOCK_TIMEOUT).await
    }

    /// Gives up if someone else holds the lock for that long.
    pub async fn assignment_tx_within(
        &self,
        id: SubscriptionId,
        most: Duration,
    ) -> Result<Option<AssignmentTx<'_>>> {
        const LOCK: &str =
            "SELECT reset_id, reset_until - {now} FROM subscriptions WHERE id = $1 {lock if free}";
        const END_ORPHANS: &str = "
            UPDATE streams SET ending = $2, ended_at = {now} WHERE subscription_id = $1 AND ended_at IS NULL
            AND NOT EXISTS (SELECT 1 FROM nodes n WHERE n.id = streams.node_id AND n.stream_lease_end > {now})";
        const MEMBERS: &str = "SELECT id, claims, ending IS NOT NULL FROM streams WHERE subscription_id = $1 AND ended_at IS NULL";
        let row = self.lock_and_read::<ResetRow>(id, LOCK, most).await?;
        let Some((LockedTx { mut sql, guard }, reset)) = row else {
            return Ok(None);
        };
        let reset = reset.id.filter(|_| reset.left_ms > 0);
        sql.run(END_ORPHANS, params![id, &Ending::NodeLost.to_string()])
            .await?;
        let rows: Vec<(Member, bool)> = sql.all(MEMBERS, params![id]).await?;
        let closing = rows.iter().filter(|(_, is_closing)| *is_closing);
        let mut tx = AssignmentTx {
            store: self,
            sql,
            guard,
            id,
            reset,
            closing: closing.map(|(member, _)| member.id).collect(),
            members: rows.into_iter().map(|(member, _)| member).collect(),
            ownerships: Ownerships::new(),
            stored_ownerships: Ownerships::new(),
        };
        tx.load_seats().await?;
        Ok(Some(tx))
    }
}

impl AssignmentTx<'_> {
    async fn load_seats(&mut self) -> Result<()> {
        const SEATS: &str = "SELECT event_type, partition_number, owner, heir FROM positions WHERE subscription_id = $1";
        let rows: Vec<(PartitionKey, Ownership)> = self.sql.all(SEATS, params![self.id]).await?;
        self.ownerships = rows.into_iter().collect();
        self.stored_ownerships = self.ownerships.clone();
        self.cover_new_partitions().await
    }

    /// Partitions added since the start was fixed are read from their first event. Doing this under
    /// every lock leaves no gap for a race with repartitioning, or for a crash half-way through it.
    pub async fn cover_new_partitions(&mut self) -> Result<()> {
        const COUNTS: &str = "
            SELECT e.name, e.partition_count, (SELECT min(ordinal) FROM timelines WHERE event_type = e.name AND cleaned_up = 0)
            FROM event_types e JOIN subscribed_event_types t ON t.event_type = e.name WHERE t.subscription_id = $1";
        if self.ownerships.is_empty() {
            return Ok(());
        }
        let rows: Vec<EventTypeRow> = self.sql.all(COUNTS, params![self.id]).await?;
        for row in rows {
            let start = Position {
                timeline: row.oldest_timeline,
                offset: -1,
            };
            for partition in 0..row.partition_count {
                let key = PartitionKey {
                    event_type: row.name.clone(),
                    partition,
                };
                self.add_position(key, start).await?;
            }
        }
        Ok(())
    }

    /// Leaves a partition that has a position alone.
    pub async fn add_position(&mut self, key: PartitionKey, start: Position) -> Result<()> {
        if !self.ownerships.contains_key(&key) {
            positions::insert(&mut self.sql, self.id, &key, start).await?;
            self.stored_ownerships
                .insert(key.clone(), Ownership::default());
            self.ownerships.insert(key, Ownership::default());
        }
        Ok(())
    }

    pub async fn has_been_read(&mut self) -> Result<bool> {
        positions::has_been_read(&mut self.sql, self.id).await
    }

    /// The only way for a cursor to move back. The partitions' open events and filter failures are
    /// dropped. False if that takes another transaction.
    pub async fn reset_positions(
        &mut self,
        positions: &BTreeMap<PartitionKey, Position>,
        drops_waiting: bool,
    ) -> Result<bool> {
        const FORGET: &str = "DELETE FROM filter_failures WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3";
        const RESET: &str = "
            UPDATE positions SET timeline = $4, committed = $5, strikes = NULL, moved_at = {now}, failed_streams = 0
            WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3";
        for (key, to) in positions {
            let values = params![
                self.id,
                &key.event_type,
                key.partition,
                to.timeline,
                to.offset
            ];
            self.sql.run(FORGET, &values[..3]).await?;
            self.sql.run(RESET, values).await?;
        }
        window::forget(&mut self.sql, self.id, positions, drops_waiting).await
    }

    /// For a stream that ends without committing what it was sent of the partition.
    pub async fn record_failure(
        &mut self,
        stream: StreamId,
        key: &PartitionKey,
        strikes: Option<Strikes>,
    ) -> Result<()> {
        const RECORD: &str = "
            UPDATE positions SET strikes = coalesce($5, strikes), failed_streams = failed_streams + 1, failed_at = {now}
            WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3 AND owner = $4";
        let strikes = strikes.as_ref().map(Stored::encode);
        let values = params![self.id, &key.event_type, key.partition, stream, &strikes];
        self.sql.run(RECORD, values).await
    }

    pub async fn change_state(&mut self, change: impl FnOnce(&mut DeliveryState)) -> Result<()> {
        deliveries::change_state(&mut self.sql, self.id, change).await
    }

    pub async fn add_member(
        &mut self,
        member: Member,
        node: &str,
        (batch_limit, flush_timeout): (usize, Duration),
    ) -> Result<()> {
        const INSERT: &str = "INSERT INTO streams (id, subscription_id, node_id, claims, batch_limit, flush_ms) VALUES ($1, $2, $3, $4, $5, $6)";
        let claims = member.claims.encode();
        let values = params![
            member.id,
            self.id,
            node,
            &claims,
            batch_limit as i64,
            flush_timeout
        ];
        self.sql.run(INSERT, values).await?;
        self.members.push(member);
        Ok(())
    }

    pub async fn end_member(&mut self, stream: StreamId, ending: Ending) -> Result<()> {
        const END: &str =
            "UPDATE streams SET ending = $2, ended_at = {now} WHERE id = $1 AND ended_at IS NULL";
        self.sql
            .run(END, params![stream, &ending.to_string()])
            .await?;
        self.members.retain(|member| member.id != stream);
        Ok(())
    }

    /// Returns the streams that were asked.
    pub async fn ask_members_to_end(&mut self, ending: Ending) -> Result<Vec<StreamId>> {
        const ASK: &str =
            "UPDATE streams SET ending = $2 WHERE subscription_id = $1 AND ended_at IS NULL";
        self.sql
            .run(ASK, params![self.id, &ending.to_string()])
            .await?;
        Ok(self.members.iter().map(|member| member.id).collect())
    }

    /// Marks a reset as under way for `time`. A zero time ends it.
    pub async fn hold_for_reset(&mut self, reset: Uuid, time: Duration) -> Result<()> {
        const HOLD: &str =
            "UPDATE subscriptions SET reset_id = $2, reset_until = {now} + $3 WHERE id = $1";
        let reset = (!time.is_zero()).then(|| reset.to_string());
        self.sql.run(HOLD, params![self.id, &reset, time]).await
    }

    /// Rebalances, commits, and tells the nodes.
    pub async fn save(mut self) -> Result<()> {
        const SEAT: &str = "
            UPDATE positions SET owner = $4, heir = $5, owned_at = CASE WHEN owner = $4 THEN owned_at ELSE {now} END,
                batch_limit = coalesce((SELECT s.batch_limit FROM streams s WHERE s.id = $4), positions.batch_limit)
            WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3";
        const REVISE: &str = "UPDATE subscriptions SET revision = revision + 1 WHERE id = $1";
        assignment::rebalance(&self.members, &mut self.ownerships);
        for (key, ownership) in &self.ownerships {
            if self.stored_ownerships.get(key) != Some(ownership) {
                let name = &key.event_type;
                let values = params![
                    self.id,
                    name,
                    key.partition,
                    ownership.owner,
                    ownership.heir
                ];
                self.sql.run(SEAT, values).await?;
            }
        }
        self.sql.run(REVISE, params![self.id]).await?;
        self.sql.commit().await?;
        drop(self.guard);
        self.store.signal(Signal::Subscription(self.id)).await;
        Ok(())
    }
}
