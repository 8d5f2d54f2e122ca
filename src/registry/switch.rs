//! Moving an event type to a new timeline. It is held up while the old one's last offsets are
//! taken, and one transaction then closes that and opens the new one.

use std::{convert::Infallible, time::Duration};

use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::{Registry, RegistryError, topics};
use crate::{
    model::{
        faults::{Faults, Invalid},
        name::EventTypeName,
        quoted,
        rights::{Right, Rights},
    },
    store::{Awaited, Chore, Registered, SWITCH_LEASE, Signal},
};

const MAX_TIMELINES: u16 = 1000;
const ATTEMPTS: usize = 4;
/// Past this the event type goes on, and the switch waits for the slow node without holding it.
const HOLD_PATIENCE: Duration = Duration::from_secs(3);
const UNDO_INTERVAL: Duration = Duration::from_secs(1);

impl Registry {
    /// Returns the new timeline's id.
    pub async fn switch_timeline(
        &self,
        name: &EventTypeName,
        storage: Option<&str>,
        rights: &Rights,
    ) -> Result<Uuid, RegistryError> {
        rights.not_read_only()?;
        let old = self.get(name).await?;
        rights.on_gateway(Right::Write)?;
        let storage = self.check_switch(&old, storage).await?;
        self.require_no_old_nodes().await?;
        self.log(&storage).await?;

        let switch = Uuid::new_v4();
        let begun = self.store.begin_switch(name, switch).await?;
        let revision = begun.ok_or_else(|| RegistryError::Switching(name.clone()))?;
        let mut made = Vec::new();
        let outcome = tokio::select! {
            outcome = self.try_to_switch(name, &storage, switch, revision, &mut made) => outcome,
            never = self.keep_alive(switch) => match never {},
        };
        // A commit that seemed to fail may still land, so no topic goes before that is ruled out.
        if outcome.is_ok() || self.undo(switch).await.is_ok() {
            for chore in &made {
                self.try_chore(chore).await;
            }
        }
        self.settle(outcome?).await;
        Ok(switch)
    }

    async fn check_switch(
        &self,
        of: &Registered,
        storage: Option<&str>,
    ) -> Result<String, RegistryError> {
        if of.event_type.cleanup_policy.compacts() {
            let rule = "A compacted event type cannot have another timeline: its old keys would stay behind.";
            return Err(Invalid(rule.to_owned()).into());
        }
        if of.timelines.active().order >= MAX_TIMELINES {
            let rule = format!("An event type may have at most {MAX_TIMELINES} timelines.");
            return Err(Invalid(rule).into());
        }
        let (mut faults, known) = (Faults::default(), self.storages().await?);
        let storage = faults.present("storage_id", storage);
        if let Some(id) = storage.filter(|id| known.iter().all(|one| one.id != *id)) {
            faults.add(
                "storage_id",
                format_args!("names no storage: {}", quoted(id)),
            );
        }
        Ok(faults.finish_with(storage)?.to_owned())
    }

    /// Returns the revision that has the new timeline. Topics that it does not use are left in `made`.
    async fn try_to_switch(
        &self,
        name: &EventTypeName,
        storage: &str,
        switch: Uuid,
        mut revision: i64,
        made: &mut Vec<Chore>,
    ) -> Result<i64, RegistryError> {
        let undone = || RegistryError::Contended(name.clone());
        for _ in 0..ATTEMPTS {
            // A silent node is waited out here, while everybody still publishes.
            self.await_nodes(revision, Awaited::Leased).await?;
            let before = self.get(name).await?.event_type;
            let chore = self.plan_topic(&before, storage).await?;
            made.push(chore.clone());
            self.make_topic(&before, &chore).await?;

            let hold = self
                .store
                .set_hold(switch, true)
                .await?
                .ok_or_else(undone)?;
            let held = self.get(name).await?;
            let fits = held.revision == hold
                && held.event_type.partition_count == before.partition_count
                && topics::policy(&held.event_type) == topics::policy(&before)
                && !before.cleanup_policy.compacts();
            if fits
                && let Ok(last) = timeout(HOLD_PATIENCE, self.last_offsets(&held)).await
                && let Some(done) = self
                    .store
                    .finish_switch(switch, &held, &last?, &chore)
                    .await?
            {
                made.pop();
                return Ok(done);
            }
            revision = self
                .store
                .set_hold(switch, false)
                .await?
                .ok_or_else(undone)?;
        }
        Err(undone())
    }

    /// Whatever reaches the old topic after these was never acknowledged.
    async fn last_offsets(&self, held: &Registered) -> Result<Vec<i64>, RegistryError> {
        self.await_nodes(held.revision, Awaited::Leased).await?;
        let active = held.timelines.active();
        let partitions = Vec::from_iter(0..held.event_type.partition_count);
        let log = self.log(&active.storage).await?;
        let bounds = log.bounds(&active.topic, &partitions).await?;
        Ok(bounds.iter().map(|bounds| bounds.end - 1).collect())
    }

    async fn keep_alive(&self, switch: Uuid) -> Infallible {
        loop {
            sleep(SWITCH_LEASE / 8).await;
            // If this keeps failing the switch is undone, and its next step finds that out.
            let _ = self.store.renew_switch(switch).await;
        }
    }

    async fn undo(&self, switch: Uuid) -> Result<(), RegistryError> {
        if self.store.end_switch(switch).await?.is_some() {
            tracing::warn!(%switch, "a switch of timeline did not finish, and is undone");
            self.store.signal(Signal::Registry).await;
        }
        Ok(())
    }

    pub(super) async fn undo_abandoned_switches(&self) {
        loop {
            sleep(UNDO_INTERVAL).await;
            // A store that does not answer is reported by the refresh.
            for switch in self.store.expired_switches().await.unwrap_or_default() {
                let _ = self.undo(switch).await;
            }
        }
    }
}
