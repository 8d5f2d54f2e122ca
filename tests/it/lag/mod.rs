//! `rioni lag`, on pipelines whose delays, losses and duplicates are planted.

mod ends;
mod live;
mod plan;
mod ranges;
mod refusals;

use crate::support::*;

/// The words are split at white space.
fn start(words: &str) -> Process {
    let mut command = rioni();
    command.arg("lag").args(words.split_whitespace());
    Process::spawn(command.env("NO_PROXY", "127.0.0.1"))
}

/// Expects it to end by itself, with this code.
async fn run(words: &str, code: i32) -> Process {
    let mut lag = start(words);
    let status = lag.exit_status().await;
    assert_eq!(status.code(), Some(code), "{words}: {}", lag.stderr());
    lag
}

/// The whole lines of that type which have been printed.
fn printed(lag: &Process, kind: &str) -> Vec<Value> {
    let text = lag.stdout();
    let lines = text.split_inclusive('\n').filter(|it| it.ends_with('\n'));
    let objects = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    objects.filter(|object| object["type"] == kind).collect()
}

fn sum(windows: &[Value], member: &str) -> u64 {
    windows.iter().map(|it| it[member].as_u64().unwrap()).sum()
}

fn url(node: &Api, name: &str) -> String {
    format!("http://{}/event-types/{name}", node.address())
}

fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

fn rfc_3339(millis: i64) -> String {
    let time = chrono::DateTime::from_timestamp_millis(millis).unwrap();
    time.to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}
