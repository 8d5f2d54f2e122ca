//! The node's counters, in the JSON of Dropwizard Metrics and under Nakadi's names.

use std::collections::BTreeMap;

use axum::{http::header, response::IntoResponse};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use crate::{
    http::{State, extract::Query},
    metrics::Counters,
    model::{lenient, name::EventTypeName},
};

const FORMAT_VERSION: &str = "4.0.0";

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Layout {
    /// Indent the reply.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[param(required = false)]
    pretty: bool,
}

/// Names start with `nakadi.eventtypes.NAME.`, with `#` for each dot in the event type's name.
#[derive(Default, Serialize, ToSchema)]
struct Metrics {
    /// Of the format.
    version: &'static str,
    /// Empty.
    #[schema(value_type = Object)]
    gauges: Map<String, Value>,
    /// `consumers`: open streams. `publishing.STATUS`: publishes that got this status.
    counters: BTreeMap<String, MetricCounter>,
    /// Empty.
    #[schema(value_type = Object)]
    histograms: Map<String, Value>,
    /// `publishing.events` and `publishing.trafficInBytes`: what was stored.
    meters: BTreeMap<String, MetricMeter>,
    /// Empty.
    #[schema(value_type = Object)]
    timers: Map<String, Value>,
}

#[derive(Serialize, ToSchema)]
struct MetricCounter {
    count: u64,
}

#[derive(Serialize, ToSchema)]
struct MetricMeter {
    count: u64,
    /// Since this node first used the event type.
    mean_rate: f64,
    units: &'static str,
}

/// Get this node's counters.
///
/// They cover the event types that this node has used since it started.
#[utoipa::path(get, path = "/metrics", tag = "server", params(Layout), responses(
    (status = 200, description = "The counters, as Dropwizard Metrics writes them.", body = Metrics, example = json!({
        "version": FORMAT_VERSION, "gauges": {}, "histograms": {}, "timers": {},
        "counters": {"nakadi.eventtypes.order#placed.publishing.200": {"count": 12}},
        "meters": {"nakadi.eventtypes.order#placed.publishing.events": {"count": 480, "mean_rate": 1.6, "units": "events/second"}},
    })),
))]
pub async fn get_metrics(bus: State, Query(layout): Query<Layout>) -> impl IntoResponse {
    let mut metrics = Metrics {
        version: FORMAT_VERSION,
        ..Metrics::default()
    };
    for (name, counters) in bus.registry.all_counters() {
        metrics.add(&name, &counters);
    }
    let text = if layout.pretty {
        serde_json::to_string_pretty(&metrics)
    } else {
        serde_json::to_string(&metrics)
    };
    let text = text.expect("the metrics have only string keys");
    ([(header::CONTENT_TYPE, "application/json")], text)
}

impl Metrics {
    fn add(&mut self, name: &EventTypeName, counters: &Counters) {
        let prefix = format!("nakadi.eventtypes.{}", name.as_str().replace('.', "#"));
        let counts = counters.read();
        let mut counter = |name, count| self.counters.insert(name, MetricCounter { count });
        counter(format!("{prefix}.consumers"), counts.consumers);
        for (status, count) in counts.publishes_by_status {
            counter(format!("{prefix}.publishing.{status}"), count);
        }
        let age_seconds = counters.age().as_secs_f64().max(0.001);
        for (name, count) in [("events", counts.events), ("trafficInBytes", counts.bytes)] {
            let meter = MetricMeter {
                count,
                mean_rate: count as f64 / age_seconds,
                units: "events/second",
            };
            self.meters
                .insert(format!("{prefix}.publishing.{name}"), meter);
        }
    }
}
