//! The open events of a queue or a webhook, changed under the subscription's row lock.
//!
//! Their state is in a few pages. Only some have a copy in `kept_events`, and those that an earlier
//! release must be able to deliver are in `open_events`.

mod kept;
mod legacy;
mod occupancy;
mod pages;
mod reset;
mod upkeep;

use std::collections::HashMap;

use bytes::Bytes;
use rioni_model::{
    cursor::Position,
    id::{StreamId, SubscriptionId},
    subscription::{
        PartitionKey, Subscription,
        dead_letter::DeadLetter,
        window::{Entry, Home, Waiting, Window},
    },
};
use rioni_runtime::memory;

pub use self::{occupancy::Occupancy, reset::OpenAround};
pub(super) use self::{pages::Range, reset::forget, upkeep::follow_clock};
use super::{
    Result, Store, StoredAttempt, StoredFailure, damaged, dead_letters,
    keyed_mutex::KeyedGuard,
    locks::LOCK_TIMEOUT,
    row::columns,
    sql::{Sql, params},
    stored::{Stored, to_json},
};

/// In `deliveries.copy_at`.
const COPY_ALL: i64 = -1;

/// What says whether a node's memory of a window still holds.
pub struct WindowHead {
    /// By the database's clock, so that all nodes agree on when a lease ends.
    pub now_ms: i64,
    pub subscription_revision: i64,
    /// Whether a node runs that knows only `open_events`.
    pub has_old_nodes: bool,
    revision: i64,
    opened: i64,
    copy_at: Option<i64>,
    waiting: Option<Waiting>,
}

columns!(WindowHead: now_ms, subscription_revision, has_old_nodes, revision, opened, copy_at, waiting);

/// The outer query reads the clock only once the inner one has the lock. Both rows are locked, so both are the latest.
macro_rules! head {
    ($lock:literal) => {
        concat!(
            "SELECT {now}, revision,
                    EXISTS (SELECT 1 FROM nodes WHERE knows_ranges = 0 AND (publish_lease_end > {now} OR stream_lease_end > {now})),
                    window_revision, opened, copy_at, waiting
             FROM (SELECT s.revision, d.window_revision, d.opened, d.copy_at, d.waiting
                   FROM subscriptions s JOIN deliveries d ON d.subscription_id = s.id WHERE s.id = $1 ",
            $lock,
            ") AS head"
        )
    };
}

/// A window, as a node remembers it between transactions.
#[derive(Default)]
pub struct KnownWindow {
    pub window: Window,
    /// `None` unless the window is exactly as the store had it at that revision.
    revision: Option<i64>,
    page_revisions: HashMap<usize, i64>,
}

/// What a webhook's requests leave beside the window.
#[derive(Clone, Default)]
pub struct AttemptNotes {
    pub last_failure: Option<StoredFailure>,
    pub attempts: Option<Vec<StoredAttempt>>,
}

/// An open transaction: ask nothing of the log while holding one. Dropping it changes nothing.
pub struct WindowTx {
    sql: Sql,
    _guard: KeyedGuard,
    pub subscription: SubscriptionId,
    pub head: WindowHead,
    /// The copies of events that have been settled.
    settled_copies: Vec<i64>,
    has_settled: bool,
}

impl WindowHead {
    /// Whether retention is about to be changed.
    pub fn wants_all_copied(&self) -> bool {
        self.copy_at == Some(COPY_ALL)
    }
}

impl KnownWindow {
    /// An earlier release changes its rows unannounced, but counts the ones that it adds.
    pub fn is_current(&self, head: &WindowHead) -> bool {
        self.revision == Some(head.revision)
            && self.window.opened == head.opened
            && (self.window.entries()).all(|entry| entry.home != Home::LegacyRow)
    }

    /// After a transaction that may have failed. Only the values in memory stay.
    pub fn doubt(&mut self) {
        self.revision = None;
        self.page_revisions.clear();
    }
}

impl Store {
    /// It takes no lock, so idle workers cost the database no write. `None` if there is no such queue or webhook.
    pub async fn window_head(&self, id: SubscriptionId) -> Result<Option<WindowHead>> {
        read_head(&mut self.read(), id).await
    }

    pub async fn waiting(&self, id: SubscriptionId) -> Result<Waiting> {
        let head = self.window_head(id).await?;
        Ok(head.and_then(|head| head.waiting).unwrap_or_default())
    }

    /// Brings `known` up to date. `None` if there is no such queue or webhook.
    pub async fn window_tx(
        &self,
        subscription: SubscriptionId,
        known: &mut KnownWindow,
    ) -> Result<Option<WindowTx>> {
        let row = self.lock_and_read(subscription, head!("{lock if free}"), LOCK_TIMEOUT);
        let Some((mut locked, head)) = row.await? else {
            return Ok(None);
        };
        if !known.is_current(&head) {
            load(&mut locked.sql, subscription, &head, known).await?;
        }
        Ok(Some(WindowTx {
            sql: locked.sql,
            _guard: locked.guard,
            subscription,
            head,
            settled_copies: Vec::new(),
            has_settled: false,
        }))
    }
}

impl WindowTx {
    pub async fn definition(&mut self) -> Result<Subscription> {
        const SELECT: &str = "SELECT definition FROM subscriptions WHERE id = $1";
        self.sql.one(SELECT, params![self.subscription]).await
    }

    /// Moves positions past the events that are being opened. Returns the partitions that the stream still had.
    pub async fn advance(
        &mut self,
        stream: StreamId,
        to: &[(PartitionKey, Position)],
    ) -> Result<Vec<PartitionKey>> {
        const ADVANCE: &str = "
            UPDATE positions SET timeline = next.to_timeline, committed = next.to_offset
            FROM (SELECT value ->> 0 AS name, CAST(value ->> 1 AS BIGINT) AS number,
                         CAST(value ->> 2 AS BIGINT) AS to_timeline, CAST(value ->> 3 AS BIGINT) AS to_offset
                  FROM {elements of $1}) AS next
            WHERE subscription_id = $2 AND event_type = next.name AND partition_number = next.number AND owner = $3
              AND (timeline, committed) < (next.to_timeline, next.to_offset)
            RETURNING event_type, partition_number";
        let rows = to
            .iter()
            .map(|(key, at)| (&key.event_type, key.partition, at.timeline, at.offset));
        let rows = to_json(&Vec::from_iter(rows));
        self.sql
            .all(ADVANCE, params![&rows, self.subscription, stream])
            .await
    }

    pub async fn count_lost(&mut self, key: &PartitionKey, events: i64) -> Result<()> {
        const COUNT: &str = "
            UPDATE positions SET lost_events = lost_events + $4, lost_at = {now}
            WHERE subscription_id = $1 AND event_type = $2 AND partition_number = $3";
        let values = params![self.subscription, &key.event_type, key.partition, events];
        self.sql.run(COUNT, values).await
    }

    /// The values of events that are at hand, in their order.
    pub async fn values(&mut self, entries: &[&Entry]) -> Result<Vec<Bytes>> {
        let to_read = |home| {
            let wanted = entries
                .iter()
                .filter(|entry| entry.value.is_none() && entry.home == home);
            Vec::from_iter(wanted.map(|entry| entry.number))
        };
        let (id, sql) = (self.subscription, &mut self.sql);
        let mut read = kept::values(sql, id, &to_read(Home::Copy)).await?;
        read.extend(legacy::values(sql, id, &to_read(Home::LegacyRow)).await?);
        memory::release_if_large(read.values().map(Bytes::len));
        let value = |entry: &&Entry| {
            let found = entry.value.as_ref().or(read.get(&entry.number));
            found
                .cloned()
                .ok_or_else(|| damaged("an open event has lost its copy"))
        };
        entries.iter().map(value).collect()
    }

    /// Writes the rows of new events, each with its value, for nodes of an earlier release.
    pub async fn add_legacy_rows(
        &mut self,
        entries: &[&Entry],
        is_binary: fn(&[u8]) -> bool,
    ) -> Result<()> {
        legacy::insert(&mut self.sql, self.subscription, entries, is_binary).await
    }

    /// For an event that has left the window for good.
    pub fn note_settled(&mut self, entry: &Entry) {
        self.has_settled = true;
        self.settled_copies
            .extend((entry.home == Home::Copy).then_some(entry.number));
    }

    /// Stores the first letters, up to `most` letters in all. Returns how many.
    pub async fn add_letters(&mut self, letters: Vec<DeadLetter>, most: i64) -> Result<usize> {
        dead_letters::insert(&mut self.sql, self.subscription, letters, most).await
    }

    pub async fn save(mut self, known: &mut KnownWindow, notes: AttemptNotes) -> Result<()> {
        kept::delete(&mut self.sql, self.subscription, &self.settled_copies).await?;
        write(
            &mut self.sql,
            self.subscription,
            &self.head,
            known,
            notes,
            self.has_settled,
        )
        .await?;
        self.sql.commit().await
    }
}

async fn read_head(sql: &mut Sql, id: SubscriptionId) -> Result<Option<WindowHead>> {
    sql.optional(head!(""), params![id]).await
}

async fn load(
    sql: &mut Sql,
    id: SubscriptionId,
    head: &WindowHead,
    known: &mut KnownWindow,
) -> Result<()> {
    let mut window = Window::default();
    (window.opened, window.waiting) = (head.opened, head.waiting.clone().unwrap_or_default());
    known.page_revisions = pages::load(sql, id, known, &mut window).await?;
    for entry in legacy::entries(sql, id).await? {
        window.restore(entry, None);
    }
    for entry in known.window.entries() {
        if let Some(value) = entry.value.clone() {
            window.hold_value(entry, value);
        }
    }
    (known.window, known.revision) = (window, Some(head.revision));
    Ok(())
}

async fn write(
    sql: &mut Sql,
    id: SubscriptionId,
    head: &WindowHead,
    known: &mut KnownWindow,
    notes: AttemptNotes,
    has_settled: bool,
) -> Result<()> {
    const UPDATE: &str = "
        UPDATE deliveries SET window_revision = $2, opened = $3, copy_at = $4, waiting = $5,
            last_failure = coalesce($6, last_failure), attempts = coalesce($7, attempts), settled_at = coalesce($8, settled_at)
        WHERE subscription_id = $1";
    let changes = known.window.take_changes();
    kept::find_oldest(sql, id, &mut known.window.waiting).await?;
    let window = &known.window;
    let waiting = Some(&window.waiting).filter(|waiting| !waiting.is_empty());
    let copy_at = window.copy_at_ms();
    let failure = notes.last_failure.as_ref().map(Stored::encode);
    let attempts = notes.attempts.as_ref().map(Stored::encode);
    if changes.pages.is_empty()
        && changes.legacy_rows.is_empty()
        && (waiting, copy_at) == (head.waiting.as_ref(), head.copy_at)
        && failure.is_none()
        && attempts.is_none()
        && !has_settled
    {
        return Ok(());
    }
    legacy::save(sql, id, window, &changes.legacy_rows).await?;
    known
        .page_revisions
        .extend(pages::save(sql, id, window, &changes.pages).await?);
    let (revision, waiting) = (new_revision(), waiting.map(Stored::encode));
    let values = params![
        id,
        revision,
        window.opened,
        copy_at,
        &waiting,
        &failure,
        &attempts,
        has_settled.then_some(head.now_ms)
    ];
    sql.run(UPDATE, values).await?;
    known.revision = Some(revision);
    Ok(())
}

/// Not a count, which would repeat after a failover that loses the last transactions.
fn new_revision() -> i64 {
    fastrand::i64(1..)
}
