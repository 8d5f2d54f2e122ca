//! `rioni event-type`.

use super::*;

const YAML: &str = "\
name: orders
owning_application: shop
category: business
schema:
  type: json_schema
  schema:
    properties:
      country: {enum: [NO, SE]}
";

#[tokio::test]
async fn flags_take_an_event_type_through_its_life() {
    let node = Backend::Embedded.start(&[]).await;
    let (_schema, schema) = file("properties: {id: {type: string}}\nrequired: [id]");
    let flags = "--category business --partitions 2 --partition-key id --retention 3d";
    let created = run(
        &node,
        &format!("event-type create orders {flags} --schema {schema}"),
    )
    .await;
    assert_eq!(
        created.ok(),
        "Created orders (schema: 1.0.0, partitions: 2)\n"
    );
    let orders = node.event_type("orders");
    let stored = orders.definition().await;
    assert_eq!(stored["partition_key_fields"], json!(["id"]));
    assert_eq!(
        run(&node, "event-type get orders --json").await.json(),
        stored
    );
    let shown = run(&node, "event-type get orders").await.rows();
    for row in ["partition strategy hash", "retention 3d", "\"required\": ["] {
        assert!(shown.iter().any(|shown| shown == row), "{row}: {shown:?}");
    }

    let tried = run(&node, "event-type update orders --owner till --dry-run").await;
    assert_eq!(
        tried.ok(),
        "Would update orders (schema: 1.0.0, partitions: 2)\n"
    );
    assert_eq!(orders.definition().await, stored);
    let updated = run(&node, "event-type update orders --owner till --json").await;
    assert_eq!(
        updated.json().without("updated_at"),
        stored
            .with(json!({"owning_application": "till"}))
            .without("updated_at")
    );

    let resized = run(&node, "event-type update orders --partitions 3").await;
    resized.failed(2, &["event-type repartition"]);
    run(&node, "event-type repartition orders 3").await.ok();
    assert_eq!(
        run(&node, "event-type list --owner till").await.rows(),
        [
            "NAME OWNER CATEGORY PARTITIONS SCHEMA RETENTION",
            "orders till business 3 1.0.0 3d"
        ]
    );
    let listed = run(&node, "event-type list --owner till --json")
        .await
        .json();
    assert_eq!(column(&listed, "name"), json!(["orders"]));
    assert_eq!(
        run(&node, "event-type delete orders").await.ok(),
        "Deleted orders\n"
    );
    orders.get("").await.expect(404);
}

#[tokio::test]
async fn a_definition_is_read_from_json_or_yaml_however_it_was_saved() {
    let node = Backend::Embedded.start(&[]).await;
    let schema = json!({"properties": {"country": {"enum": ["NO", "SE"]}}});
    let windows = format!("\u{feff}{}", YAML.replace('\n', "\r\n"));
    for content in [
        YAML.into(),
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("{:#}", business("orders").with_schema(schema.clone())).into_bytes(),
    ] {
        let (_file, path) = file(content);
        let created = run(&node, &format!("event-type create -f {path} --json"))
            .await
            .json();
        let text = created["schema"]["schema"].as_str().unwrap();
        assert_eq!(serde_json::from_str::<Value>(text).unwrap(), schema);
        assert_eq!(created["category"], "business");
        node.event_type("orders").delete().await.expect(200);
    }
}

#[tokio::test]
async fn a_file_replaces_the_definition_unless_it_is_refused() {
    let node = Backend::Embedded.start(&[]).await;
    run_with(&node, "event-type create -f -", YAML).await.ok();
    let before = node.event_type("orders").definition().await;
    for (content, cause) in [
        ("name: [", "line 1"),
        ("{\"name\": \"orders\",\n}", "line 2"),
        ("- orders", "one object"),
        ("category: data", "no name"),
        (&YAML.replace("business", "data"), "category"),
    ] {
        run_with(&node, "event-type update -f -", content)
            .await
            .failed(3, &[cause]);
    }
    assert_eq!(node.event_type("orders").definition().await, before);
    let wider = format!("{YAML}      city: {{type: string}}\n");
    let updated = run_with(&node, "event-type update -f -", wider).await;
    assert_eq!(
        updated.ok(),
        "Updated orders (schema: 1.1.0, partitions: 1)\n"
    );
}

#[tokio::test]
async fn others_text_cannot_steer_the_terminal() {
    let node = Backend::Embedded.start(&[]).await;
    let schema = json!({"title": "\u{9b}2J"});
    node.create(undefined("orders").with_schema(schema)).await;
    let shown = run(&node, "event-type get orders").await;
    assert!(shown.ok().contains(r"\u{9b}2J"), "{shown:?}");
}
