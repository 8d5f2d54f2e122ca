//! Resetting cursors: the streams end first, so that no commit can undo it.

use std::time::Duration;

use rioni_model::subscription::{Subscription, TypedCursor, ending::Ending};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{
    Result, SubscriptionError, Subscriptions, cursors::Check, session::MAX_UNATTENDED_GRACE,
};

/// If the resetting node dies, streams are kept out for no longer than this.
const HOLD: Duration = Duration::from_secs(10);
const RENEW_HOLD_AFTER: Duration = Duration::from_secs(3);
/// The streams' grace, and time for their nodes to hear of it.
pub const ENDING_TIMEOUT: Duration = MAX_UNATTENDED_GRACE.saturating_add(Duration::from_secs(2));

impl Subscriptions {
    pub async fn reset(&self, subscription: &Subscription, cursors: &[TypedCursor]) -> Result<()> {
        let positions = self
            .locate_distinct(subscription, cursors, Check::Readable)
            .await?;
        self.start(subscription).await?;
        if positions.is_empty() {
            return Ok(());
        }
        let (id, reset) = (subscription.id, Uuid::new_v4());
        let deadline = Instant::now() + ENDING_TIMEOUT;
        loop {
            let mut roster = self.roster(id).await?;
            if roster.reset.is_some_and(|running| running != reset) {
                return Err(SubscriptionError::Resetting);
            }
            let streams = roster.ask_members_to_end(Ending::CursorReset).await?;
            if !streams.is_empty() && Instant::now() < deadline {
                roster.hold_for_reset(reset, HOLD).await?;
                roster.save().await?;
                self.await_endings(
                    id,
                    &streams,
                    deadline.min(Instant::now() + RENEW_HOLD_AFTER),
                )
                .await?;
                continue;
            }
            // A stream that has not ended by now loses its partitions, and so can commit nothing.
            for stream in streams {
                roster.end_member(stream, Ending::CursorReset).await?;
            }
            for (key, position) in &positions {
                roster.reset_position(key, *position).await?;
            }
            roster.hold_for_reset(reset, Duration::ZERO).await?;
            return Ok(roster.save().await?);
        }
    }

    /// Returns at the deadline at the latest.
    pub(super) async fn await_endings(
        &self,
        subscription: Uuid,
        streams: &[Uuid],
        deadline: Instant,
    ) -> Result<()> {
        let mut pause = Duration::from_millis(5);
        while Instant::now() < deadline
            && self
                .store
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
}
