//! Who publishes each event type, in every category.

use std::{collections::HashMap, time::Duration};

use rioni_api::EventTypePublisher;
use rioni_model::{
    name::EventTypeName,
    rights::{Right, Rights},
    timestamp::Timestamp,
};
use rioni_runtime::{clock, workers::LogFailure};
use rioni_store::{Priority, SeenPublisher};
use tokio::time::{Instant, sleep};

use super::Publisher;
use crate::registry::RegistryError;

pub(super) const NOTED_EVERY: Duration = Duration::from_secs(60);
const WRITE_INTERVAL: Duration = Duration::from_secs(1);
const FORGET_INTERVAL: Duration = Duration::from_hours(1);
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);
const MAX_PER_EVENT_TYPE: i64 = 100;

fn before_now(time: Duration) -> Timestamp {
    Timestamp::from_millis(clock::now().millis() - time.as_millis() as i64)
}

impl Publisher {
    /// Of one event type, or of all that the caller may view.
    pub async fn publishers(
        &self,
        of: Option<&EventTypeName>,
        rights: &Rights,
    ) -> Result<Vec<EventTypePublisher>, RegistryError> {
        let mut event_types = match of {
            Some(name) => vec![self.catalog.get_for(name, rights, Right::View).await?],
            None => self.catalog.list().await?,
        };
        event_types.retain(|it| rights.on_event_type(it, Right::View).is_ok());
        let created: HashMap<_, _> = (event_types.into_iter())
            .map(|it| (it.name, it.created_at))
            .collect();
        let mut seen = self.store.publishers(of).await?;
        seen.retain(|it| {
            created
                .get(&it.event_type)
                .is_some_and(|at| *at <= it.published_at)
        });
        let publisher = |seen: SeenPublisher| EventTypePublisher {
            event_type: seen.event_type,
            name: seen.name,
            last_published_at: seen.published_at,
        };
        Ok(seen.into_iter().map(publisher).collect())
    }

    pub async fn record_publishers(self) {
        let mut forget_at = Instant::now() + FORGET_INTERVAL;
        loop {
            sleep(WRITE_INTERVAL).await;
            let seen = |((event_type, name), ago)| SeenPublisher {
                event_type,
                name,
                published_at: before_now(ago),
            };
            let seen = Vec::from_iter(self.seen.take_due().into_iter().map(seen));
            if !seen.is_empty() {
                let noting = self.store.note_publishers(seen, MAX_PER_EVENT_TYPE);
                Priority::Queue
                    .scope(noting)
                    .await
                    .or_log("note publishers");
            }
            if Instant::now() >= forget_at {
                forget_at = Instant::now() + FORGET_INTERVAL;
                let forgetting = self.store.forget_activity(before_now(KEPT_FOR));
                forgetting.await.or_log("forget old activity");
            }
        }
    }
}
