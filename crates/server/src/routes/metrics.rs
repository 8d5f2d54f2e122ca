//! The node's counters, in the JSON of Dropwizard Metrics and under Nakadi's names.

use std::collections::BTreeMap;

use axum::{
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use rioni_metrics::Counters;
use rioni_model::{lenient, name::EventTypeName};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::{IntoParams, ToSchema};

use crate::{State, extract::Query, scrape};

const FORMAT_VERSION: &str = "4.0.0";

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Layout {
    /// Indent the reply.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[param(required = false)]
    pretty: bool,
}

/// At `/metrics`, names start with `nakadi.eventtypes.NAME.`, with `#` for each dot in the event type's name.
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
    /// Only at `/request-metrics`.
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
/// They cover the event types that this node has used since it started. A scraper gets Prometheus's text instead, if
/// its `Accept` names `application/openmetrics-text` or `text/plain;version=0.0.4`.
#[utoipa::path(get, path = "/metrics", tag = "server", params(Layout), responses(
    (status = 200, description = "The counters, as Dropwizard Metrics writes them.", body = Metrics, example = json!({
        "version": FORMAT_VERSION, "gauges": {}, "histograms": {}, "timers": {},
        "counters": {"nakadi.eventtypes.order#placed.publishing.200": {"count": 12}},
        "meters": {"nakadi.eventtypes.order#placed.publishing.events": {"count": 480, "mean_rate": 1.6, "units": "events/second"}},
    })),
))]
pub async fn get_metrics(
    bus: State,
    Query(layout): Query<Layout>,
    headers: HeaderMap,
) -> impl IntoResponse {
    let vary = [(header::VARY, "accept")];
    if let Some(format) = scrape::wanted_format(&headers) {
        let reply = scrape::reply(format, move |sheet| scrape::report(&bus, sheet));
        return (vary, reply.await);
    }
    let mut metrics = Metrics::new();
    for (name, counters) in bus.registry.all_counters() {
        metrics.add(&name, &counters);
    }
    (vary, metrics.reply(&layout))
}

/// Get this node's request timers.
#[utoipa::path(get, path = "/request-metrics", tag = "server", params(Layout), responses(
    (status = 200, description = "A timer for each method and route.", body = Metrics, example = json!({
        "version": FORMAT_VERSION, "gauges": {}, "histograms": {}, "counters": {}, "meters": {},
        "timers": {"GET /event-types": {"count": 12, "mean": 0.002, "duration_units": "seconds"}},
    })),
))]
pub async fn get_request_metrics(bus: State, Query(layout): Query<Layout>) -> Response {
    let mut metrics = Metrics::new();
    for (route, method, operation) in bus.traffic.operations() {
        let count: u64 = operation.by_status.values().sum();
        let mean = operation.total_time.as_secs_f64() / count as f64;
        let timer = json!({"count": count, "mean": mean, "duration_units": "seconds"});
        metrics.timers.insert(format!("{method} {route}"), timer);
    }
    metrics.reply(&layout)
}

/// Get the bytes that this node has streamed.
#[utoipa::path(get, path = "/stream-metrics", tag = "server", params(Layout), responses(
    (status = 200, description = "A meter for each event type.", body = Metrics, example = json!({
        "version": FORMAT_VERSION, "gauges": {}, "histograms": {}, "counters": {}, "timers": {},
        "meters": {"order#placed.bytes-flushed": {"count": 4800, "mean_rate": 16.0, "units": "events/second"}},
    })),
))]
pub async fn get_stream_metrics(bus: State, Query(layout): Query<Layout>) -> Response {
    let mut metrics = Metrics::new();
    for (name, counters) in bus.registry.all_counters() {
        let name = format!("{}.bytes-flushed", name.as_str().replace('.', "#"));
        metrics.add_meter(name, counters.read().streamed_bytes, &counters);
    }
    metrics.reply(&layout)
}

impl Metrics {
    fn new() -> Self {
        Self {
            version: FORMAT_VERSION,
            ..Self::default()
        }
    }

    fn reply(&self, layout: &Layout) -> Response {
        let text = if layout.pretty {
            serde_json::to_string_pretty(self)
        } else {
            serde_json::to_string(self)
        };
        let text = text.expect("the metrics have only string keys");
        ([(header::CONTENT_TYPE, "application/json")], text).into_response()
    }

    fn add(&mut self, name: &EventTypeName, counters: &Counters) {
        let prefix = format!("nakadi.eventtypes.{}", name.as_str().replace('.', "#"));
        let counts = counters.read();
        let mut counter = |name, count| self.counters.insert(name, MetricCounter { count });
        counter(format!("{prefix}.consumers"), counts.consumers);
        for (status, count) in counts.publishes_by_status {
            counter(format!("{prefix}.publishing.{status}"), count);
        }
        for (name, count) in [("events", counts.events), ("trafficInBytes", counts.bytes)] {
            self.add_meter(format!("{prefix}.publishing.{name}"), count, counters);
        }
    }

    fn add_meter(&mut self, name: String, count: u64, counters: &Counters) {
        let meter = MetricMeter {
            count,
            mean_rate: count as f64 / counters.age().as_secs_f64().max(0.001),
            units: "events/second",
        };
        self.meters.insert(name, meter);
    }
}
