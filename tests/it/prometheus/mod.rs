//! The metrics as Prometheus reads them.

mod lag;
mod scraping;
mod shipped;
mod traffic;

use std::collections::BTreeMap;

use regex::Regex;

use crate::support::*;

const PROMETHEUS: &str = "application/openmetrics-text;version=1.0.0,application/openmetrics-text;version=0.0.1;q=0.75,text/plain;version=0.0.4;q=0.5,*/*;q=0.1";
const OFTEN: &str = "--metrics-lag-interval-ms=50";

type Labels<'a> = [(&'a str, &'a str)];

struct Sample {
    name: String,
    labels: BTreeMap<String, String>,
    value: f64,
}

pub struct Scrape(Vec<Sample>);

pub async fn scrape(api: &Api) -> Scrape {
    let reply = api.get("/metrics").header("accept", PROMETHEUS).await;
    let text = str::from_utf8(&reply.expect(200).body).unwrap();
    let label = Regex::new(r#"(\w+)="((?:[^"\\]|\\.)*)""#).unwrap();
    let sample = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let (name, labels) = series.split_once('{').unwrap_or((series, ""));
        let labels = label.captures_iter(labels);
        Sample {
            name: name.to_owned(),
            labels: BTreeMap::from_iter(labels.map(|it| (it[1].to_owned(), it[2].to_owned()))),
            value: value.parse().unwrap(),
        }
    };
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    Scrape(lines.map(sample).collect())
}

impl Scrape {
    /// The sum of the series that have these labels, if there are any.
    pub fn get(&self, name: &str, labels: &Labels<'_>) -> Option<f64> {
        let fits = |sample: &&Sample| {
            let has = |(key, value): &(&str, &str)| {
                sample.labels.get(*key).is_some_and(|found| found == value)
            };
            sample.name == name && labels.iter().all(has)
        };
        let values = self.0.iter().filter(fits).map(|sample| sample.value);
        values.reduce(|sum, value| sum + value)
    }

    fn mentions(&self, value: &str) -> bool {
        let mut values = self.0.iter().flat_map(|sample| sample.labels.values());
        values.any(|found| found == value)
    }
}

async fn until(api: &Api, name: &str, labels: &Labels<'_>, value: f64) {
    eventually(&format!("{name}{labels:?} to be {value}"), async || {
        scrape(api).await.get(name, labels) == Some(value)
    })
    .await;
}

/// Fixes the subscription's start in the only partition of `orders`, without a stream.
async fn place(subscription: &Subscription, after: &str) {
    subscription.reset(&[position("orders", 0, after)]).await;
}
