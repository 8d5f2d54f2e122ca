//! What a change of schema would do to the events and the subscriptions that are there.

use serde::Serialize;
use utoipa::ToSchema;

/// A dry run's findings.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct Impact {
    /// How many of the newest retained events were put to the new schema.
    pub events_checked: usize,
    pub events_refused: usize,
    /// The first few of those that the caller may read.
    pub refused_events: Vec<RefusedEvent>,
    /// The subscriptions whose filters name a path that the new schema no longer declares.
    pub broken_filters: Vec<BrokenFilter>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct RefusedEvent {
    pub partition: String,
    pub offset: String,
    pub detail: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct BrokenFilter {
    pub subscription_id: String,
    /// Empty if the caller may not view the subscription.
    pub paths: Vec<String>,
}

impl Impact {
    /// For clients that show only warnings.
    pub fn warnings(&self) -> Vec<String> {
        let events = (self.events_refused > 0).then(|| {
            let first = self.refused_events.first().map(|event| {
                format!(
                    ", such as {} of partition {}: {}",
                    event.offset, event.partition, event.detail
                )
            });
            format!(
                "the new schema would refuse {} of the newest {} events{}",
                self.events_refused,
                self.events_checked,
                first.unwrap_or_default()
            )
        });
        let filters = self.broken_filters.iter().map(|filter| {
            let paths = match filter.paths.is_empty() {
                true => "a path".to_owned(),
                false => filter.paths.join(" and "),
            };
            format!(
                "the filter of the subscription {} names {paths}, which the new schema does not declare",
                filter.subscription_id
            )
        });
        events.into_iter().chain(filters).collect()
    }
}
