//! What a row becomes.

use super::*;

const TRACEPARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

#[tokio::test]
async fn an_event_keeps_its_bytes_and_gets_the_metadata_that_it_lacks() {
    const MEMBERS: &str = r#""z":18446744073709551615,"a":1.10,"e":1E2,"s":"it's \\ \u0000 é $$""#;
    let (mut shop, node) = tokio::join!(Shop::open(), Backend::Embedded.start(&[]));
    let plain = node.create(undefined("plain")).await;
    let orders = node.create(business("orders")).await;
    let own = event(json!({}));
    let eids = shop.texts(&format!(
        "INSERT INTO rioni_outbox (event_type, event, created_at, traceparent, tracestate)
         SELECT name, event::json, '2024-01-02 03:04:05.678Z', '{TRACEPARENT}', 'a=b'
         FROM (VALUES ('plain', $e${{{MEMBERS}}}$e$), ('orders', $e${{{MEMBERS}}}$e$), ('orders', '{own}')) v (name, event)
         RETURNING eid::text"
    )).await;
    let _outbox = shop.outbox(&node, &[]);
    shop.until_empty().await;
    assert_eq!(plain.read_all().await[0].text, format!("{{{MEMBERS}}}"));
    let found = orders.read_all().await;
    assert!(found[0].text.ends_with(&format!("}},{MEMBERS}}}")));
    let (filled, kept) = (&found[0].event["metadata"], &found[1].event["metadata"]);
    assert_eq!(filled["eid"], eids[1]);
    assert_eq!(filled["occurred_at"], "2024-01-02T03:04:05.678Z");
    assert_eq!(
        filled["span_ctx"],
        json!({"traceparent": TRACEPARENT, "tracestate": "a=b"})
    );
    assert_eq!(kept["eid"], own["metadata"]["eid"]);
    assert_eq!(kept["occurred_at"], OCCURRED_AT);
}

/// The blocks of SQL in the manual.
fn examples() -> Vec<&'static str> {
    let blocks = include_str!("../../../docs/outbox.md")
        .split("```sql\n")
        .skip(1);
    blocks.map(|it| it.split_once("```").unwrap().0).collect()
}

#[tokio::test]
async fn the_manuals_trigger_makes_data_changes_and_tombstones_in_order() {
    let (mut shop, node) = tokio::join!(Shop::open(), Backend::Embedded.start(&[]));
    let compact = json!({"cleanup_policy": "compact"});
    let customers = node.create(data("customer").with(compact)).await;
    let trigger = examples().into_iter().find(|it| it.contains("TRIGGER"));
    shop.run("CREATE TABLE customers (id int, name text)").await;
    shop.run(trigger.unwrap()).await;
    shop.run(
        "INSERT INTO customers VALUES (1, 'Ann'); UPDATE customers SET name = 'Anna';
         DELETE FROM customers; INSERT INTO customers VALUES (2, 'Bob'); UPDATE customers SET id = 3",
    )
    .await;
    let _outbox = shop.outbox(&node, &[]);
    shop.until_empty().await;
    let told = |it: Delivered| {
        assert_eq!(it.event["data_type"], "customer");
        let key = &it.event["metadata"]["partition_compaction_key"];
        json!([it.offset, key, it.event["data_op"], it.event["data"]])
    };
    // The tombstones have the offsets 2 and 4.
    assert_eq!(
        Value::from_iter(customers.read_all().await.into_iter().map(told)),
        json!([
            [0, "1", "C", {"id": 1, "name": "Ann"}],
            [1, "1", "U", {"id": 1, "name": "Anna"}],
            [3, "2", "C", {"id": 2, "name": "Bob"}],
            [5, "3", "U", {"id": 3, "name": "Bob"}],
        ])
    );
}

#[tokio::test]
async fn large_rows_go_a_few_at_a_time() {
    let (mut shop, node) = tokio::join!(Shop::open(), Backend::Embedded.start(&[]));
    let orders = node.create(undefined("orders")).await;
    let gate = Gate::before(&node, &[Fault::HoldReply]).await;
    shop.run(
        "INSERT INTO rioni_outbox (event_type, event)
         SELECT 'orders', json_build_object('n', n, 'a', repeat('x', 300000)) FROM generate_series(0, 9) n",
    )
    .await;
    let _outbox = shop.outbox(&gate.api, &[]);
    gate.until_holding().await;
    assert_eq!(orders.written().await, 4);
    gate.open().await;
    shop.until_empty().await;
    assert_eq!(orders.read_numbers().await, Vec::from_iter(0..10));
}
