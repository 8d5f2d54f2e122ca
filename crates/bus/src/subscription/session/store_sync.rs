//! What a stream does in the store: following its assignment, and moving cursors by itself.
//! These are rare and their futures large, so they are boxed to keep an idle stream small.

use std::time::Duration;

use rioni_log::LogError;
use rioni_model::{
    cursor::Position,
    subscription::{PartitionKey, ending::Ending},
};
use rioni_store::{OwnedPartition, Priority, StreamDigest, StreamKey};
use tokio::time::Instant;

use super::{Session, partition::AssignedPartition};
use crate::{
    stream::{reader::PartitionReader, source::Source},
    subscription::Result,
};

/// The least time between commits past events that this stream does not deliver.
const SKIP_INTERVAL: Duration = Duration::from_secs(1);

impl Session {
    /// Applies the updates in its mailbox. Returns an ending that leaves no grace.
    pub(super) async fn catch_up(&mut self, must_reload: bool) -> Result<Option<Ending>> {
        let updates = self.inbox.take_updates();
        for (key, position) in &updates.commits {
            self.note_commit(key, *position);
        }
        if updates.leaving {
            self.close(Ending::Shutdown);
        }
        let committed = self
            .schedule
            .partitions
            .values()
            .map(|partition| partition.committed);
        let behind = must_reload
            || updates.stale
            || updates.digest.is_some_and(|digest| {
                digest != StreamDigest::of(self.revision, self.heartbeats, committed)
            });
        let priority = self.read_priority();
        if behind && let Some(ending) = Box::pin(priority.scope(self.reload())).await? {
            return Ok(Some(ending));
        }
        self.check_rights().await
    }

    /// A consumer's stream must not end because deliveries hold the store's connections.
    fn read_priority(&self) -> Priority {
        match self.definition.delivery {
            None => Priority::Commit,
            Some(_) => Priority::current(),
        }
    }

    async fn check_rights(&mut self) -> Result<Option<Ending>> {
        let registry = &self.sessions.streams.registry;
        let revisions = Some((registry.revision(), self.revision));
        if std::mem::replace(&mut self.rights_checked_at, revisions) == revisions {
            return Ok(None);
        }
        let rights = registry.policy.rights(self.viewer.rights.caller.clone());
        let recheck = self.sessions.access.recheck(&self.definition, &rights);
        let ending = Box::pin(self.read_priority().scope(recheck)).await?;
        match ending {
            Some(Ending::Changed) => {
                self.close(Ending::Changed);
                return Ok(None);
            }
            // There is no grace, since a blocked consumer's commits are refused.
            Some(Ending::Blocked) => self.close(Ending::Blocked),
            _ => {}
        }
        Ok(ending)
    }

    async fn reload(&mut self) -> Result<Option<Ending>> {
        let Some(view) = self.sessions.store.stream_view(self.id).await? else {
            return Ok(Some(Ending::Deleted));
        };
        if view.ended {
            return Ok(view.ending.or(Some(Ending::NodeLost)));
        }
        let now = Instant::now();
        if view.heartbeats != self.heartbeats {
            self.schedule.heartbeat(now);
        }
        (self.revision, self.heartbeats) = (view.revision, view.heartbeats);
        let idle = view.owned.is_empty() && view.promised.is_none();
        self.schedule.stand_in = match idle {
            true => {
                let all = self.sessions.store.progress(self.subscription).await?;
                let first = all.into_iter().find(|row| !row.key.is_redrive());
                first.map(|row| (row.key, row.committed))
            }
            false => view.promised,
        };
        self.schedule.idle_since = idle.then(|| self.schedule.idle_since.unwrap_or(now));

        let held: std::collections::HashSet<_> =
            view.owned.iter().map(|holding| &holding.key).collect();
        for key in self.keys_where(|key, _| !held.contains(key)) {
            self.drop_partition(&key);
        }
        for OwnedPartition {
            key,
            committed,
            handing_over,
            strikes,
        } in view.owned
        {
            if !self.schedule.partitions.contains_key(&key) {
                self.read_from(&key, committed).await?;
                let strikes = strikes.filter(|_| self.schedule.rules.policy.is_some());
                self.schedule.partitions.insert(
                    key.clone(),
                    AssignedPartition::new(
                        committed,
                        strikes,
                        now,
                        self.sessions.streams.registry.counters(&key.event_type),
                    ),
                );
            }
            self.note_commit(&key, committed);
            if let Some(partition) = self.schedule.partitions.get_mut(&key) {
                partition.handing_over_since =
                    handing_over.then(|| partition.handing_over_since.unwrap_or(now));
            }
        }
        if let Some(ending) = view.ending {
            self.close(ending);
        }
        Ok(None)
    }

    /// A commit during the grace does not extend it.
    fn note_commit(&mut self, key: &PartitionKey, position: Position) {
        if self.schedule.commit(key, position) && self.closing.is_none() {
            self.schedule.restart_commit_clock(Instant::now());
        }
    }

    /// The node's poll wakes every stream once a second, so none of these needs a timer.
    pub(super) async fn write_pending(&mut self) -> Result<()> {
        let is_in_grace = self.grace_end().is_some_and(|end| end > Instant::now());
        if let Some(closing) = (self.closing.as_mut()).filter(|it| is_in_grace && !it.is_stored) {
            let noted = self.sessions.store.note_closing(self.id, closing.ending);
            closing.is_stored = Box::pin(noted).await?;
        }
        for (kind, key, omitted) in std::mem::take(&mut self.omissions) {
            let store = &self.sessions.store;
            Box::pin(store.count_omissions(kind, self.subscription, &key, &omitted)).await?;
        }
        for key in
            self.keys_where(|_, partition| partition.held_back.iter().any(|held| held.is_due()))
        {
            Box::pin(self.park_failures(&key)).await?;
        }
        let rules = self.schedule.rules;
        for key in self.keys_where(|_, partition| partition.must_give_up(&rules)) {
            Box::pin(self.give_up(&key)).await?;
        }
        let leaving = self.keys_where(|_, partition| {
            partition.handing_over_since.is_some() && partition.outstanding.is_empty()
        });
        if !leaving.is_empty() || self.next_skip_at <= Instant::now() {
            self.skip_hidden().await?;
        }
        if !leaving.is_empty() {
            Box::pin(self.let_go(&leaving)).await?;
        }
        for key in self.keys_where(|_, partition| partition.overtaken && partition.is_settled()) {
            Box::pin(self.resume_at_oldest(&key)).await?;
        }
        Ok(())
    }

    /// Commits past tombstones, gaps and events for others, so that they leave no lag behind.
    pub(super) async fn skip_hidden(&mut self) -> Result<()> {
        for key in self.keys_where(|_, partition| {
            partition.is_settled() && partition.read_through > partition.committed
        }) {
            Box::pin(self.skip(&key, self.schedule.partitions[&key].read_through, 0)).await?;
            self.next_skip_at = Instant::now() + SKIP_INTERVAL;
        }
        Ok(())
    }

    pub(super) async fn skip(
        &mut self,
        key: &PartitionKey,
        to: Position,
        lost_events: i64,
    ) -> Result<()> {
        let stream = StreamKey {
            subscription: self.subscription,
            id: self.id,
        };
        let store = &self.sessions.store;
        store.skip(stream, key, to, lost_events).await?;
        self.schedule.commit(key, to);
        Ok(())
    }

    async fn let_go(&mut self, keys: &[PartitionKey]) -> Result<()> {
        keys.iter().for_each(|key| self.drop_partition(key));
        let Some(mut assignment) = self.sessions.store.assignment_tx(self.subscription).await?
        else {
            return Ok(());
        };
        for key in keys {
            // If the next owner has left meanwhile the partition stays, and the next reload takes it up again.
            assignment
                .ownerships
                .get_mut(key)
                .filter(|ownership| ownership.owner == Some(self.id))
                .into_iter()
                .for_each(|ownership| ownership.let_go());
        }
        Ok(assignment.save().await?)
    }

    async fn resume_at_oldest(&mut self, key: &PartitionKey) -> Result<()> {
        let sessions = self.sessions.clone();
        let partition = &self.schedule.partitions[key];
        let reached = partition.read_through.max(partition.committed);
        let loaded = sessions
            .streams
            .registry
            .load_covering(&key.event_type, key.partition)
            .await?;
        let name = [key.partition.to_string()];
        let extents = sessions
            .streams
            .extents_of(&loaded, &name, String::as_str)
            .await?;
        let extent = extents.extent(&name[0])?;
        let (oldest, lost) = (extent.begin(), extent.expired_after(reached)?);
        if oldest <= partition.read_through {
            return Err(LogError::OutOfRange(partition.read_through.offset).into());
        }
        // What expires in the redrive partition is mostly for others, and the store still has it.
        let lost = if key.is_redrive() { 0 } else { lost };
        if lost > 0 {
            tracing::warn!(subscription = %self.subscription, %key, lost, "retention took events before they were consumed");
        }
        self.skip(key, oldest, lost).await?;
        self.read_from(key, oldest.max(reached)).await?;
        if let Some(partition) = self.schedule.partitions.get_mut(key) {
            partition.overtaken = false;
            partition.read_through = oldest.max(reached);
        }
        Ok(())
    }

    /// Frees the stream's slot and partitions.
    pub(super) async fn leave(&mut self, ending: Ending) -> Result<()> {
        if ending.blames_consumer() {
            self.skip_hidden().await?;
        }
        let Some(mut assignment) = self.sessions.store.assignment_tx(self.subscription).await?
        else {
            return Ok(());
        };
        for (key, strikes) in self
            .schedule
            .failures()
            .into_iter()
            .filter(|_| ending.blames_consumer())
        {
            assignment.record_failure(self.id, &key, strikes).await?;
        }
        assignment.end_member(self.id, ending).await?;
        Ok(assignment.save().await?)
    }

    async fn read_from(&mut self, key: &PartitionKey, after: Position) -> Result<()> {
        let loaded = self
            .sessions
            .streams
            .registry
            .load_covering(&key.event_type, key.partition)
            .await?;
        let reader = PartitionReader::new(
            self.sessions.streams.registry.clone(),
            loaded,
            key.partition,
            after,
        );
        self.sources
            .add(key.clone(), Source::new(reader, self.viewer.clone()));
        Ok(())
    }

    fn drop_partition(&mut self, key: &PartitionKey) {
        self.schedule.remove(key);
        self.sources.remove(key);
    }

    fn keys_where(
        &self,
        holds: impl Fn(&PartitionKey, &AssignedPartition) -> bool,
    ) -> Vec<PartitionKey> {
        self.schedule
            .partitions
            .iter()
            .filter(|(key, partition)| holds(key, partition))
            .map(|(key, _)| key.clone())
            .collect()
    }
}
