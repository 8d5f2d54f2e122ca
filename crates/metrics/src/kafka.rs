//! librdkafka's statistics, summed over the process's clients of each cluster and role.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;
use serde::Deserialize;

use super::{Labels, Sheet};

/// The bootstrap servers and the role.
type GroupKey = (String, &'static str);

static GROUPS: Mutex<BTreeMap<GroupKey, ClientGroup>> = Mutex::new(BTreeMap::new());
static NEXT_CLIENT: AtomicU64 = AtomicU64::new(0);

/// Names and help, in the order of [`Broker::counts`].
const COUNTERS: [(&str, &str); 4] = [
    ("rioni_kafka_requests_total", "Requests sent to a broker"),
    ("rioni_kafka_retries_total", "Requests sent again"),
    ("rioni_kafka_timeouts_total", "Requests that timed out"),
    ("rioni_kafka_errors_total", "Failures to send or receive"),
];

#[derive(Default)]
struct ClientGroup {
    latest: BTreeMap<u64, Statistics>,
    /// By broker. They outlive a client that is replaced, since a counter must not fall.
    totals: BTreeMap<String, [u64; COUNTERS.len()]>,
}

/// The part about topics grows with their number, and is skipped without being built.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Statistics {
    msg_cnt: u64,
    msg_size: u64,
    brokers: BTreeMap<String, Broker>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Broker {
    nodeid: i32,
    nodename: String,
    state: String,
    outbuf_cnt: i64,
    waitresp_cnt: i64,
    tx: u64,
    txretries: u64,
    req_timeouts: u64,
    txerrs: u64,
    rxerrs: u64,
    rtt: Percentiles,
}

/// In microseconds, since the report before.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Percentiles {
    p99: i64,
}

impl Broker {
    fn counts(&self) -> [u64; COUNTERS.len()] {
        let errors = self.txerrs + self.rxerrs;
        [self.tx, self.txretries, self.req_timeouts, errors]
    }
}

impl ClientGroup {
    fn take(&mut self, client: u64, mut new: Statistics) {
        // The others stand for bootstrap addresses and coordinators.
        (new.brokers).retain(|_, broker| broker.nodeid >= 0 && !broker.nodename.is_empty());
        let old = self.latest.remove(&client).unwrap_or_default();
        for (name, broker) in &new.brokers {
            let before = old.brokers.get(name).map(Broker::counts);
            let steps = broker.counts().into_iter().zip(before.unwrap_or_default());
            let totals = self.totals.entry(broker.nodename.clone()).or_default();
            for (total, (now, before)) in totals.iter_mut().zip(steps) {
                // A broker that was forgotten and found again counts from zero.
                *total += now.checked_sub(before).unwrap_or(now);
            }
        }
        self.latest.insert(client, new);
    }

    fn views_of(&self, address: &str) -> Vec<&Broker> {
        let all = self.latest.values().flat_map(|one| one.brokers.values());
        all.filter(|broker| broker.nodename == address).collect()
    }
}

/// One client's place in the statistics. A group's series go with its last client.
pub struct Reporter {
    group: GroupKey,
    client: u64,
}

impl Reporter {
    pub fn new(cluster: &str, role: &'static str) -> Self {
        Self {
            group: (cluster.to_owned(), role),
            client: NEXT_CLIENT.fetch_add(1, Ordering::Relaxed),
        }
    }

    pub fn take(&self, json: &[u8]) {
        match serde_json::from_slice(json) {
            Ok(statistics) => {
                let mut groups = GROUPS.lock();
                let group = groups.entry(self.group.clone()).or_default();
                group.take(self.client, statistics);
            }
            Err(error) => tracing::debug!(%error, "cannot read librdkafka's statistics"),
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        let mut groups = GROUPS.lock();
        if let Some(group) = groups.get_mut(&self.group) {
            group.latest.remove(&self.client);
            if group.latest.is_empty() {
                groups.remove(&self.group);
            }
        }
    }
}

pub fn report(sheet: &mut Sheet) {
    let groups = GROUPS.lock();
    let (mut records, mut bytes) = (Vec::new(), Vec::new());
    let (mut round_trips, mut pending, mut connections) = (Vec::new(), Vec::new(), Vec::new());
    let mut counters: [Vec<(Labels, f64)>; COUNTERS.len()] = Default::default();
    for ((cluster, role), group) in &*groups {
        let labels = vec![("cluster", cluster.clone()), ("role", (*role).to_owned())];
        if *role == "producer" {
            let sum = |of: fn(&Statistics) -> u64| group.latest.values().map(of).sum::<u64>();
            records.push((labels.clone(), sum(|one| one.msg_cnt) as f64));
            bytes.push((labels.clone(), sum(|one| one.msg_size) as f64));
        }
        for (address, totals) in &group.totals {
            let mut labels = labels.clone();
            labels.push(("broker", address.clone()));
            let views = group.views_of(address);
            let slowest = views.iter().map(|view| view.rtt.p99).max().unwrap_or(0);
            round_trips.push((labels.clone(), slowest as f64 / 1e6));
            let waiting = views.iter().map(|view| view.outbuf_cnt + view.waitresp_cnt);
            pending.push((labels.clone(), waiting.sum::<i64>() as f64));
            let up = views.iter().filter(|view| view.state == "UP").count();
            connections.push((labels.clone(), up as f64));
            for (rows, total) in counters.iter_mut().zip(totals) {
                rows.push((labels.clone(), *total as f64));
            }
        }
    }
    for (name, help, rows) in [
        ("queued_records", "Records not yet acknowledged", records),
        ("queued_bytes", "Bytes not yet acknowledged", bytes),
        (
            "round_trip_seconds",
            "The slowest client's p99",
            round_trips,
        ),
        ("pending_requests", "Requests unsent or unanswered", pending),
        ("connections", "Clients connected to a broker", connections),
    ] {
        sheet.gauges(&format!("rioni_kafka_{name}"), help, rows);
    }
    for ((name, help), rows) in COUNTERS.into_iter().zip(counters) {
        sheet.counters(name, help, rows);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn retries_add_up_over_clients_and_never_fall() {
        let mut group = ClientGroup::default();
        for (client, retries, total) in [(0, 3, 3), (0, 5, 5), (1, 4, 9), (0, 5, 9), (0, 1, 10)] {
            let statistics = json!({"topics": {"orders": {}}, "brokers": {
                "a:9092/1": {"nodeid": 1, "nodename": "a:9092", "txretries": retries},
                "a:9092/bootstrap": {"nodeid": -1, "nodename": "a:9092", "txretries": 100},
            }});
            group.take(client, serde_json::from_value(statistics).unwrap());
            assert_eq!(group.totals["a:9092"], [0, total, 0, 0]);
        }
    }
}
