//! Searching and sorting subscriptions by their health.

use super::*;

on_both_backends!(the_worst_come_first_across_pages);

fn owners(page: &Value) -> Value {
    column(&page["items"], "owning_application")
}

async fn the_worst_come_first_across_pages(backend: Backend) {
    let node = backend.start(&[IMPATIENT]).await;
    filled(&node, "orders", 1, 3).await;
    filled(&node, "Parcel.sent", 1, 0).await;
    let subscribe = async |owner: &str, event_type| {
        let new = node
            .subscribe_with(&[event_type], json!({"owning_application": owner}))
            .await;
        new.reset(&[]).await;
        new
    };
    let hung = subscribe("Größe-100%", "orders").await;
    subscribe("absent", "orders").await;
    for number in 0..5 {
        subscribe(&format!("idle-{number}"), "Parcel.sent").await;
    }
    let _stream = hung.stream("commit_timeout=600").await;
    until_state(&hung, "stalled").await;
    let list = async |query: &str| node.get(&format!("/subscriptions?{query}")).await.ok();

    let first = list("sort=health&limit=3").await;
    assert_eq!(owners(&first), json!(["Größe-100%", "absent", "idle-4"]));
    assert_eq!(first["total"], 7);
    assert_eq!(
        first["states"],
        json!({"idle": 5, "stalled": 1, "unattended": 1})
    );
    let second = node
        .get(first["_links"]["next"]["href"].as_str().unwrap())
        .await
        .ok();
    assert_eq!(owners(&second), json!(["idle-3", "idle-2", "idle-1"]));
    assert!(list("sort=health&offset=4&limit=3").await["_links"]["next"].is_null());

    let part_of_id = format!("search={}", hung.id[4..20].to_uppercase());
    for (query, expected) in [
        (&*part_of_id, json!(["Größe-100%"])),
        ("search=GR%C3%96", json!(["Größe-100%"])),
        ("search=%25", json!(["Größe-100%"])),
        ("search=_", json!([])),
        ("search=parcel+IDLE-3", json!(["idle-3"])),
        ("state=stalled,Unattended", json!(["absent", "Größe-100%"])),
        ("state=idle&event_type=orders", json!([])),
        ("sort=health&owning_application=absent", json!(["absent"])),
        ("sort=health&reader=user:nobody", json!([])),
    ] {
        assert_eq!(owners(&list(query).await), expected, "{query}");
    }

    // A new one has its health at once, also in a walk by token.
    let new = node
        .subscribe_with(&["orders"], json!({"owning_application": "new"}))
        .await;
    let walked = list("token=new&show_health=true&owning_application=new").await;
    assert_eq!(walked["items"][0]["id"], new.id);
    assert_eq!(walked["items"][0]["health"]["state"], "not_started");
    let plain = list("limit=1").await;
    assert!(plain["total"].is_null() && plain["items"][0]["health"].is_null());

    for (query, cause) in [
        ("state=sick", "stalled"),
        ("sort=age", "health"),
        ("search=a&token=new", "offset"),
    ] {
        node.get(&format!("/subscriptions?{query}"))
            .await
            .refused(400, cause);
    }
}
