//! Several outboxes on one table, and how one stops.

use std::time::{Duration, Instant};

use super::*;

on_both_backends!(a_standby_takes_over_from_a_frozen_outbox_which_then_does_no_harm);

async fn a_standby_takes_over_from_a_frozen_outbox_which_then_does_no_harm(backend: Backend) {
    let (mut shop, node, orders) = start(backend).await;
    let gate = Gate::before(&node, &[Fault::HoldRequest]).await;
    let mut pooled =
        url::Url::parse(&required_variable("RIONI_TEST_TRANSACTION_POOLER_URL")).unwrap();
    pooled.set_path(url::Url::parse(&shop.url).unwrap().path());
    let launch = || Process::spawn(&mut command(pooled.as_str(), &gate.api));
    let mut first = launch();
    until_metric(&first, "active", 1).await;
    let mut second = launch();
    until_logged(&second, "is a standby").await;
    assert_eq!(metric(&second, "active").await, Some(0.0));

    shop.insert(0..2500).await;
    gate.until_holding().await;
    first.signal("STOP");
    let frozen_at = Instant::now();
    until_metric(&second, "active", 1).await;
    assert!(frozen_at.elapsed() < Duration::from_secs(15));
    shop.until_empty().await;
    gate.open().await;
    first.signal("CONT");
    until_logged(&first, "is a standby").await;
    assert_eq!(metric(&first, "active").await, Some(0.0));

    second.kill();
    shop.insert(2500..2600).await;
    shop.until_empty().await;
    assert_stored(&orders, 0..2600).await;
}

#[tokio::test]
async fn an_outbox_whose_term_has_ended_changes_nothing() {
    let (mut shop, node, _orders) = start(Backend::Embedded).await;
    let gate = Gate::before(&node, &[Fault::HoldReply]).await;
    shop.insert(0..10).await;
    let outbox = shop.outbox(&gate.api, &[]);
    gate.until_holding().await;
    shop.run("UPDATE rioni_outbox_lease SET holder = gen_random_uuid(), term = gen_random_uuid(), expires_at = 'infinity'").await;
    gate.open().await;
    until_logged(&outbox, "has lost its lease").await;
    assert_eq!(shop.texts("SELECT key FROM rioni_outbox").await.len(), 10);
}

#[tokio::test]
async fn an_outbox_that_is_cut_off_from_the_bus_makes_way() {
    let (mut shop, node, orders) = start(Backend::Embedded).await;
    let gate = Gate::before(&node, &[]).await;
    let first = shop.outbox(&gate.api, &[]);
    until_metric(&first, "active", 1).await;
    let second = shop.outbox(&node, &["--caller=other"]);
    until_logged(&second, "has other credentials").await;
    gate.plan().closed_with = Some(502);
    until_metric(&second, "active", 1).await;
    shop.insert(0..10).await;
    shop.until_empty().await;
    assert_stored(&orders, 0..10).await;
}

#[tokio::test]
async fn sigterm_finishes_the_batch_and_frees_the_lease() {
    let (mut shop, node, orders) = start(Backend::Embedded).await;
    let gate = Gate::before(&node, &[Fault::HoldReply]).await;
    shop.insert(0..10).await;
    let mut outbox = shop.outbox(&gate.api, &[]);
    gate.until_holding().await;
    outbox.signal("TERM");
    until_logged(&outbox, "stopping").await;
    gate.open().await;
    assert!(outbox.exit_status().await.success());
    let left = "SELECT key FROM rioni_outbox UNION ALL SELECT caller FROM rioni_outbox_lease";
    assert_eq!(shop.texts(left).await, [""; 0]);
    assert_stored(&orders, 0..10).await;
}

#[tokio::test]
async fn sigterm_does_not_wait_for_a_bus_that_hangs() {
    let (mut shop, node, _orders) = start(Backend::Embedded).await;
    let gate = Gate::before(&node, &[Fault::HoldRequest]).await;
    shop.insert(0..10).await;
    let mut outbox = shop.outbox(&gate.api, &[]);
    gate.until_holding().await;
    outbox.signal("TERM");
    assert!(outbox.exit_status().await.success());
    let left = "SELECT event_type FROM rioni_outbox_batches UNION ALL SELECT caller FROM rioni_outbox_lease";
    assert_eq!(shop.texts(left).await, ["orders"]);
}
