//! `rioni apply` and `rioni export`.

use super::*;

const ORDERS: &str = "\
name: orders
owning_application: shop
category: business
compatibility_mode: backward
partition_count: 2
schema: {file: schemas/order.yaml}
---
owning_application: billing
event_types: [orders]
filter: event.total > 1
delivery: {mode: queue}
";
const ORDER: &str = "properties: {total: {type: number, maximum: 5}}";

async fn apply(node: &Api, files: &[(&str, &str)], flags: &str) -> Ended {
    let (_folder, path) = folder(files);
    run(node, format!("apply {path} {flags}").trim_end()).await
}

#[tokio::test]
async fn the_bus_follows_its_files() {
    let node = Backend::Embedded.start(&[]).await;
    node.create(undefined("other")).await;
    let first = [("orders.yaml", ORDERS), ("schemas/order.yaml", ORDER)];
    let tried = apply(&node, &first, "--dry-run").await;
    assert_eq!(
        tried.ok(),
        "Would create event type orders\nWould create subscription billing/default of orders\n"
    );
    node.get("/event-types/orders").await.problem(404);
    apply(&node, &first, "").await.ok();
    let created = node.event_type("orders").definition().await;
    assert!(
        apply(&node, &first, "")
            .await
            .ok()
            .starts_with("Nothing to change")
    );
    assert_eq!(node.event_type("orders").definition().await, created);

    let changed = ORDERS
        .replace("count: 2", "count: 3")
        .replace("backward", "none")
        .replace("filter: event.total > 1\n", "");
    let wider = ORDER.replace('5', "9");
    let second = [
        ("orders.yaml", changed.as_str()),
        ("schemas/order.yaml", &wider),
    ];
    let tried = apply(&node, &second, "--dry-run").await;
    for line in [
        "~ partition_count: 2 -> 3",
        "total.maximum: 5 -> 9",
        "- compatibility_rule: \"backward\"",
        "- filter",
    ] {
        assert!(tried.ok().contains(line), "{line}: {}", tried.ok());
    }
    assert_eq!(node.event_type("orders").definition().await, created);
    apply(&node, &second, "").await.ok();
    assert!(
        apply(&node, &second, "")
            .await
            .ok()
            .starts_with("Nothing to change")
    );
    assert_eq!(node.event_type("orders").bounds().await.len(), 3);
    node.get("/event-types/other").await.ok();
}

#[tokio::test]
async fn a_mistake_in_one_file_changes_nothing() {
    let node = Backend::Embedded.start(&[]).await;
    for (text, cause) in [
        (
            "owning_application: a\nevent_types: [missing]",
            "missing does not exist",
        ),
        (
            "owning_application: a\nevent_types: [orders]\nfilter: 'a b'",
            "filter",
        ),
        (
            "name: b\nowning_application: a\ncategory: data\nschema: {type: json_schema, schema: {type: text}}",
            "#/type",
        ),
        ("nmae: b", "no event type"),
        ("owning_application: a\nevent_type: orders", "no event type"),
        (
            "owning_application: a\nevent_types: [orders]\nfliter: 'true'",
            "\"filter\"",
        ),
        (
            "name: b\nowning_application: a\ncategory: data\ncompatability_mode: none\nschema: {file: schemas/order.yaml}",
            "compatibility_mode",
        ),
        (ORDERS, "defined twice"),
    ] {
        let files = [
            ("orders.yaml", ORDERS),
            ("schemas/order.yaml", ORDER),
            ("z.yaml", text),
        ];
        apply(&node, &files, "").await.failed(3, &["z.yaml", cause]);
        node.get("/event-types/orders").await.problem(404);
    }
}

#[tokio::test]
async fn an_export_changes_nothing_here_and_makes_the_same_elsewhere() {
    let node = Backend::Embedded.start(&[]).await;
    apply(
        &node,
        &[("orders.yaml", ORDERS), ("schemas/order.yaml", ORDER)],
        "",
    )
    .await
    .ok();
    node.create(crate::avro::in_avro(compacted("Stock"))).await;
    let as_nakadi =
        json_schema(&json!({"properties": {"a": {"const": 1}}})).with(json!({"draft": "nakadi"}));
    node.create(hashed("stock", 2).with(json!({"schema": as_nakadi, "labels": {"a": "b"}})))
        .await;
    node.subscribe(&["Stock", "stock"]).await;
    let (_folder, path) = folder(&[]);
    run(&node, &format!("export {path}")).await.ok();
    assert!(
        run(&node, &format!("apply {path}"))
            .await
            .ok()
            .starts_with("Nothing to change")
    );

    let other = Backend::Embedded.start(&[]).await;
    let applied = run(&other, &format!("apply {path} --json")).await.json();
    assert_eq!(
        column(&applied, "action"),
        json!(["create", "create", "create", "create", "create"])
    );
    for name in ["orders", "Stock", "stock"] {
        let settings = async |on: &Api| {
            let read = on.event_type(name).definition().await;
            let draft = read["schema"]["draft"].clone();
            (
                read.without("created_at")
                    .without("updated_at")
                    .without("schema"),
                draft,
            )
        };
        assert_eq!(settings(&other).await, settings(&node).await);
    }
}
