//! What one round of measuring lag has found, as metrics.

use std::collections::BTreeMap;

use rioni_metrics::{Labels, Sheet};
use rioni_model::{id::SubscriptionId, name::EventTypeName, subscription::Subscription};
use rioni_store::Overview;
use tokio::time::Instant;

const MAX_LABEL_CHARS: usize = 100;

pub struct LagReport {
    began: Instant,
    /// `None` if the store did not answer.
    pub overview: Option<Overview>,
    pub lags: BTreeMap<(SubscriptionId, EventTypeName), Lag>,
    /// Whether the store answered, and the log for every event type.
    pub complete: bool,
}

/// Of one subscription in one event type, over all partitions.
#[derive(Default)]
pub struct Lag {
    pub events: i64,
    /// `None` if no waiting event could be read.
    pub seconds: Option<i64>,
    pub waiting: i64,
    pub lost: i64,
    pub unassigned: i64,
}

impl LagReport {
    pub fn new() -> Self {
        Self {
            began: Instant::now(),
            overview: None,
            lags: BTreeMap::new(),
            complete: false,
        }
    }

    pub fn write(&self, sheet: &mut Sheet) {
        sheet.value(
            "rioni_lag_measurement_age_seconds",
            "Time since the subscriptions were measured",
            self.began.elapsed().as_secs_f64(),
        );
        sheet.value(
            "rioni_lag_measurement_complete",
            "1 if the store and the log answered every question",
            self.complete.into(),
        );
        let Some(overview) = &self.overview else {
            return;
        };
        sheet.value(
            "rioni_subscriptions",
            "Subscriptions",
            overview.total as f64,
        );
        sheet.value(
            "rioni_subscriptions_unmeasured",
            "Subscriptions past --metrics-max-subscriptions",
            (overview.total - overview.subscriptions.len() as i64).max(0) as f64,
        );
        let known = overview.subscriptions.iter();
        let known: BTreeMap<_, _> = known.map(|one| (one.id, labels_of(one))).collect();
        sheet.gauges(
            "rioni_subscription_dead_letters",
            "Parked events that have not been replayed",
            known.iter().map(|(id, labels)| {
                let count = overview.dead_letters.get(id).copied().unwrap_or(0);
                (labels.clone(), count as f64)
            }),
        );
        let paused = known
            .iter()
            .map(|(id, labels)| (labels.clone(), overview.paused.contains(id).into()));
        sheet.gauges(
            "rioni_subscription_paused",
            "1 if it is a webhook that is paused",
            paused,
        );
        let mut add = |name, help, value: fn(&Lag) -> Option<i64>| {
            let rows = self.lags.iter().filter_map(|((id, event_type), lag)| {
                let mut labels = known.get(id)?.clone();
                labels.push(("event_type", event_type.to_string()));
                Some((labels, value(lag)? as f64))
            });
            sheet.gauges(name, help, rows);
        };
        add(
            "rioni_subscription_lag_events",
            "Retained offsets after the committed cursors",
            |lag| Some(lag.events),
        );
        add(
            "rioni_subscription_lag_seconds",
            "The age of the oldest uncommitted event",
            |lag| lag.seconds,
        );
        add(
            "rioni_subscription_waiting_events",
            "Open events that wait outside the window of a queue or a webhook",
            |lag| Some(lag.waiting),
        );
        add(
            "rioni_subscription_lost_events",
            "Offsets that retention took before they were committed",
            |lag| Some(lag.lost),
        );
        add(
            "rioni_subscription_unassigned_partitions",
            "Partitions that no stream holds",
            |lag| Some(lag.unassigned),
        );
    }
}

fn labels_of(subscription: &Subscription) -> Labels {
    let tidy = |text: &str| -> String {
        let printable = text.chars().filter(|c| !c.is_control());
        printable.take(MAX_LABEL_CHARS).collect()
    };
    vec![
        ("subscription", subscription.id.to_string()),
        ("owning_application", tidy(&subscription.owning_application)),
        ("consumer_group", tidy(&subscription.consumer_group)),
    ]
}
