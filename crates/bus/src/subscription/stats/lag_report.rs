//! What one round of measuring lag has found, as metrics.

use std::collections::BTreeMap;

use rioni_metrics::{Labels, Sheet};
use rioni_model::{
    name::EventTypeName,
    subscription::{Subscription, health::HealthState},
};
use tokio::time::Instant;

use super::{
    age_seconds,
    survey::{Survey, Surveyed},
};

const MAX_LABEL_CHARS: usize = 100;

pub struct LagReport {
    began: Instant,
    /// Also those that were not measured. `None` if the store did not answer.
    total: Option<i64>,
    subscriptions: Vec<Figures>,
    /// Whether the store answered, and the log for every event type.
    complete: bool,
}

/// Of one subscription.
struct Figures {
    labels: Labels,
    state: HealthState,
    last_commit_ms: i64,
    dead_letters: i64,
    is_paused: bool,
    lags: BTreeMap<EventTypeName, Lag>,
}

/// Of one subscription in one event type, over all partitions.
#[derive(Default)]
struct Lag {
    events: i64,
    /// `None` if no waiting event could be read.
    seconds: Option<i64>,
    waiting: i64,
    lost: i64,
    unassigned: i64,
}

impl Figures {
    fn of(
        Surveyed {
            status,
            unread,
            health,
        }: &Surveyed,
    ) -> Self {
        let mut lags = BTreeMap::<_, Lag>::new();
        for (row, unread) in status.partitions.iter().zip(unread) {
            // Replayed letters count in the state, but belong to no event type of the subscription.
            let Some(unread) = unread.as_ref().filter(|_| !row.key.is_redrive()) else {
                continue;
            };
            let lag = lags.entry(row.key.event_type.clone()).or_default();
            lag.events += unread.events;
            lag.lost += row.lost_events + unread.expired;
            lag.unassigned += i64::from(row.owner.is_none());
            let late_since_ms = row.open.as_ref().and_then(|open| open.late_since_ms);
            lag.seconds = lag
                .seconds
                .max(late_since_ms.or(unread.oldest_at_ms).map(age_seconds));
            if let Some(open) = &row.open {
                lag.events += open.events;
                lag.waiting += open.waiting;
                lag.seconds = lag.seconds.max(Some(0));
            }
        }
        for lag in lags.values_mut().filter(|lag| lag.events == 0) {
            lag.seconds = Some(0);
        }
        Self {
            labels: labels_of(&status.definition),
            state: health.worst.state,
            last_commit_ms: health.last_commit_at.map_or(0, |at| at.millis()),
            dead_letters: status.unreplayed_letters,
            is_paused: status
                .delivery
                .as_ref()
                .is_some_and(|it| it.state.paused.is_some()),
            lags,
        }
    }
}

impl LagReport {
    pub fn new(began: Instant, survey: Option<Survey>) -> Self {
        let all = || survey.iter().flat_map(|it| &it.subscriptions);
        Self {
            began,
            total: survey.as_ref().map(|it| it.total),
            subscriptions: all().map(Figures::of).collect(),
            complete: survey.is_some() && all().flat_map(|it| &it.unread).all(Option::is_some),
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
        let Some(total) = self.total else {
            return;
        };
        let all = &self.subscriptions;
        sheet.value("rioni_subscriptions", "Subscriptions", total as f64);
        sheet.value(
            "rioni_subscriptions_unmeasured",
            "Subscriptions past --metrics-max-subscriptions",
            (total - all.len() as i64).max(0) as f64,
        );
        let each = |value: fn(&Figures) -> f64| {
            all.iter().map(move |one| (one.labels.clone(), value(one)))
        };
        sheet.gauges(
            "rioni_subscription_dead_letters",
            "Parked events that have not been replayed",
            each(|one| one.dead_letters as f64),
        );
        sheet.gauges(
            "rioni_subscription_paused",
            "1 if it is a webhook that is paused",
            each(|one| one.is_paused.into()),
        );
        sheet.gauges(
            "rioni_subscription_last_commit_timestamp_seconds",
            "When it last committed, accepted or parked an event, or 0",
            each(|one| one.last_commit_ms as f64 / 1000.0),
        );
        let labelled = |one: &Figures, name, value: &str| {
            let mut labels = one.labels.clone();
            labels.push((name, value.to_owned()));
            labels
        };
        sheet.gauges(
            "rioni_subscription_state",
            "1 for the state of health that it is in",
            all.iter()
                .map(|one| (labelled(one, "state", one.state.text()), 1.0)),
        );
        let mut add = |name, help, value: fn(&Lag) -> Option<i64>| {
            let lags = all
                .iter()
                .flat_map(|one| one.lags.iter().map(move |lag| (one, lag)));
            let rows = lags.filter_map(|(one, (event_type, lag))| {
                Some((
                    labelled(one, "event_type", event_type.as_str()),
                    value(lag)? as f64,
                ))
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
