//! The dry run of a reset: how many events would come again, and how many never.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use rioni_api::{PlannedMove, ResetPlan};
use rioni_model::{
    cursor::Position,
    rights::{Caller, Right, Rights},
    subscription::{PartitionKey, Subscription, TypedCursor},
};
use rioni_payload::{filter::Filter, schema::avro::Rendering};
use rioni_store::OpenAround;
use tokio::time::{Instant, timeout_at};

use super::{CursorCheck, Cursors};
use crate::{
    registry::Loaded,
    stream::{encoder::Encoder, viewer::Viewer},
    subscription::Result,
};

/// Past either limit the offsets are counted, which may be more than the events.
const MAX_OFFSETS_READ: i64 = 200_000;
const READ_TIMEOUT: Duration = Duration::from_secs(3);
const READS_AT_ONCE: usize = 8;

/// One partition's move. The offsets between its two positions follow `after`, up to `through`.
struct Move {
    key: PartitionKey,
    loaded: Arc<Loaded>,
    to: Position,
    after: Position,
    through: Position,
    offsets: i64,
    open: OpenAround,
}

impl Move {
    fn planned(&self, events: i64) -> PlannedMove {
        let (back, forward) = if self.to < self.through {
            (events, 0)
        } else {
            (0, events)
        };
        PlannedMove {
            cursor: self.key.cursor(self.to),
            // An open event comes anyway.
            replayed: (back - self.open.after).max(0),
            skipped: forward + self.open.dropped,
        }
    }
}

impl Cursors {
    pub async fn plan_reset(
        &self,
        subscription: &Subscription,
        cursors: &[TypedCursor],
        drops_waiting: bool,
        rights: &Rights,
    ) -> Result<ResetPlan> {
        let targets = self
            .locate_distinct(subscription, cursors, CursorCheck::Readable)
            .await?;
        let moves = self.moves(subscription, targets, drops_waiting).await?;
        let is_short = moves.iter().map(|it| it.offsets).sum::<i64>() <= MAX_OFFSETS_READ;
        let (viewer, deadline) = (self.viewer_of(subscription), Instant::now() + READ_TIMEOUT);
        let mut counts = Vec::new();
        for one in &moves {
            let of = &one.loaded.event_type;
            // What owners hide depends on the consumer, and a filter's verdicts tell of the events.
            let may_read = of.event_owner_selector.is_none()
                && (subscription.filter.is_none() || rights.on_event_type(of, Right::Read).is_ok());
            let viewer = viewer.clone().filter(|_| is_short && may_read);
            counts.push(self.count(one, viewer, deadline));
        }
        let counts: Vec<_> = stream::iter(counts).buffered(READS_AT_ONCE).collect().await;
        let planned =
            |(one, events): (&Move, &Option<i64>)| one.planned(events.unwrap_or(one.offsets));
        let items = Vec::from_iter(moves.iter().zip(&counts).map(planned));
        Ok(ResetPlan {
            replayed: items.iter().map(|it| it.replayed).sum(),
            skipped: items.iter().map(|it| it.skipped).sum(),
            exact: counts.iter().all(Option::is_some),
            items,
        })
    }

    /// `None` if the events were not read. A reset is also the way past those that cannot be.
    async fn count(
        &self,
        of: &Move,
        viewer: Option<Arc<Viewer>>,
        deadline: Instant,
    ) -> Option<i64> {
        if of.offsets == 0 {
            return Some(0);
        }
        let range = (of.after, of.through);
        let counting = (self.streams).count_events(&of.loaded, of.key.partition, range, viewer?);
        timeout_at(deadline, counting).await.ok()?.ok()
    }

    async fn moves(
        &self,
        of: &Subscription,
        targets: BTreeMap<PartitionKey, Position>,
        drops_waiting: bool,
    ) -> Result<Vec<Move>> {
        let progress = self.store.progress(of.id).await?;
        let mut committed =
            BTreeMap::from_iter(progress.into_iter().map(|row| (row.key, row.committed)));
        if committed.is_empty() {
            committed.extend(self.starts_of(of).await?);
        }
        let mut open = self
            .store
            .open_around(of.id, &targets, drops_waiting)
            .await?;
        let (targets, mut moves) = (Vec::from_iter(targets), Vec::new());
        for group in targets.chunk_by(|a, b| a.0.event_type == b.0.event_type) {
            let (last, _) = &group[group.len() - 1];
            let loaded = self
                .streams
                .registry
                .load_covering(&last.event_type, last.partition)
                .await?;
            let extents = self.streams.all_extents(&loaded).await?;
            for (key, to) in group {
                let extent = extents.extent(&key.partition.to_string())?;
                // A new partition is read from its beginning.
                let from = committed.get(key).copied().unwrap_or(extent.begin());
                let from = from.max(extent.begin());
                // A reader would wait at the start of a timeline that is still empty.
                let [after, through] =
                    [from.min(*to), from.max(*to)].map(|it| it.min(extent.newest()));
                moves.push(Move {
                    key: key.clone(),
                    loaded: loaded.clone(),
                    to: *to,
                    after,
                    through,
                    offsets: loaded.timelines.distance(key.partition, after, through)?,
                    open: open.remove(key).unwrap_or_default(),
                });
            }
        }
        Ok(moves)
    }

    /// Sees what the subscription would deliver. `None` if its filter no longer compiles.
    fn viewer_of(&self, subscription: &Subscription) -> Option<Arc<Viewer>> {
        let filter = subscription.filter.as_deref().map(Filter::compile);
        Some(Arc::new(Viewer {
            rights: self.streams.registry.policy.rights(Caller::Server),
            subscription: Some(subscription.id),
            filter: filter.transpose().ok()?,
            parks_failures: false,
            takes_any_record: subscription.delivery.is_some(),
            shows_tombstones: false,
            encoder: Encoder::Json,
            rendering: Rendering::asked(false),
        }))
    }
}
