//! A window's pages. Each is a JSON list of ranges: events of one partition that share their state.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rioni_model::{
    access::Attribute,
    cursor::Position,
    id::SubscriptionId,
    name::EventTypeName,
    subscription::{
        PartitionKey,
        window::{Entry, Home, OrderingKey, Window},
    },
};
use serde::{Deserialize, Serialize};

use super::{KnownWindow, new_revision};
use crate::{
    Result,
    row::columns,
    sql::{Sql, params},
    stored::{from_json, to_json},
};

/// Its events have consecutive numbers. Each list has an item for each event, but one whose items
/// are all the same has only the first, and `json_bytes` is empty where it would repeat `bytes`.
#[derive(Serialize, Deserialize)]
pub struct Range {
    number: i64,
    pub events: usize,
    event_type: EventTypeName,
    partition: u32,
    timeline: u16,
    offset: i64,
    appended_at: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    attempts: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    lease: Option<i64>,
    #[serde(default, skip_serializing_if = "is_default")]
    due_at: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    not_before: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    owner: Option<Attribute>,
    /// Absent once the events have their copies.
    #[serde(default, skip_serializing_if = "is_default")]
    copy_at: Option<i64>,
    /// From each event to the next.
    offset_steps: Vec<i64>,
    time_steps: Vec<i64>,
    bytes: Vec<usize>,
    #[serde(default, skip_serializing_if = "is_default")]
    json_bytes: Vec<usize>,
    #[serde(default, skip_serializing_if = "is_default")]
    keys: Vec<i64>,
}

struct PageRow {
    page: usize,
    revision: i64,
    /// Absent if the node has this revision.
    ranges: Option<String>,
}

columns!(PageRow: page, revision, ranges);

impl Range {
    fn of(entries: &[&Entry]) -> Self {
        let first = entries[0];
        let steps = |of: fn(&Entry) -> i64| {
            shortened(entries.windows(2).map(|pair| of(pair[1]) - of(pair[0])))
        };
        let converts = entries
            .iter()
            .any(|entry| entry.size_bytes != entry.stored_bytes);
        Self {
            number: first.number,
            events: entries.len(),
            event_type: first.key.event_type.clone(),
            partition: first.key.partition,
            timeline: first.position.timeline,
            offset: first.position.offset,
            appended_at: first.appended_at_ms,
            attempts: first.attempts,
            lease: first.lease,
            due_at: first.due_at_ms,
            not_before: first.not_before_ms,
            owner: first.owner.clone(),
            copy_at: match first.home {
                Home::Log { copy_at_ms } => Some(copy_at_ms),
                Home::Copy | Home::LegacyRow => None,
            },
            offset_steps: steps(|entry| entry.position.offset),
            time_steps: steps(|entry| entry.appended_at_ms),
            bytes: shortened(entries.iter().map(|entry| entry.stored_bytes)),
            json_bytes: shortened(
                entries
                    .iter()
                    .filter(|_| converts)
                    .map(|entry| entry.size_bytes),
            ),
            keys: shortened(
                entries
                    .iter()
                    .filter_map(|entry| Some(entry.ordering_key?.0)),
            ),
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let (mut offset, mut appended_at_ms) = (self.offset, self.appended_at);
        (0..self.events).map(move |index| {
            let stored_bytes = item(&self.bytes, index).unwrap_or(0);
            let entry = Entry {
                number: self.number + index as i64,
                key: PartitionKey {
                    event_type: self.event_type.clone(),
                    partition: self.partition,
                },
                position: Position {
                    timeline: self.timeline,
                    offset,
                },
                appended_at_ms,
                owner: self.owner.clone(),
                stored_bytes,
                size_bytes: item(&self.json_bytes, index).unwrap_or(stored_bytes),
                attempts: self.attempts,
                lease: self.lease,
                due_at_ms: self.due_at,
                not_before_ms: self.not_before,
                ordering_key: item(&self.keys, index).map(OrderingKey),
                home: self
                    .copy_at
                    .map_or(Home::Copy, |copy_at_ms| Home::Log { copy_at_ms }),
                value: None,
            };
            offset += item(&self.offset_steps, index).unwrap_or(0);
            appended_at_ms += item(&self.time_steps, index).unwrap_or(0);
            entry
        })
    }
}

fn share_a_range(one: &&Entry, next: &&Entry) -> bool {
    let state = |it: &Entry| {
        (
            it.position.timeline,
            it.attempts,
            it.lease,
            it.due_at_ms,
            it.not_before_ms,
            it.home,
            it.ordering_key.is_some(),
        )
    };
    one.number + 1 == next.number
        && state(one) == state(next)
        && one.key == next.key
        && one.owner == next.owner
}

fn ranges(entries: &[&Entry]) -> Vec<Range> {
    entries.chunk_by(share_a_range).map(Range::of).collect()
}

fn shortened<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    if items.windows(2).all(|pair| pair[0] == pair[1]) {
        items.truncate(1);
    }
    items
}

fn item<T: Copy>(shortened: &[T], index: usize) -> Option<T> {
    shortened.get(index).or(shortened.first()).copied()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Fills `window`, and reads only the pages that `known` does not have. Returns each page's revision.
pub async fn load(
    sql: &mut Sql,
    id: SubscriptionId,
    known: &KnownWindow,
    window: &mut Window,
) -> Result<HashMap<usize, i64>> {
    const SELECT: &str = "
        SELECT page, revision, CASE WHEN revision {in $1} THEN NULL ELSE ranges END FROM window_pages WHERE subscription_id = $2";
    let revisions = to_json(&Vec::from_iter(known.page_revisions.values()));
    let rows: Vec<PageRow> = sql.all(SELECT, params![&revisions, id]).await?;
    let mut unchanged = BTreeSet::new();
    for row in &rows {
        let Some(text) = &row.ranges else {
            unchanged.insert(row.page);
            continue;
        };
        for entry in from_json::<Vec<Range>>(text)?
            .iter()
            .flat_map(Range::entries)
        {
            window.restore(entry, Some(row.page));
        }
    }
    for (entry, page) in known.window.placed() {
        if page.is_some_and(|page| unchanged.contains(&page)) {
            window.restore(entry.clone(), page);
        }
    }
    Ok(rows.iter().map(|row| (row.page, row.revision)).collect())
}

/// Returns the new revision of each of the pages.
pub async fn save(
    sql: &mut Sql,
    id: SubscriptionId,
    window: &Window,
    pages: &BTreeSet<usize>,
) -> Result<Vec<(usize, i64)>> {
    const SAVE: &str = "
        INSERT INTO window_pages (subscription_id, page, revision, ranges)
        SELECT $2, CAST(value ->> 0 AS BIGINT), CAST(value ->> 1 AS BIGINT), value ->> 2 FROM {elements of $1} WHERE TRUE
        ON CONFLICT (subscription_id, page) DO UPDATE SET revision = excluded.revision, ranges = excluded.ranges";
    if pages.is_empty() {
        return Ok(Vec::new());
    }
    let mut by_page = BTreeMap::from_iter(pages.iter().map(|page| (*page, Vec::new())));
    for (entry, page) in window.placed() {
        if let Some(entries) = page.and_then(|page| by_page.get_mut(&page)) {
            entries.push(entry);
        }
    }
    let row =
        |(page, entries): (usize, Vec<&Entry>)| (page, new_revision(), to_json(&ranges(&entries)));
    let rows = Vec::from_iter(by_page.into_iter().map(row));
    sql.run(SAVE, params![&to_json(&rows), id]).await?;
    Ok(rows
        .into_iter()
        .map(|(page, revision, _)| (page, revision))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_gives_back_the_entries_that_it_was_made_of() {
        let (mut events, mut range_count) = (0, 0);
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let text = r#"{"number":0,"events":1,"event_type":"a","partition":0,"timeline":1,"offset":0,"appended_at":0,"offset_steps":[],"time_steps":[],"bytes":[1]}"#;
            let mut entry = from_json::<Range>(text).unwrap().entries().next().unwrap();
            let mut entries = Vec::new();
            for _ in 0..rng.usize(..40) {
                entry.number += 1;
                entry.position.offset += 1;
                match rng.u8(..40) {
                    0 => entry.number += 1,
                    1 => entry.key.partition += 1,
                    2 => entry.position.timeline += 1,
                    3 => entry.position.offset += rng.i64(0..9),
                    4 => entry.appended_at_ms += rng.i64(-9..9),
                    5 => entry.stored_bytes = rng.usize(..3),
                    6 => entry.size_bytes = rng.usize(..3),
                    7 => entry.attempts += 1,
                    8 => entry.lease = rng.bool().then(|| rng.i64(..)),
                    9 => entry.due_at_ms = rng.i64(..),
                    10 => entry.not_before_ms = rng.i64(..),
                    11..14 => {
                        entry.ordering_key = (rng.u8(..4) > 0).then(|| OrderingKey(rng.i64(0..3)))
                    }
                    14 => entry.home = [Home::Copy, Home::Log { copy_at_ms: 0 }][rng.usize(..2)],
                    15 => {
                        entry.owner = Some(Attribute {
                            data_type: "team".into(),
                            value: rng.u8(..).to_string(),
                        })
                    }
                    _ => {}
                }
                entries.push(entry.clone());
            }
            let page = to_json(&ranges(&Vec::from_iter(&entries)));
            let read: Vec<Range> = from_json(&page).unwrap();
            assert_eq!(
                Vec::from_iter(read.iter().flat_map(Range::entries)),
                entries,
                "seed {seed}"
            );
            (events, range_count) = (events + entries.len(), range_count + read.len());
        }
        assert!(events > 3 * range_count, "{events} {range_count}");
    }
}
