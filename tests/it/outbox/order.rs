//! Order for a key, and transactions that take their time.

use super::*;

#[tokio::test]
async fn an_open_transaction_holds_nobody_up_and_its_rows_follow_when_it_commits() {
    let (mut shop, node, orders) = start(Backend::Embedded).await;
    let _outbox = shop.outbox(&node, &[]);
    let (mut late, mut undone) = (shop.another_link().await, shop.another_link().await);
    run_on(&mut late, &format!("BEGIN; {}", insertion("orders", 0..1))).await;
    run_on(
        &mut undone,
        &format!("BEGIN; {}", insertion("orders", 1..2)),
    )
    .await;
    // More than the outbox lists at a time.
    shop.insert(2..21_000).await;
    shop.until_empty().await;
    assert_eq!(orders.written().await, 20_998);
    run_on(&mut undone, "ROLLBACK").await;
    run_on(&mut late, "COMMIT").await;
    shop.until_empty().await;
    let mut all = Vec::from_iter(stored(&orders).await.into_values().flatten());
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter((0..21_000).filter(|n| *n != 1)));
}

#[tokio::test]
async fn transactions_that_lock_one_row_are_published_in_the_order_of_their_commits() {
    let (mut shop, node, orders) = start(Backend::Embedded).await;
    shop.run(&format!(
        "CREATE TABLE accounts AS SELECT id, id - {KEYS} AS n FROM generate_series(0, 1) id"
    ))
    .await;
    let _outbox = shop.outbox(&node, &["--poll-interval=1ms"]);
    let writer = async |account: i64| {
        let mut link = shop.another_link().await;
        let change = format!(
            "WITH changed AS (UPDATE accounts SET n = n + {KEYS} WHERE id = {account} RETURNING *)
             INSERT INTO rioni_outbox (event_type, key, event) SELECT 'orders', 'k' || id, to_json(changed) FROM changed;
             SELECT pg_sleep(random() / 200)"
        );
        for _ in 0..100 {
            run_on(&mut link, &change).await;
        }
    };
    tokio::join!(writer(0), writer(0), writer(1), writer(1));
    shop.until_empty().await;
    let all = Vec::from_iter(stored(&orders).await.into_values().flatten());
    for account in 0..2 {
        let own = Vec::from_iter(all.iter().copied().filter(|n| n % KEYS == account));
        assert_eq!(own, Vec::from_iter((0..200).map(|n| n * KEYS + account)));
    }
}

#[tokio::test]
async fn a_row_that_someone_has_locked_holds_up_only_its_event_type() {
    let (mut shop, node, orders) = start(Backend::Embedded).await;
    let other = node.create(undefined("other")).await;
    shop.insert(0..10).await;
    let mut locker = shop.another_link().await;
    run_on(&mut locker, "BEGIN; SELECT FROM rioni_outbox FOR UPDATE").await;
    let outbox = shop.outbox(&node, &[]);
    until_logged(&outbox, "lock timeout").await;
    shop.run(&insertion("other", 0..3)).await;
    shop.until_waiting(10).await;
    assert_eq!(other.read_numbers().await, [0, 1, 2]);
    run_on(&mut locker, "COMMIT").await;
    shop.until_empty().await;
    assert_stored(&orders, 0..10).await;
}

#[tokio::test]
async fn rows_with_a_key_wait_while_their_type_partitions_at_random() {
    let (mut shop, node) = tokio::join!(Shop::open(), Backend::Embedded.start(&[]));
    let random = business("orders").with(json!({"partition_count": PARTITIONS}));
    let orders = node.create(random.clone()).await;
    let outbox = shop.outbox(&node, &[]);
    shop.run(r#"INSERT INTO rioni_outbox (event_type, event) VALUES ('orders', '{"n": 0}')"#)
        .await;
    shop.until_empty().await;
    shop.insert(1..7).await;
    until_logged(&outbox, "would scatter").await;
    assert_eq!(orders.written().await, 1);
    let mended = random.with(json!({"partition_strategy": "user_defined"}));
    orders.put(&mended).await.expect(200);
    shop.until_empty().await;
    assert_stored(&orders, 0..7).await;
}

#[tokio::test]
async fn a_hash_of_something_else_than_the_key_is_told_of() {
    let (mut shop, node) = tokio::join!(Shop::open(), Backend::Embedded.start(&[]));
    let schema = json!({"properties": {"key": {"type": "string"}}, "required": ["key"]});
    node.create(hashed("orders", 4).with_schema(schema)).await;
    let outbox = shop.outbox(&node, &[]);
    let insert = |field| {
        format!(
            r#"INSERT INTO rioni_outbox (event_type, key, event) VALUES ('orders', 'order-1', '{{"key": "{field}"}}');"#
        )
    };
    shop.run(&(insert("1") + &insert("1"))).await;
    shop.until_empty().await;
    assert_eq!(metric(&outbox, "scattered_rows_total").await, Some(0.0));
    shop.run(&insert("2")).await;
    until_metric(&outbox, "scattered_rows_total", 1).await;
    until_logged(&outbox, "out of order").await;
}
