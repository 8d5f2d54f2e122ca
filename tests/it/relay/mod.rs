//! `rioni relay`, run as an operator runs it. A file for each topic.

mod buses;
mod framed;
mod lost_ends;
mod many;
mod quic;
mod refusals;
mod replication;
mod resuming;
mod standbys;
mod topics;

use std::ops::Range;

use regex::Regex;

use crate::command_line::run::{Ended, Running, command, file, fixed_address};
use crate::support::*;

const METRICS: &str = "--metrics-listen=127.0.0.1:0";

fn url(api: &Api, name: &str) -> String {
    format!("http://{}/event-types/{name}", api.address())
}

fn words(from: &str, to: &str, flags: &str) -> String {
    let words = format!("relay --from={from} --to={to} {flags}");
    words.trim_end().to_owned()
}

/// Relays until the backlog is empty.
async fn once(from: &str, to: &str, flags: &str) -> Ended {
    // The relay has no use for `RIONI_URL`.
    let words = words(from, to, &format!("--once {flags}"));
    Running::spawn(&mut command(&Api::new(String::new()), &words))
        .end()
        .await
}

/// A relay that goes on until it is dropped.
fn relay(from: &str, to: &str, flags: &str) -> Process {
    let words = words(from, to, flags);
    Process::spawn(rioni().env("NO_PROXY", "127.0.0.1").args(words.split(' ')))
}

/// Of a relay that was started with [`METRICS`]. `series` follows `rioni_relay_`.
async fn until_metric(relay: &Process, series: &str, holds: impl Fn(f64) -> bool) {
    let announcement = Regex::new("http://([0-9.:]+)/metrics").unwrap();
    let prefix = format!("rioni_relay_{series} ");
    eventually(&format!("the right value of {series}"), async || {
        let log = relay.stderr();
        let Some(found) = announcement.captures(&log) else {
            return false;
        };
        let reply = Api::new(found[1].to_owned()).get("/metrics").await;
        let text = str::from_utf8(&reply.expect(200).body).unwrap();
        let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
        value.is_some_and(|value| holds(value.parse().unwrap()))
    })
    .await;
}

async fn until_outcome(relay: &Process, outcome: &str, count: u32) {
    let series = format!("events_total{{outcome=\"{outcome}\"}}");
    until_metric(relay, &series, |found| found == f64::from(count)).await;
}

async fn two_nodes() -> (Node, Node) {
    tokio::join!(Backend::Embedded.start(&[]), Backend::Embedded.start(&[]))
}

/// Numbered events that take turns at the partitions.
fn spread(numbers: Range<i64>, partitions: i64) -> Vec<Value> {
    numbers
        .map(|n| event_in((n % partitions) as u32, n))
        .collect()
}

async fn until_written(copy: &EventType, count: i64) {
    eventually(&format!("{count} records to be copied"), async || {
        copy.get("").await.status == 200 && copy.written().await >= count
    })
    .await;
}

/// Waits for the same bytes in the same partitions and order.
async fn until_equal(original: &EventType, copy: &EventType) {
    let all = original.read_all().await.into_iter();
    let expected = Vec::from_iter(all.map(|found| (found.partition, found.text)));
    until_written(copy, expected.len() as i64).await;
    let partitions = 0..copy.bounds().await.len() as u32;
    let cursors = Value::from_iter(partitions.map(|partition| cursor(partition, "BEGIN")));
    let mut found = Vec::new();
    eventually("every event to be copied", async || {
        // By time, since on Kafka a partition ends in a transaction's marker.
        let stream = copy.try_stream_from(&cursors, "stream_timeout=1&batch_flush_timeout=1");
        found.clear();
        for Batch {
            partition, texts, ..
        } in stream.stream().await.rest().await
        {
            found.extend(texts.into_iter().map(|text| (partition, text)));
        }
        expected.iter().all(|event| found.contains(event))
    })
    .await;
    found.sort_by_key(|(partition, _)| *partition);
    assert_eq!(found, expected);
}

/// The subscription that holds the position of the node's only relay.
async fn position_at(source: &Api) -> Subscription {
    let mut id = Value::Null;
    eventually("the relay's subscription", async || {
        let found = source
            .get("/subscriptions?owning_application=rioni-relay")
            .await;
        id = found.ok()["items"][0]["id"].clone();
        id.is_string()
    })
    .await;
    source.subscription(id.as_str().unwrap())
}
