//! Drops the open events of partitions whose cursors are reset.

use std::collections::{BTreeMap, HashSet};

use rioni_model::{
    cursor::Position,
    id::SubscriptionId,
    subscription::{
        PartitionKey,
        window::{Entry, Home},
    },
};

use super::{AttemptNotes, KnownWindow, WindowHead, kept, load, read_head, write};
use crate::{
    Result, Store,
    sql::{Sql, params},
};

/// Of waiting events, so that the transaction stays short.
const DROPPED_AT_ONCE: usize = 5000;
const DROPPED_BYTES: usize = 64 << 20;

/// A partition's open events, on either side of a position that a reset would go to.
#[derive(Clone, Copy, Default)]
pub struct OpenAround {
    /// They are read again.
    pub after: i64,
    /// Up to the position, and never delivered.
    pub dropped: i64,
    /// Up to the position, and still delivered at their time.
    pub staying: i64,
}

impl OpenAround {
    fn add(&mut self, events: i64, is_after: bool, stays: bool) {
        match (is_after, stays) {
            (true, _) => self.after += events,
            (false, true) => self.staying += events,
            (false, false) => self.dropped += events,
        }
    }
}

impl Store {
    /// What [`forget`] would do now. It takes no lock.
    pub async fn open_around(
        &self,
        id: SubscriptionId,
        positions: &BTreeMap<PartitionKey, Position>,
        drops_waiting: bool,
    ) -> Result<BTreeMap<PartitionKey, OpenAround>> {
        const WAITING_AFTER: &str = "
            SELECT count(*) FROM kept_events WHERE subscription_id = $1 AND waits > 0 AND event_type = $2 AND partition_number = $3
              AND (timeline, event_offset) > ($4, $5)";
        let (mut sql, mut all) = (self.read(), BTreeMap::<_, OpenAround>::new());
        let Some(head) = read_head(&mut sql, id).await? else {
            return Ok(all);
        };
        let mut known = KnownWindow::default();
        load(&mut sql, id, &head, &mut known).await?;
        for entry in known.window.entries() {
            if let Some(to) = positions.get(&entry.key) {
                let stays = !drops_waiting && entry.not_before_ms > head.now_ms;
                let around = all.entry(entry.key.clone()).or_default();
                around.add(1, entry.position > *to, stays);
            }
        }
        let waiting = &known.window.waiting;
        for of in &waiting.partitions {
            if let Some(to) = positions.get(&of.key) {
                let values = params![
                    id,
                    &of.key.event_type,
                    of.key.partition,
                    to.timeline,
                    to.offset
                ];
                let after = sql.integer(WAITING_AFTER, values).await?.min(of.events);
                let around = all.entry(of.key.clone()).or_default();
                around.add(after, true, false);
                around.add(
                    of.events - after,
                    false,
                    !drops_waiting && waiting.are_scheduled,
                );
            }
        }
        Ok(all)
    }
}

/// Scheduled events that will not be read again stay, unless `drops_waiting`: a rewind of ten minutes
/// must not take yesterday's job for tomorrow.
///
/// False if more are left for another transaction. The caller holds the subscription's lock.
pub async fn forget(
    sql: &mut Sql,
    id: SubscriptionId,
    positions: &BTreeMap<PartitionKey, Position>,
    drops_waiting: bool,
) -> Result<bool> {
    let Some(head): Option<WindowHead> = read_head(sql, id).await? else {
        return Ok(true);
    };
    let mut known = KnownWindow::default();
    load(sql, id, &head, &mut known).await?;
    let window = &mut known.window;
    let goes = |entry: &Entry, is_scheduled: bool| {
        (positions.get(&entry.key))
            .is_some_and(|to| entry.position > *to || drops_waiting || !is_scheduled)
    };
    let numbers = window
        .entries()
        .filter(|entry| goes(entry, entry.not_before_ms > head.now_ms));
    let numbers = Vec::from_iter(numbers.map(|entry| entry.number));
    let mut dropped = Vec::from_iter(
        numbers
            .into_iter()
            .filter_map(|number| window.remove(number)),
    );

    let (mut room, mut bytes) = (DROPPED_AT_ONCE, 0);
    let are_scheduled = window.waiting.are_scheduled;
    let have_waiting = window.waiting.partitions.iter().map(|of| of.key.clone());
    for key in Vec::from_iter(have_waiting.filter(|key| positions.contains_key(key))) {
        for entry in kept::last_in(sql, id, &key, room).await? {
            if bytes < DROPPED_BYTES && goes(&entry, are_scheduled) {
                (room, bytes) = (room - 1, bytes + entry.stored_bytes);
                window.waiting.remove(&entry);
                dropped.push(entry);
            }
        }
    }
    let copies = dropped.iter().filter(|entry| entry.home == Home::Copy);
    kept::delete(sql, id, &Vec::from_iter(copies.map(|entry| entry.number))).await?;
    // Events of other partitions may have waited for these.
    let ordering_keys = HashSet::from_iter(dropped.iter().filter_map(|entry| entry.ordering_key));
    if !window.waiting.is_empty() && kept::wake(sql, id, &window.lacking(ordering_keys)).await? {
        window.waiting.note_due(0);
    }
    write(sql, id, &head, &mut known, AttemptNotes::default(), false).await?;
    Ok(room > 0 && bytes < DROPPED_BYTES)
}
