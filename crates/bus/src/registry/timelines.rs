//! An event type's timelines as operators see them, and the removal of those past their retention.

use rioni_api::{LatestPosition, TimelineView};
use rioni_model::{name::EventTypeName, timestamp::Timestamp};

use super::{Registry, RegistryError};

impl Registry {
    pub async fn timelines(
        &self,
        name: &EventTypeName,
    ) -> Result<Vec<TimelineView>, RegistryError> {
        let registered = self.get(name).await?;
        let origins = self.store.timeline_origins(name).await?;
        let retention_ms = registered.event_type.options.retention_time;
        let views = registered
            .timelines
            .all()
            .zip(&origins)
            .map(|(timeline, &(id, since))| {
                let next = origins.get(usize::from(timeline.order));
                let closed_at = next.filter(|_| timeline.last_offsets.is_some());
                TimelineView {
                    id,
                    event_type: name.to_string(),
                    order: timeline.order,
                    storage_id: timeline.storage.clone(),
                    topic: timeline.topic.clone(),
                    created_at: since,
                    switched_at: since,
                    cleaned_up_at: closed_at.map(|(_, at)| {
                        Timestamp::from_millis(at.millis().saturating_add(retention_ms))
                    }),
                    latest_position: (timeline.last_offsets.clone())
                        .map(|offsets| LatestPosition { offsets }),
                }
            });
        Ok(views.collect())
    }

    pub(super) async fn clean_up_timelines(&self) -> Result<(), RegistryError> {
        for closed in self.store.closed_timelines().await? {
            let event_type = &closed.event_type;
            if !event_type.cleanup_policy.expires()
                || closed.closed_for_ms < event_type.options.retention_time
            {
                continue;
            }
            let old = self.get(&event_type.name).await?;
            let oldest = old.timelines.live().next();
            // Otherwise its retention may have been raised meanwhile, or another node was quicker.
            if old.event_type.updated_at == event_type.updated_at
                && let Some(timeline) = oldest.filter(|one| i64::from(one.order) == closed.order)
                && let Some(change) = self.store.clean_up_timeline(&old, timeline).await?
            {
                tracing::info!(
                    topic = timeline.topic,
                    "removing a timeline past its retention"
                );
                self.carry_out(change).await;
            }
        }
        Ok(())
    }
}
