//! A subscription's streams and owners, changed under its row lock.

use std::time::Duration;

use rioni_model::{
    cursor::Position,
    subscription::{
        PartitionKey,
        assignment::{self, Member, Seat, Seats},
        dead_letter::Strikes,
        ending::Ending,
    },
};
use uuid::Uuid;

use super::{
    DeliveryState, Signal, Store, StoreError, deliveries, from_json,
    locks::{LOCK_TIMEOUT, Locked},
    parse,
    positions::{self, key},
    sql::{Sql, params},
    to_json,
    turns::Turn,
};

/// An open transaction: ask nothing of the log while holding one. Dropping it changes nothing.
pub struct AssignmentTx<'a> {
    store: &'a Store,
    sql: Sql,
    turn: Turn,
    id: Uuid,
    /// The cursor reset that is under way.
    pub reset: Option<Uuid>,
    pub members: Vec<Member>,
    /// Empty until the start is fixed.
    pub seats: Seats,
    stored_seats: Seats,
}

impl Store {
    /// Locks the subscription, and ends the streams of dead nodes. `None` if it does not exist.
    pub async fn roster(&self, id: Uuid) -> Result<Option<AssignmentTx<'_>>, StoreError> {
        self.roster_within(id, LOCK_TIMEOUT).await
    }

    /// Gives up if another holds the lock for so long.
    pub async fn roster_within(
        &self,
        id: Uuid,
        most: Duration,
    ) -> Result<Option<AssignmentTx<'_>>, StoreError> {
        const LOCK: &str =
            "SELECT reset_id, reset_until - {now} FROM subscriptions WHERE id = $1 {lock if free}";
        const END_ORPHANS: &str = "
            UPDATE streams SET ending = $2, ended_at = {now} WHERE subscription_id = $1 AND ended_at IS NULL
            AND NOT EXISTS (SELECT 1 FROM nodes n WHERE n.id = streams.node_id AND n.stream_lease_end > {now})";
        const MEMBERS: &str =
            "SELECT id, claims FROM streams WHERE subscription_id = $1 AND ended_at IS NULL";
        let Some((Locked { mut sql, turn }, (reset, left_ms))) = self
            .lock_and_read::<(Option<String>, i64)>(id, LOCK, most)
            .await?
        else {
            return Ok(None);
        };
        sql.execute(END_ORPHANS, params![id, &Ending::NodeLost.to_string()])
            .await?;
        let rows: Vec<(String, String)> = sql.all(MEMBERS, params![id]).await?;
        let members = rows.iter().map(|(id, claims)| {
            Ok(Member {
                id: parse(id)?,
                claims: from_json(claims)?,
            })
        });
        let members = members.collect::<Result<_, StoreError>>()?;
        let reset = reset
            .as_deref()
            .filter(|_| left_ms > 0)
            .map(parse)
            .transpose()?;
        let mut roster = AssignmentTx {
            store: self,
            sql,
            turn,
            id,
            reset,
            members,
            seats: Seats::new(),
            stored_seats: Seats::new(),
        };
        roster.load_seats().await?;
        Ok(Some(roster))
    }
}

impl AssignmentTx<'_> {
    async fn load_seats(&mut self) -> Result<(), StoreError> {
        const SEATS: &str = "SELECT event_type, partition_number, owner, heir FROM positions WHERE subscription_id = $1";
        let stream = |id: Option<String>| id.as_deref().map(parse).transpose();
        for (event_type, partition, owner, heir) in self
            .sql
            .all::<(String, i64, _, _)>(SEATS, params![self.id])
            .await?
        {
            self.seats.insert(
                key(&event_type, partition)?,
                Seat {
                    owner: stream(owner)?,
                    heir: stream(heir)?,
                },
            );
        }
        self.stored_seats = self.seats.clone();
        self.cover_new_partitions().await
    }

    /// Partitions added since the start was fixed are read from their first event. Doing this under
    /// every lock leaves no gap for a race with repartitioning, or for a crash half-way through it.
    pub async fn cover_new_partitions(&mut self) -> Result<(), StoreError> {
        const COUNTS: &str = "
            SELECT e.name, e.partition_count, (SELECT min(ordinal) FROM timelines WHERE event_type = e.name AND cleaned_up = 0)
            FROM event_types e JOIN subscribed_event_types t ON t.event_type = e.name WHERE t.subscription_id = $1";
        if self.seats.is_empty() {
            return Ok(());
        }
        for (name, count, timeline) in self
            .sql
            .all::<(String, i64, i64)>(COUNTS, params![self.id])
            .await?
        {
            let (first, start) = (key(&name, 0)?, positions::position(timeline, -1)?);
            for partition in 0..count as u32 {
                self.add_position(
                    PartitionKey {
                        partition,
                        ..first.clone()
                    },
                    start,
                )
                .await?;
            }
        }
        Ok(())
    }

    /// Leaves a partition that has a position alone.
    pub async fn add_position(
        &mut self,
        key: PartitionKey,
        start: Position,
    ) -> Result<(), StoreError> {
        if !self.seats.contains_key(&key) {
            positions::insert(&mut self.sql, self.id, &key, start).await?;
            self.stored_seats.insert(key.clone(), Seat::default());
            self.seats.insert(key, Seat::default());
        }
        Ok(())
    }

    /// The only way for a cursor to move back. The partition's open events and filter failures are dropped.
    pub async fn reset_position(
        &mut self,
        key: &PartitionKey,
        to: Position,
    ) -> Result<(), StoreError> {
        const RESET: &str = "
            UPDATE positions SET timeline = $4, committed = $5, strikes = NULL
            WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3";
        for forget in [
            "DELETE FROM open_events WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3",
            "DELETE FROM filter_failures WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3",
        ] {
            self.sql
                .execute(forget, params![self.id, &key.event_type, key.partition])
                .await?;
        }
        self.sql
            .execute(
                RESET,
                params![
                    self.id,
                    &key.event_type,
                    key.partition,
                    to.timeline,
                    to.offset
                ],
            )
            .await
            .map(drop)
    }

    pub async fn record_strikes(
        &mut self,
        stream: Uuid,
        key: &PartitionKey,
        strikes: Strikes,
    ) -> Result<(), StoreError> {
        const RECORD: &str = "
            UPDATE positions SET strikes = $5
            WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3 AND owner = $4";
        self.sql
            .execute(
                RECORD,
                params![
                    self.id,
                    &key.event_type,
                    key.partition,
                    stream,
                    &to_json(&strikes)
                ],
            )
            .await
            .map(drop)
    }

    pub async fn change_state(
        &mut self,
        change: impl FnOnce(&mut DeliveryState),
    ) -> Result<(), StoreError> {
        deliveries::change_state(&mut self.sql, self.id, change).await
    }

    pub async fn add_member(&mut self, member: Member, node: &str) -> Result<(), StoreError> {
        const INSERT: &str =
            "INSERT INTO streams (id, subscription_id, node_id, claims) VALUES ($1, $2, $3, $4)";
        self.sql
            .execute(
                INSERT,
                params![member.id, self.id, node, &to_json(&member.claims)],
            )
            .await?;
        self.members.push(member);
        Ok(())
    }

    pub async fn end_member(&mut self, stream: Uuid, ending: Ending) -> Result<(), StoreError> {
        const END: &str =
            "UPDATE streams SET ending = $2, ended_at = {now} WHERE id = $1 AND ended_at IS NULL";
        self.sql
            .execute(END, params![stream, &ending.to_string()])
            .await?;
        self.members.retain(|member| member.id != stream);
        Ok(())
    }

    /// Returns the streams that were asked.
    pub async fn ask_members_to_end(&mut self, ending: Ending) -> Result<Vec<Uuid>, StoreError> {
        const ASK: &str =
            "UPDATE streams SET ending = $2 WHERE subscription_id = $1 AND ended_at IS NULL";
        self.sql
            .execute(ASK, params![self.id, &ending.to_string()])
            .await?;
        Ok(self.members.iter().map(|member| member.id).collect())
    }

    /// Marks a reset as under way for so long; a zero time ends it.
    pub async fn hold_for_reset(&mut self, reset: Uuid, time: Duration) -> Result<(), StoreError> {
        const HOLD: &str =
            "UPDATE subscriptions SET reset_id = $2, reset_until = {now} + $3 WHERE id = $1";
        let reset = (!time.is_zero()).then(|| reset.to_string());
        self.sql
            .execute(HOLD, params![self.id, &reset, time])
            .await
            .map(drop)
    }

    /// Rebalances, commits, and tells the nodes.
    pub async fn save(mut self) -> Result<(), StoreError> {
        const SEAT: &str = "
            UPDATE positions SET owner = $4, heir = $5 WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3";
        assignment::rebalance(&self.members, &mut self.seats);
        for (key, seat) in &self.seats {
            if self.stored_seats.get(key) != Some(seat) {
                self.sql
                    .execute(
                        SEAT,
                        params![
                            self.id,
                            &key.event_type,
                            key.partition,
                            seat.owner,
                            seat.heir
                        ],
                    )
                    .await?;
            }
        }
        self.sql
            .execute(
                "UPDATE subscriptions SET revision = revision + 1 WHERE id = $1",
                params![self.id],
            )
            .await?;
        self.sql.commit().await?;
        drop(self.turn);
        self.store.signal(Signal::Subscription(self.id)).await;
        Ok(())
    }
}
