//! Listing subscriptions, with filters and both kinds of paging.

use super::*;

on_both_backends!(filters_and_pages, shows_status_on_request);

fn ids(page: &Value) -> Vec<String> {
    serde_json::from_value(column(&page["items"], "id")).unwrap()
}

async fn filters_and_pages(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 0).await;
    filled(&node, "returns", 1, 0).await;
    let mut made = Vec::new();
    for (event_types, members) in [
        (&["orders"][..], json!({})),
        (&["returns"], json!({"owning_application": "a&b c"})),
        (
            &["orders", "returns"],
            json!({"authorization": authorization("w").without("writers")}),
        ),
        (&["orders"], json!({"owning_application": "a&b c"})),
        (&["orders"], json!({})),
    ] {
        made.push(node.subscribe_with(event_types, members).await.id);
    }
    let list = async |query: &str| node.get(&format!("/subscriptions?{query}")).await.ok();
    let follow = async |page: &Value, link: &str| {
        node.get(page["_links"][link]["href"].as_str().unwrap())
            .await
            .ok()
    };

    for (query, expected) in [
        ("", &[4, 3, 2, 1, 0][..]),
        ("event_type=orders", &[4, 3, 2, 0]),
        ("event_type=orders&event_type=orders", &[4, 3, 2, 0]),
        ("event_type=orders&event_type=returns", &[2]),
        ("event_type=missing", &[]),
        ("event_type=%00", &[]),
        ("owning_application=a%26b+c", &[3, 1]),
        ("owning_application=a%26b+c&event_type=returns", &[1]),
        ("owning_application=bill%25", &[]),
        ("owning_application=%00", &[]),
        ("reader=service:reader", &[2]),
        ("reader=service:admin", &[]),
        ("reader=service:%00", &[]),
        ("limit=2&offset=1", &[3, 2]),
        ("offset=5", &[]),
    ] {
        let expected: Vec<_> = expected
            .iter()
            .map(|&index: &usize| made[index].clone())
            .collect();
        assert_eq!(ids(&list(query).await), expected, "{query}");
    }
    for query in [
        "limit=0",
        "limit=1001",
        "limit=x",
        "offset=-1",
        "reader=plain",
        "token=nonsense",
        "show_status=perhaps",
    ] {
        node.get(&format!("/subscriptions?{query}"))
            .await
            .problem(400);
    }

    let link = |rest: &str| json!({"href": format!("/subscriptions?{rest}")});
    for (query, links) in [
        ("", json!({})),
        ("limit=5", json!({"next": link("offset=5&limit=5")})),
        (
            "limit=3&offset=4",
            json!({"prev": link("offset=1&limit=3")}),
        ),
        (
            "limit=2&offset=1&event_type=orders",
            json!({"prev": link("event_type=orders&offset=0&limit=2"), "next": link("event_type=orders&offset=3&limit=2")}),
        ),
    ] {
        assert_eq!(list(query).await["_links"], links, "{query}");
    }
    let first = list("owning_application=a%26b+c&limit=1").await;
    assert_eq!(ids(&follow(&first, "next").await), made[1..2]);

    made.sort();
    let first = list("token=new&limit=2&offset=3").await;
    let second = follow(&first, "next").await;
    let third = follow(&second, "next").await;
    assert_eq!([&first, &second, &third].map(ids).concat(), made);
    assert_eq!(third["_links"].get("next"), None);
    assert_eq!(ids(&follow(&third, "prev").await), ids(&second));
}

async fn shows_status_on_request(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 2, 1).await;
    filled(&node, "returns", 1, 0).await;
    let billing = node.subscribe(&["orders", "returns"]).await;
    let consumer = billing.stream_with(claiming(&[1])).await;

    assert_eq!(
        node.get("/subscriptions").await.ok()["items"],
        json!([billing.get("").await.ok()])
    );
    let free = json!({"partition": "0", "state": "unassigned", "stream_id": ""});
    let held = json!({"partition": "1", "state": "assigned", "stream_id": consumer.id, "assignment_type": "direct"});
    assert_eq!(
        node.get("/subscriptions?show_status=true").await.ok()["items"][0]["status"],
        json!([{"event_type": "orders", "partitions": [free, held]}, {"event_type": "returns", "partitions": [free]}])
    );
}
