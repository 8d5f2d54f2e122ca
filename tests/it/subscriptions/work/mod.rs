//! What real jobs need of a queue or a webhook: order, delays, and safety without a copy.

mod copies;
mod later;
mod order;
mod upgrade;

use super::*;

fn accept() -> Value {
    json!({"action": "accept"})
}

fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

fn time(millis: i64) -> String {
    chrono::DateTime::from_timestamp_millis(millis)
        .unwrap()
        .to_rfc3339()
}

/// Receives and accepts so many events, and returns their numbers.
async fn work_off(jobs: &Subscription, count: usize) -> Vec<i64> {
    let mut numbers = Vec::new();
    within_deadline("the queue to drain", async {
        while numbers.len() < count {
            let leases = jobs.receive((count - numbers.len()).min(1000), 5).await;
            jobs.ack(&leases, accept()).await;
            numbers.extend(leased_numbers(&leases));
        }
    })
    .await;
    numbers
}
