//! `rioni consume` on a queue: it leases events, prints them, and accepts them.

use std::{convert::Infallible, pin::pin};

use reqwest::{Method, RequestBuilder};
use rioni_client::{Batch, Client};
use rioni_terminal::subscribing::ROOT;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::time::{Duration, sleep};

use super::{backlog::Backlog, printer::Printer};

const EVENTS_AT_ONCE: u32 = 100;
/// Short, so that the events of a run which is cut off come back soon. Renewals cover a slow reader.
const LEASE_SECONDS: u32 = 10;
const RENEW_INTERVAL: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
struct Leases {
    items: Vec<Lease>,
}

#[derive(Deserialize)]
struct Lease {
    receipt: String,
    cursor: Value,
    event: Box<RawValue>,
}

pub async fn work_once(
    client: &Client,
    id: &str,
    printer: &mut Printer,
    backlog: &mut Backlog,
) -> anyhow::Result<()> {
    let post = |route| client.request(Method::POST, &[ROOT, id, route]);
    let most = printer
        .events_left()
        .unwrap_or(u32::MAX)
        .min(EVENTS_AT_ONCE);
    let request = post("receive")
        .json(&json!({"max_events": most, "wait_seconds": 20, "lease_seconds": LEASE_SECONDS}));
    // Kept open throughout, since a request that is dropped may already have leased events.
    let mut receiving = pin!(client.parse::<Leases>(request));
    let mut has_caught_up = false;
    let leases = loop {
        if let Some(leases) = printer.wait_for(&mut receiving).await {
            break leases;
        }
        let is_behind = async {
            // The last events of the backlog may have entered the queue just now.
            let is_behind = backlog.remains_in(client, id, None).await?;
            Ok(is_behind || !std::mem::replace(&mut has_caught_up, true))
        };
        if !printer.waits_for_backlog(is_behind).await? {
            return Ok(());
        }
    };
    let split = |Lease {
                     receipt,
                     cursor,
                     event,
                 }| {
        (
            receipt,
            Batch {
                cursor,
                events: vec![event],
                info: Value::Null,
            },
        )
    };
    let (receipts, batches): (Vec<_>, Vec<_>) = leases?.items.into_iter().map(split).unzip();
    if receipts.is_empty() {
        return Ok(());
    }
    *backlog = Backlog::default();
    let acks = |action: &str| {
        let items = receipts
            .iter()
            .map(|receipt| json!({"receipt": receipt, "action": action, "seconds": LEASE_SECONDS}));
        post("acks").json(&json!({"items": Value::from_iter(items)}))
    };
    tokio::select! {
        printed = printer.print(&batches) => printed?,
        never = renew(client, || acks("renew")) => match never {},
    }
    Ok(client.call(acks("accept")).await.map(drop)?)
}

async fn renew(client: &Client, request: impl Fn() -> RequestBuilder) -> Infallible {
    loop {
        sleep(RENEW_INTERVAL).await;
        // At worst another worker prints the events too.
        let _ = client.call(request()).await;
    }
}
