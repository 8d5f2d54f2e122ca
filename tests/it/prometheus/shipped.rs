//! The alerts, the dashboard and the manual name only what a node on Kafka really reports.

use std::collections::BTreeSet;

use rioni_model::subscription::health::HealthState;

use super::*;

const ALERTS: &str = include_str!("../../../monitoring/alerts.yml");
const ALERT_TESTS: &str = include_str!("../../../monitoring/alerts.test.yml");
const DASHBOARD: &str = include_str!("../../../monitoring/dashboard.json");
const MANUAL: &str = include_str!("../../../docs/monitoring.md");
const METRIC: &str = r"\b((?:rioni|process)_\w+)";
/// Prometheus adds them.
const TARGET_LABELS: [&str; 2] = ["job", "instance"];

/// Each query, followed by the texts that use its labels.
fn queries() -> Vec<String> {
    let (mut all, text) = (Vec::new(), |value: &Value| {
        value.as_str().unwrap().to_owned()
    });
    let alerts: Value = serde_saphyr::from_str(ALERTS).unwrap();
    for group in alerts["groups"].as_array().unwrap() {
        for rule in group["rules"].as_array().unwrap() {
            assert!(MANUAL.contains(&text(&rule["alert"])), "{rule}");
            assert!(ALERT_TESTS.contains(&text(&rule["alert"])), "{rule}");
            let notes = &rule["annotations"];
            all.push(
                [&rule["expr"], &notes["summary"], &notes["description"]]
                    .map(text)
                    .join(" "),
            );
        }
    }
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    all.push(text(&dashboard["templating"]["list"][1]["query"]));
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            all.push(
                [&target["expr"], &target["legendFormat"]]
                    .map(text)
                    .join(" "),
            );
        }
    }
    all
}

/// The metrics, labels and labels' values in the query that the scrape lacks.
fn unknown_in(query: &str, seen: &Scrape) -> Vec<String> {
    let selector = Regex::new(&format!(r#"{METRIC}(?:\{{((?:"[^"]*"|[^}}"])*)\}})?"#)).unwrap();
    let matcher = Regex::new(r#"(\w+)(?:=~|!=|=)"([^"]*)""#).unwrap();
    let usage = Regex::new(r"\b(?:by|on) \(([^)]*)\)|\{\{ ?(?:\$labels\.)?(\w+)").unwrap();
    let (mut unknown, mut labels) = (Vec::new(), Vec::from(TARGET_LABELS));
    for found in selector.captures_iter(query) {
        let name = &found[1];
        match seen.0.iter().find(|sample| sample.name == name) {
            Some(sample) => labels.extend(sample.labels.keys().map(String::as_str)),
            None => unknown.push(name.to_owned()),
        }
        let matchers = matcher.captures_iter(found.get(2).map_or("", |it| it.as_str()));
        for pair in matchers.filter(|pair| !TARGET_LABELS.contains(&&pair[1])) {
            let lacking = |value: &&str| match &pair[1] {
                // A subscription is reported only with the state that it is in.
                "state" => value.parse::<HealthState>().is_err(),
                label => seen.get(name, &[(label, value)]).is_none(),
            };
            unknown.extend(pair[2].split('|').filter(lacking).map(str::to_owned));
        }
    }
    for found in usage.captures_iter(query) {
        let used = found.get(1).or(found.get(2)).unwrap().as_str().split(", ");
        unknown.extend(
            used.filter(|label| !labels.contains(label))
                .map(str::to_owned),
        );
    }
    unknown
}

#[tokio::test]
async fn every_metric_and_label_that_they_name_exists() {
    let flags = [OFTEN, "--kafka-option=statistics.interval.ms=200"];
    let node = Backend::Kafka.start(&flags).await;
    let orders = node.create(undefined("orders")).await;
    place(&node.subscribe(&["orders"]).await, "BEGIN").await;
    eventually("the lag and a write's round trip", async || {
        orders.publish(numbered(0..1)).await;
        let seen = scrape(&node).await;
        let round_trip = seen.get("rioni_kafka_round_trip_seconds", &[("role", "producer")]);
        let has_asked =
            |role| seen.get("rioni_kafka_requests_total", &[("role", role)]) > Some(0.0);
        round_trip > Some(0.0)
            && ["producer", "query"].into_iter().all(has_asked)
            && seen.get("rioni_subscription_lag_seconds", &[]).is_some()
    })
    .await;
    let seen = scrape(&node).await;

    let wrong = r#"sum by (a) (rioni_refusals_total{cause=~"log|b"} + rioni_c) {{ $labels.d }}"#;
    assert_eq!(unknown_in(wrong, &seen), ["b", "rioni_c", "a", "d"]);
    let queries = queries();
    assert!(queries.len() > 30);
    for query in queries {
        assert_eq!(unknown_in(&query, &seen), [""; 0], "in {query}");
    }

    let family = Regex::new("_(bucket|sum|count)$").unwrap();
    let reported = seen
        .0
        .iter()
        .map(|it| family.replace(&it.name, "").into_owned());
    let metric = Regex::new(METRIC).unwrap();
    let listed = metric.find_iter(MANUAL).map(|it| it.as_str().to_owned());
    assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(reported));
}
