//! `rioni publish`.

use super::*;

#[tokio::test]
async fn every_usual_form_of_a_file_stores_the_same_events() {
    let node = Backend::Embedded.start(&[]).await;
    let events = [r#"{"city":"Köln","total":1.50}"#, r#"{"s":"}\"\\"}"#];
    let (array, run_of) = (format!("[{}]", events.join(",\n")), events.join("\n"));
    let pretty = run_of
        .replace("{\"", "{\r\n\"")
        .replace("}\n", "\r\n}\r\n\r\n");
    let marked = format!("\u{feff}{array}\r\n");
    let forms: [Vec<u8>; _] = [
        array.clone().into(),
        run_of.clone().into(),
        pretty.into(),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        array.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        gzip(&marked),
        zstd(&run_of),
    ];
    for (index, form) in forms.iter().enumerate() {
        let name = format!("form{index}");
        let event_type = node.create(undefined(&name)).await;
        let (_file, path) = file(form);
        let from_file = run(&node, &format!("publish {name} {path}")).await;
        assert_eq!(from_file.ok(), format!("2 events stored in {name}\n"));
        assert_eq!(from_file.stderr, "", "no progress bar without a terminal");
        run_with(&node, &format!("publish {name}"), form).await.ok();
        let stored = event_type
            .read_all()
            .await
            .into_iter()
            .map(|read| read.text);
        assert_eq!(Vec::from_iter(stored), events.repeat(2), "{name}");
    }
}

#[tokio::test]
async fn batches_keep_their_order_and_shrink_to_what_the_server_takes() {
    let node = Backend::Embedded.start(&["--max-batch-events=40"]).await;
    let orders = node.create(undefined("orders")).await;
    let small = run_with(&node, "publish orders --batch-size 7 --json", lines(0..50)).await;
    let summary = json!({"event_type": "orders", "stored": 50, "in_doubt": 0, "complete": true});
    assert_eq!(small.json(), summary);
    run_with(&node, "publish orders", lines(50..200)).await.ok();
    assert_eq!(orders.read_numbers().await, Vec::from_iter(0..200));
}

#[tokio::test]
async fn missing_metadata_is_filled_in_on_request() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(business("orders")).await;
    let complete = event(json!({"n": 2}));
    let input = format!("{}{complete}", lines(0..2));
    let refused = run_with(&node, "publish orders", &input).await;
    refused.failed(3, &["line 1:", "--fill-metadata"]);
    run_with(&node, "publish orders --fill-metadata", &input)
        .await
        .ok();

    let stored = orders.read_all().await;
    let [first, second, third] = [0, 1, 2].map(|index| &stored[index].event["metadata"]);
    assert_ne!(first["eid"], second["eid"]);
    assert_recent_timestamp(&first["occurred_at"]);
    assert_eq!(&third.with(complete["metadata"].clone()), third);
}

#[tokio::test]
async fn a_bad_event_is_named_by_its_line_and_all_before_it_are_stored() {
    let node = Backend::Embedded.start(&["--max-event-bytes=2000"]).await;
    let schema = json!({"properties": {"n": {"type": "integer"}}});
    let large = json!({"text": "x".repeat(3000)}).to_string();
    let faults: [(&[u8], _); _] = [
        (br#"{"n":"five"}"#, "#/n"),
        (br#"{"twice":1,"twice":2}"#, "twice"),
        (large.as_bytes(), "2000"),
        (br#"{"n":5"#, "not valid JSON"),
        (b"{\"city\":\"K\xf6ln\"}", "UTF-8"),
        (b"five", "expected a JSON object"),
    ];
    for (index, (bad, cause)) in faults.into_iter().enumerate() {
        let name = format!("fault{index}");
        let event_type = node
            .create(undefined(&name).with_schema(schema.clone()))
            .await;
        let input = [
            lines(0..5).as_bytes(),
            b"\n",
            bad,
            b"\n",
            lines(6..9).as_bytes(),
        ]
        .concat();
        let ended = run_with(&node, &format!("publish {name} --batch-size 4"), input).await;
        ended.failed(3, &["5 events stored", "line 7:", cause]);
        assert!(!ended.stderr.contains("line 1"), "{ended:?}");
        assert_eq!(event_type.read_numbers().await, [0, 1, 2, 3, 4], "{cause}");
    }
}

#[tokio::test]
async fn broken_utf16_is_refused_and_a_character_may_span_two_reads() {
    let (node, orders) = node_with_orders(0).await;
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let long = json!({"text": "𝄞ö".repeat(100_000)}).to_string();
    let start = utf16(&format!("\u{feff}{long}\n{{\"a\":\""));
    let input = [start, vec![0, 0xd8], utf16("\"}")].concat();
    let ended = run_with(&node, "publish orders", input).await;
    ended.failed(3, &["1 event stored", "line 2:", "not valid UTF-16LE"]);
    let stored = orders.read_all().await.into_iter().map(|read| read.text);
    assert_eq!(Vec::from_iter(stored), [long]);
}

#[tokio::test]
async fn a_dry_run_stores_nothing() {
    let (node, orders) = node_with_orders(0).await;
    let ended = run_with(&node, "publish orders --dry-run", lines(0..3)).await;
    assert_eq!(ended.ok(), "3 events valid for orders; nothing stored\n");
    assert_eq!(orders.written().await, 0);
}

#[tokio::test]
async fn a_quota_slows_it_down_and_costs_no_event() {
    let node = Backend::Embedded
        .start(&["--quota-bytes-per-second=1000"])
        .await;
    let orders = node.create(undefined("orders")).await;
    let event = |n| json!({"n": n, "text": "x".repeat(1500)}).to_string();
    let input = String::from_iter((0..3).map(event));
    let ended = run_with(&node, "publish orders --batch-size 1", input).await;
    assert_eq!(ended.ok(), "3 events stored in orders\n");
    assert!(ended.stderr.contains("quota"), "{ended:?}");
    eventually("the quota to refill", async || {
        orders.get("").await.status == 200
    })
    .await;
    assert_eq!(orders.read_numbers().await, [0, 1, 2]);
}

#[tokio::test]
async fn a_pipe_is_published_as_it_flows_and_through_a_restart() {
    let (mut node, orders) = node_with_orders(0).await;
    let mut publish = start(&fixed_address(&node).await, "publish orders");
    publish.write(lines(0..2)).await;
    eventually("the first events", async || orders.written().await == 2).await;
    node.terminate().await;
    publish.write(lines(2..4)).await;
    assert!(publish.remark().await.contains("trying again"));
    node.restart().await;
    let ended = publish.end().await;
    assert_eq!(ended.ok(), "4 events stored in orders\n");
    // The key has settled the tries that got no answer.
    assert!(!ended.stderr.contains("clear answer"), "{ended:?}");
    assert_eq!(orders.read_numbers().await, [0, 1, 2, 3]);
}

#[tokio::test]
async fn it_gives_up_on_an_outage_and_says_how_far_it_came() {
    let (mut node, orders) = node_with_orders(0).await;
    let mut publish = start(
        &fixed_address(&node).await,
        "publish orders --retry-for 1s --json",
    );
    publish.write(lines(0..2)).await;
    eventually("the first events", async || orders.written().await == 2).await;
    node.terminate().await;
    publish.write(lines(2..3)).await;
    let ended = publish.end().await;
    ended.failed(6, &["error:"]);
    assert_eq!(
        serde_json::from_str::<Value>(&ended.stdout).unwrap(),
        json!({"event_type": "orders", "stored": 2, "in_doubt": 1, "complete": false})
    );
}

#[tokio::test]
async fn ctrl_c_says_how_far_it_came() {
    let (node, orders) = node_with_orders(0).await;
    let mut publish = start(&node, "publish orders --json");
    publish.write(lines(0..2)).await;
    eventually("the first events", async || orders.written().await == 2).await;
    let ended = publish.interrupt().await;
    ended.failed(130, &["interrupted"]);
    // The reply may still have been on its way.
    let summary: Value = serde_json::from_str(&ended.stdout).unwrap();
    let [stored, in_doubt] = ["stored", "in_doubt"].map(|name| summary[name].as_u64().unwrap());
    assert_eq!(stored + in_doubt, 2);
}
