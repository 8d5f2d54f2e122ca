//! Resetting cursors: the streams end first, so that no commit can undo it.

use std::time::Duration;

use rioni_model::{
    id::{StreamId, SubscriptionId},
    subscription::{Subscription, TypedCursor, ending::Ending},
};
use rioni_store::Store;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{CursorCheck, Cursors};
use crate::subscription::{
    Result, SubscriptionError, begin_assignment, session::MAX_UNATTENDED_GRACE,
};

/// If the resetting node dies, streams are kept out for no longer than this.
const HOLD: Duration = Duration::from_secs(10);
const RENEW_HOLD_AFTER: Duration = Duration::from_secs(3);
/// The streams' grace, and time for their nodes to hear of it.
pub const ENDING_TIMEOUT: Duration = MAX_UNATTENDED_GRACE.saturating_add(Duration::from_secs(2));

impl Cursors {
    pub async fn reset(
        &self,
        subscription: &Subscription,
        cursors: &[TypedCursor],
        drops_waiting: bool,
    ) -> Result<()> {
        let positions = self
            .locate_distinct(subscription, cursors, CursorCheck::Readable)
            .await?;
        self.fix_start(subscription).await?;
        if positions.is_empty() {
            return Ok(());
        }
        let id = subscription.id;
        let reset = Uuid::new_v4();
        let deadline = Instant::now() + ENDING_TIMEOUT;
        loop {
            let mut assignment = begin_assignment(&self.store, id).await?;
            if assignment.reset.is_some_and(|running| running != reset) {
                return Err(SubscriptionError::Resetting);
            }
            let streams = assignment.ask_members_to_end(Ending::CursorReset).await?;
            if !streams.is_empty() && Instant::now() < deadline {
                assignment.hold_for_reset(reset, HOLD).await?;
                assignment.save().await?;
                await_endings(
                    &self.store,
                    id,
                    &streams,
                    deadline.min(Instant::now() + RENEW_HOLD_AFTER),
                )
                .await?;
                continue;
            }
            // A stream that has not ended by now loses its partitions, and so can commit nothing.
            for stream in streams {
                assignment.end_member(stream, Ending::CursorReset).await?;
            }
            let is_done = assignment
                .reset_positions(&positions, drops_waiting)
                .await?;
            let hold = if is_done { Duration::ZERO } else { HOLD };
            assignment.hold_for_reset(reset, hold).await?;
            assignment.save().await?;
            if is_done {
                return Ok(());
            }
        }
    }
}

/// Returns at the deadline at the latest.
pub async fn await_endings(
    store: &Store,
    subscription: SubscriptionId,
    streams: &[StreamId],
    deadline: Instant,
) -> Result<()> {
    let mut pause = Duration::from_millis(5);
    while Instant::now() < deadline
        && store
            .open_streams(subscription)
            .await?
            .iter()
            .any(|open| streams.contains(open))
    {
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(200));
    }
    Ok(())
}
