//! The work on windows that no worker asks for.

use rioni_model::{id::SubscriptionId, name::EventTypeName, subscription::window::Home};

use super::{AttemptNotes, COPY_ALL, KnownWindow, load, read_head, write};
use crate::{
    Result, Store,
    sql::{Sql, params},
};

impl Store {
    /// The queues and webhooks that have events whose time to be copied has come.
    pub async fn windows_to_copy(&self) -> Result<Vec<SubscriptionId>> {
        const SELECT: &str = "SELECT subscription_id FROM deliveries WHERE copy_at <= (SELECT {now}) ORDER BY copy_at";
        self.read().all(SELECT, &[]).await
    }

    /// Asks that all open events of the event type's queues and webhooks be copied now.
    pub async fn ask_for_copies(&self, of: &EventTypeName) -> Result<()> {
        const SELECT: &str = "
            SELECT d.subscription_id FROM deliveries d JOIN subscribed_event_types t ON t.subscription_id = d.subscription_id
            WHERE t.event_type = $1 AND d.copy_at IS NOT NULL";
        const ASK: &str =
            "UPDATE deliveries SET copy_at = $2 WHERE subscription_id = $1 AND copy_at IS NOT NULL";
        for id in self
            .read()
            .all::<SubscriptionId>(SELECT, params![of])
            .await?
        {
            if let Some(mut locked) = self.lock_subscription(id).await? {
                locked.sql.run(ASK, params![id, COPY_ALL]).await?;
                locked.sql.commit().await?;
            }
        }
        Ok(())
    }

    /// Whether copies that were asked for are still to be made.
    pub async fn owes_copies(&self, of: &EventTypeName) -> Result<bool> {
        const SELECT: &str = "
            SELECT d.copy_at FROM deliveries d JOIN subscribed_event_types t ON t.subscription_id = d.subscription_id
            WHERE t.event_type = $1 AND d.copy_at <= 0 LIMIT 1";
        self.read().has_row(SELECT, params![of]).await
    }
}

/// The clock has been set back since the last node ran, so leases, backoffs and deferrals go back with
/// it. A time that an event names stays. No node is running.
pub async fn follow_clock(sql: &mut Sql, set_back_ms: i64) -> Result<()> {
    const WAITING: &str = "
        UPDATE kept_events SET due_at = due_at - $1, not_before = not_before - $1
        WHERE waits > 0 AND due_at > not_before";
    sql.run(WAITING, params![set_back_ms]).await?;
    for id in sql
        .all::<SubscriptionId>("SELECT subscription_id FROM deliveries", &[])
        .await?
    {
        let Some(head) = read_head(sql, id).await? else {
            continue;
        };
        let mut known = KnownWindow::default();
        load(sql, id, &head, &mut known).await?;
        let window = &mut known.window;
        for number in Vec::from_iter(window.entries().map(|entry| entry.number)) {
            let Some(entry) = window.change(number) else {
                continue;
            };
            if entry.due_at_ms > entry.not_before_ms {
                entry.due_at_ms -= set_back_ms;
                entry.not_before_ms -= set_back_ms;
            }
            if let Home::Log { copy_at_ms } = &mut entry.home {
                *copy_at_ms = (*copy_at_ms - set_back_ms).max(0);
            }
        }
        window.waiting.next_due_ms = window.waiting.next_due_ms.and(Some(0));
        write(sql, id, &head, &mut known, AttemptNotes::default(), false).await?;
    }
    Ok(())
}
