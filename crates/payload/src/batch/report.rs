//! What a producer is told about each event of a batch that did not wholly succeed.

use std::{borrow::Cow, ops::Range};

use rioni_api::{PublishItem, PublishingStatus, Step};
use rioni_model::record::WriteFailure;

use super::EVENT_OVERHEAD_BYTES;

/// A reply must not be as large as the body that it refuses.
const MAX_EID_BYTES: usize = 255;

/// What is needed to answer for a batch once its body is gone.
#[derive(Debug)]
pub struct BatchReport {
    eids: String,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    eid: Range<usize>,
    partition: u32,
}

impl BatchReport {
    pub(super) fn new<'a>(each_eid: impl Iterator<Item = Cow<'a, str>>) -> Self {
        const UUID_BYTES: usize = 36;
        let mut eids = String::with_capacity(each_eid.size_hint().0 * UUID_BYTES);
        let entry = |eid: Cow<str>| {
            let start = eids.len();
            eids.push_str(&eid[..eid.floor_char_boundary(MAX_EID_BYTES)]);
            Entry {
                eid: start..eids.len(),
                partition: 0,
            }
        };
        let entries = each_eid.map(entry).collect();
        Self { eids, entries }
    }

    pub(super) fn event_count(&self) -> usize {
        self.entries.len()
    }

    /// What its events take beside their records' content. Items hold the ids a second time.
    pub(super) fn memory_bytes(&self) -> usize {
        self.entries.len() * EVENT_OVERHEAD_BYTES + 2 * self.eids.len()
    }

    pub(super) fn note_partition(&mut self, index: usize, partition: u32) {
        self.entries[index].partition = partition;
    }

    /// The items after a write: every event that is not among the failures is `submitted`.
    pub fn items(&self, failures: &[WriteFailure]) -> Vec<PublishItem> {
        let mut items = self.all(PublishingStatus::Submitted, |_| Step::Publishing);
        for failure in failures {
            let fate = if failure.may_be_stored {
                "the event may have been stored, so sending it again may duplicate it"
            } else {
                "the event was not stored"
            };
            if let Some(item) = items.get_mut(failure.index) {
                fail(item, &format!("{}; {fate}", failure.cause));
            }
        }
        items
    }

    /// The items of a batch that was refused before any event was looked at.
    pub(super) fn untouched(&self, detail: &str) -> Vec<PublishItem> {
        let mut items = self.all(PublishingStatus::Aborted, |_| Step::None);
        for item in &mut items {
            item.detail = detail.to_owned();
        }
        items
    }

    pub(super) fn invalid(&self, culprit: usize, detail: &str) -> Vec<PublishItem> {
        self.stopped(culprit, detail, Step::Validating, Step::None)
    }

    pub(super) fn unplaced(&self, culprit: usize, detail: &str) -> Vec<PublishItem> {
        self.stopped(culprit, detail, Step::Partitioning, Step::Validating)
    }

    fn stopped(
        &self,
        culprit: usize,
        detail: &str,
        step: Step,
        previous: Step,
    ) -> Vec<PublishItem> {
        let step_of = |index| if index <= culprit { step } else { previous };
        let mut items = self.all(PublishingStatus::Aborted, step_of);
        fail(&mut items[culprit], detail);
        items[culprit].partition = None;
        items
    }

    fn all(&self, status: PublishingStatus, step_of: impl Fn(usize) -> Step) -> Vec<PublishItem> {
        let item = |(index, entry): (usize, &Entry)| {
            let step = step_of(index);
            let placed = !matches!(step, Step::None | Step::Validating);
            PublishItem {
                eid: self.eids[entry.eid.clone()].to_owned(),
                publishing_status: status,
                step,
                detail: String::new(),
                partition: placed.then(|| entry.partition.to_string()),
            }
        };
        self.entries.iter().enumerate().map(item).collect()
    }
}

fn fail(item: &mut PublishItem, detail: &str) {
    item.publishing_status = PublishingStatus::Failed;
    item.detail = detail.to_owned();
}
