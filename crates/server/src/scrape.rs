//! The metrics for Prometheus: who is asking for them, and what they hold.

use axum::{
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use rioni_metrics::{self as metrics, Counts, Format, Labels, Sheet};
use rioni_runtime::blocking::off_thread;

use super::{Bus, headers};

/// `None` unless a scraper's format is named and JSON is not preferred. A bare `text/plain` is no
/// sign of a scraper: the usual libraries of Java and JavaScript send it with every request.
pub fn wanted_format(headers: &HeaderMap) -> Option<Format> {
    let (mut best, mut best_weight) = (None, 0.0);
    for entry in headers::entries(headers, header::ACCEPT).map(str::to_ascii_lowercase) {
        let parts = || entry.split(';').map(str::trim);
        let parameter = |name: &str| parts().find_map(|part| part.strip_prefix(name));
        let format = match parts().next() {
            Some("application/openmetrics-text") => Some(Format::OpenMetrics),
            Some("text/plain") if parameter("version=").is_some() => Some(Format::Prometheus),
            Some("application/json") => None,
            _ => continue,
        };
        let weight: f32 = parameter("q=").map_or(1.0, |text| text.parse().unwrap_or(0.0));
        if weight > best_weight {
            (best, best_weight) = (format, weight);
        }
    }
    best
}

pub async fn reply(format: Format, fill: impl FnOnce(&mut Sheet) + Send + 'static) -> Response {
    let text = off_thread(move || {
        let mut sheet = Sheet::new(format);
        fill(&mut sheet);
        sheet.into_text()
    });
    ([(header::CONTENT_TYPE, format.media_type())], text.await).into_response()
}

/// Asks neither the store nor the log.
pub fn report(bus: &Bus, sheet: &mut Sheet) {
    bus.traffic.report(sheet);
    report_node(bus, sheet);
    report_event_types(bus, sheet);
    bus.lag.report(sheet);
    metrics::kafka::report(sheet);
    metrics::process::report(sheet);
}

fn report_node(bus: &Bus, sheet: &mut Sheet) {
    let (used, total) = bus.settings.budget.used_and_total();
    for (name, help, value) in [
        ("rioni_in_flight_bytes", "Request bodies held", used),
        (
            "rioni_max_in_flight_bytes",
            "The limit on bodies held",
            total,
        ),
        (
            "rioni_stream_memory_bytes",
            "Events that streams hold",
            bus.streams.memory.used_bytes(),
        ),
        (
            "rioni_schema_cache_bytes",
            "Compiled schemas, as estimated",
            bus.registry.validators.memory_bytes(),
        ),
        (
            "rioni_max_connections",
            "The limit on connections",
            bus.settings.max_connections,
        ),
        (
            "rioni_max_streams",
            "The limit on streams and waiting workers",
            bus.settings.stream_slots.limit,
        ),
        (
            "rioni_lease_held",
            "1 while this node may publish",
            bus.registry.membership.holds_lease().into(),
        ),
    ] {
        sheet.value(name, help, value as f64);
    }
}

fn report_event_types(bus: &Bus, sheet: &mut Sheet) {
    let all = bus.registry.all_counters().into_iter();
    let all: Vec<(Labels, Counts)> = all
        .map(|(name, counters)| (vec![("event_type", name.to_string())], counters.read()))
        .collect();
    let rows = |value: fn(&Counts) -> u64| {
        (all.iter()).map(move |(labels, counts)| (labels.clone(), value(counts) as f64))
    };
    for (name, help, rows) in [
        ("published_events", "Events stored", rows(|c| c.events)),
        ("published_bytes", "Bytes stored", rows(|c| c.bytes)),
        (
            "streamed_events",
            "Events sent",
            rows(|c| c.streamed_events),
        ),
        ("streamed_bytes", "Bytes sent", rows(|c| c.streamed_bytes)),
        (
            "filter_failures",
            "Events on which a filter failed",
            rows(|c| c.filter_failures),
        ),
        (
            "invalid_records",
            "Records read that are no valid events",
            rows(|c| c.invalid_records),
        ),
        (
            "schema_registry_waits",
            "Pauses of a reader that could not get a record's schema",
            rows(|c| c.schema_waits),
        ),
        (
            "grouped_batches",
            "Batches with an idempotency key that were written together with others",
            rows(|c| c.grouped_batches),
        ),
    ] {
        sheet.counters(&format!("rioni_{name}_total"), help, rows);
    }
    sheet.gauges(
        "rioni_event_type_streams",
        "Open streams that read an event type",
        rows(|counts| counts.consumers),
    );
    let publishes = all.iter().flat_map(|(labels, counts)| {
        counts.publishes_by_status.iter().map(|(status, count)| {
            let mut labels = labels.clone();
            labels.push(("status", status.to_string()));
            (labels, *count as f64)
        })
    });
    sheet.counters("rioni_publishes_total", "Batches answered", publishes);
}
