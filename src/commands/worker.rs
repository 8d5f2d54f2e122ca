//! `rioni consume` on a queue: it leases events, prints them, and accepts them.

use std::{convert::Infallible, pin::pin};

use rioni_api::{Ack, AckAction, ReceiveRequest};
use rioni_client::{Batch, Lease, SubscriptionClient};
use serde_json::Value;
use tokio::time::{Duration, sleep};

use super::{backlog::Backlog, printer::Printer};

const EVENTS_AT_ONCE: u32 = 100;
/// Short, so that the events of a run which is cut off come back soon. Renewals cover a slow reader.
const LEASE_SECONDS: u32 = 10;
const RENEW_INTERVAL: Duration = Duration::from_secs(3);

pub async fn work_once(
    queue: &SubscriptionClient,
    printer: &mut Printer,
    backlog: &mut Backlog,
) -> anyhow::Result<()> {
    let request = ReceiveRequest {
        max_events: Some(EVENTS_AT_ONCE.min(printer.events_left().unwrap_or(u32::MAX))),
        wait_seconds: Some(20),
        lease_seconds: Some(LEASE_SECONDS),
        event_format: None,
    };
    // Kept open throughout, since a request that is dropped may already have leased events.
    let mut receiving = pin!(queue.receive(request));
    let mut has_caught_up = false;
    let leases = loop {
        if let Some(leases) = printer.wait_for(&mut receiving).await {
            break leases;
        }
        let is_behind = async {
            // The last events of the backlog may have entered the queue just now.
            let is_behind = backlog.remains_in(queue, None).await?;
            Ok(is_behind || !std::mem::replace(&mut has_caught_up, true))
        };
        if !printer.waits_for_backlog(is_behind).await? {
            return Ok(());
        }
    };
    let split = |lease: Lease| {
        let batch = Batch {
            cursor: lease.cursor,
            events: vec![lease.event],
            info: Value::Null,
        };
        (lease.receipt, batch)
    };
    let (receipts, batches): (Vec<_>, Vec<_>) = leases?.into_iter().map(split).unzip();
    if receipts.is_empty() {
        return Ok(());
    }
    *backlog = Backlog::default();
    tokio::select! {
        printed = printer.print(&batches) => printed?,
        never = renew(queue, &receipts) => match never {},
    }
    let accepted = queue.acknowledge(acks(&receipts, AckAction::Accept));
    accepted.await?;
    Ok(())
}

async fn renew(queue: &SubscriptionClient, receipts: &[String]) -> Infallible {
    loop {
        sleep(RENEW_INTERVAL).await;
        // At worst another worker prints the events too.
        let _ = queue.acknowledge(acks(receipts, AckAction::Renew)).await;
    }
}

fn acks(receipts: &[String], action: AckAction) -> Vec<Ack> {
    let ack = |receipt: &String| Ack {
        receipt: receipt.clone(),
        action,
        seconds: Some(LEASE_SECONDS),
        reason: None,
    };
    receipts.iter().map(ack).collect()
}
