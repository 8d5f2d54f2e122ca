//! Each row is stored once, or else set aside as in doubt.

use rdkafka::admin::{AdminOptions, AlterConfig, ResourceSpecifier};

use super::*;
use crate::{
    command_line::run::fixed_address,
    operation::{Protocol, Proxy},
};

on_both_backends!(
    lost_replies_make_no_duplicate,
    a_kill_before_or_after_the_write_makes_no_duplicate,
    kills_and_freezes_at_random_points_lose_and_repeat_nothing,
    an_outage_of_the_bus_is_waited_out,
);

async fn lost_replies_make_no_duplicate(backend: Backend) {
    let (mut shop, node, orders) = start(backend).await;
    // The 403 and the 404 come for a batch that is stored, which therefore keeps its key.
    let faults = [
        Fault::ReplaceReply(502),
        Fault::Answer(403),
        Fault::Answer(404),
        Fault::ReplaceReply(504),
        Fault::Answer(409),
    ];
    let gate = Gate::before(&node, &faults).await;
    shop.insert(0..1500).await;
    let outbox = shop.outbox(&gate.api, &[]);
    shop.until_empty().await;
    assert_stored(&orders, 0..1500).await;
    until_metric(&outbox, "rows_total{outcome=\"published\"}", 1500).await;
}

/// Leaves a batch of the numbers 0 to 9 behind, which the gate holds.
async fn kill_during_a_batch(shop: &mut Shop, node: &Api, fault: Fault, flags: &[&str]) -> Gate {
    let gate = Gate::before(node, &[fault]).await;
    shop.insert(0..10).await;
    let mut outbox = shop.outbox(&gate.api, flags);
    gate.until_holding().await;
    outbox.kill();
    shop.run("UPDATE rioni_outbox_lease SET expires_at = now()")
        .await;
    gate
}

async fn a_kill_before_or_after_the_write_makes_no_duplicate(backend: Backend) {
    for fault in [Fault::HoldRequest, Fault::HoldReply] {
        let (mut shop, node, orders) = start(backend).await;
        let gate = kill_during_a_batch(&mut shop, &node, fault, &[]).await;
        shop.insert(10..20).await;
        let _next = shop.outbox(&node, &[]);
        shop.until_empty().await;
        assert_eq!(gate.open().await, 200);
        assert_stored(&orders, 0..20).await;
    }
}

async fn kills_and_freezes_at_random_points_lose_and_repeat_nothing(backend: Backend) {
    const ROUNDS: i64 = 7;
    const ROWS: i64 = 1500;
    let (mut shop, node, orders) = start(backend).await;
    let mut frozen = Vec::new();
    for round in 0..ROUNDS {
        shop.insert(round * ROWS..(round + 1) * ROWS).await;
        let before = orders.written().await;
        let mut outbox = shop.outbox(&node, &[]);
        eventually("a batch", async || orders.written().await > before).await;
        // The pause chooses the point of the fault.
        tokio::time::sleep(std::time::Duration::from_millis(fastrand::u64(..150))).await;
        if round % 3 == 0 {
            outbox.signal("STOP");
            frozen.push(outbox);
        } else {
            outbox.kill();
        }
        // Harsher than a lease that runs out, since those who wake may think that it still holds.
        shop.run("UPDATE rioni_outbox_lease SET expires_at = now()")
            .await;
    }
    frozen.iter_mut().for_each(|it| it.signal("CONT"));
    shop.until_empty().await;
    assert_stored(&orders, 0..ROUNDS * ROWS).await;
}

async fn an_outage_of_the_bus_is_waited_out(backend: Backend) {
    let (mut shop, mut node, orders) = start(backend).await;
    let outbox = shop.outbox(&fixed_address(&node).await, &[]);
    shop.insert(0..5000).await;
    eventually("the first batch", async || orders.written().await > 0).await;
    node.kill();
    shop.insert(5000..5010).await;
    until_metric(&outbox, "up{service=\"bus\"}", 0).await;
    eventually("the rows to age", async || {
        metric(&outbox, "oldest_waiting_seconds").await > Some(1.0)
    })
    .await;
    node.restart().await;
    shop.until_empty().await;
    assert_stored(&orders, 0..5010).await;
    until_metric(&outbox, "up{service=\"bus\"}", 1).await;
}

#[tokio::test]
async fn an_outage_of_postgres_between_the_write_and_its_record_is_waited_out() {
    let (mut shop, node, orders) = start(Backend::Embedded).await;
    let url = url::Url::parse(&shop.url).unwrap();
    let place = &url[url::Position::BeforeHost..url::Position::AfterPort];
    let proxy = Proxy::start(place.to_owned(), Protocol::Any).await;
    let gate = Gate::before(&node, &[Fault::HoldReply]).await;
    shop.insert(0..10).await;
    let url = shop.url.replace(place, &proxy.address);
    let outbox = Process::spawn(&mut command(&url, &gate.api));
    gate.until_holding().await;
    proxy.set_open(false);
    gate.open().await;
    until_metric(&outbox, "up{service=\"database\"}", 0).await;
    shop.insert(10..20).await;
    proxy.set_open(true);
    shop.until_empty().await;
    assert_stored(&orders, 0..20).await;
    until_metric(&outbox, "up{service=\"database\"}", 1).await;
}

#[tokio::test]
async fn a_batch_that_the_log_fails_is_sent_until_it_is_whole() {
    let (mut shop, node, orders) = start(Backend::Kafka).await;
    let topic = node.storage().topics_of("orders").remove(0);
    let limit_to = async |bytes| {
        let change = AlterConfig::new(ResourceSpecifier::Topic(&topic));
        let (change, admin) = (change.set("max.message.bytes", bytes), kafka_admin());
        (admin.alter_configs([&change], &AdminOptions::new()).await).unwrap();
    };
    let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(20_000));
    limit_to("5000").await;
    eventually("the limit", async || {
        let large = event_in(0, -1).with(json!({"noise": noise}));
        orders.try_publish([large]).await.status == 207
    })
    .await;
    shop.insert(0..10).await;
    let large = json!({"n": 4, "noise": noise});
    shop.run(&format!(
        "UPDATE rioni_outbox SET event = '{large}' WHERE key = 'k4'"
    ))
    .await;
    let outbox = shop.outbox(&node, &[]);
    until_logged(&outbox, "same Idempotency-Key").await;
    limit_to("1000000").await;
    shop.until_empty().await;
    assert_stored(&orders, 0..10).await;
}

#[tokio::test]
async fn rows_that_are_edited_or_deleted_on_their_way_go_as_they_were() {
    let (mut shop, node, orders) = start(Backend::Embedded).await;
    let _gate = kill_during_a_batch(&mut shop, &node, Fault::HoldReply, &[]).await;
    shop.run(
        r#"UPDATE rioni_outbox SET event = '{"n": 99}' WHERE key = 'k4';
           UPDATE rioni_outbox SET set_aside = true WHERE key = 'k5';
           DELETE FROM rioni_outbox WHERE key = 'k6'"#,
    )
    .await;
    let outbox = shop.outbox(&node, &[]);
    until_logged(
        &outbox,
        r#"as they were before","event_type":"orders","rows":3"#,
    )
    .await;
    shop.until_empty().await;
    assert_stored(&orders, 0..10).await;
}

#[tokio::test]
async fn a_batch_older_than_a_key_is_in_doubt_unless_the_bus_knows_it() {
    for (fault, doubted) in [(Fault::HoldRequest, 10), (Fault::HoldReply, 0)] {
        let (mut shop, node, orders) = start(Backend::Embedded).await;
        let _gate = kill_during_a_batch(&mut shop, &node, fault, &[]).await;
        shop.run("UPDATE rioni_outbox_batches SET claimed_at = now() - interval '2 days'")
            .await;
        let outbox = shop.outbox(&node, &[]);
        assert_causes(&shop.causes().await, doubted, "in doubt");
        until_metric(&outbox, "rows_total{outcome=\"in_doubt\"}", doubted as u32).await;
        shop.run(RESEND).await;
        shop.until_empty().await;
        assert_stored(&orders, 0..10).await;
    }
}

#[tokio::test]
async fn a_batch_that_never_left_does_not_grow_old_in_an_outage() {
    let (mut shop, mut node, _orders) = start(Backend::Embedded).await;
    let outbox = shop.outbox(&node, &[]);
    shop.insert(0..1).await;
    shop.until_empty().await;
    node.kill();
    shop.insert(1..10).await;
    until_logged(&outbox, "gives up its lease").await;
    assert_eq!(
        shop.texts("SELECT body FROM rioni_outbox_batches").await,
        [""; 0]
    );
}

#[tokio::test]
async fn a_batch_of_another_caller_is_in_doubt_and_a_renewed_token_is_the_same_caller() {
    let provider = Provider::start().await;
    let flags = provider.flags();
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    let token = |user, life_s| provider.token(json!({"sub": user, "exp": now_s() + life_s}));
    for (fault, next, doubted) in [
        (Fault::HoldReply, "bob", 10),
        (Fault::HoldRequest, "ann", 0),
    ] {
        let (mut shop, node) = tokio::join!(Shop::open(), Backend::Embedded.start(&flags));
        let (first, second) = (token("ann", 1000), token(next, 2000));
        let as_ann = node.with_token(&first);
        let orders = as_ann.create(user_partitioned("orders", PARTITIONS)).await;
        let _gate = kill_during_a_batch(&mut shop, &node, fault, &["--token", &first]).await;
        let _next = shop.outbox(&node, &["--token", &second]);
        assert_causes(&shop.causes().await, doubted, r#"it was sent as "ann""#);
        assert_stored(&orders, 0..10).await;
    }
}

#[tokio::test]
async fn a_410_or_a_refusal_of_a_stored_batch_puts_it_in_doubt() {
    for status in [410, 400, 413] {
        let (mut shop, node, orders) = start(Backend::Embedded).await;
        let gate = Gate::before(&node, &[Fault::ReplaceReply(502), Fault::Answer(status)]).await;
        shop.insert(0..10).await;
        let _outbox = shop.outbox(&gate.api, &[]);
        assert_causes(&shop.causes().await, 10, "in doubt");
        shop.insert(10..20).await;
        shop.until_waiting(0).await;
        assert_stored(&orders, 0..20).await;
    }
}

#[tokio::test]
async fn a_late_request_stores_nothing_once_a_row_has_left_its_batch() {
    let (mut shop, node) = tokio::join!(Shop::open(), Backend::Embedded.start(&[]));
    let lax = user_partitioned("orders", PARTITIONS).with(json!({"compatibility_mode": "none"}));
    let strict = lax.with_schema(json!({"properties": {"n": {"maximum": 8}}}));
    let orders = node.create(strict).await;
    let gate = kill_during_a_batch(&mut shop, &node, Fault::HoldRequest, &[]).await;
    let _next = shop.outbox(&node, &[]);
    assert_causes(&shop.causes().await, 1, "#/n");
    orders.put(&lax).await.expect(200);
    assert_eq!(gate.open().await, 422);
    assert_stored(&orders, 0..9).await;
}

#[tokio::test]
async fn nothing_is_sent_where_keys_are_ignored() {
    let (mut shop, node, orders) = start(Backend::Embedded).await;
    let gate = Gate::before(&node, &[]).await;
    gate.plan().drops_keys = true;
    shop.insert(0..10).await;
    let outbox = shop.outbox(&gate.api, &[]);
    until_logged(&outbox, "ignores the key").await;
    assert_eq!(orders.written().await, 0);
    gate.plan().drops_keys = false;
    shop.until_empty().await;
    assert_stored(&orders, 0..10).await;
}
