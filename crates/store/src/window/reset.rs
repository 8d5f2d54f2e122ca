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
use crate::{Result, sql::Sql};

/// Of waiting events, so that the transaction stays short.
const DROPPED_AT_ONCE: usize = 5000;
const DROPPED_BYTES: usize = 64 << 20;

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
    write(sql, id, &head, &mut known, AttemptNotes::default()).await?;
    Ok(room > 0 && bytes < DROPPED_BYTES)
}
