//! A dry run shows an event only to those who may read it.

use super::*;

#[tokio::test]
async fn an_administrator_who_may_not_read_gets_only_counts() {
    let bus = Site::start(&[]).await;
    let definition = undefined("orders")
        .with(json!({"authorization": section(&["ann", "bob"], &["bob"], &["bob"])}));
    let orders = bus.user("bob").create(definition.clone()).await;
    orders.publish([json!({"confidential": 1})]).await;

    let closed =
        definition.with_schema(json!({"properties": {"n": {}}, "additionalProperties": false}));
    for (user, may_read) in [("ann", false), ("bob", true)] {
        let reply = bus
            .user(user)
            .event_type("orders")
            .put(&closed)
            .query("dry_run", "true")
            .await;
        assert_eq!(reply.ok()["impact"]["events_refused"], 1);
        let said = reply.warnings() + &reply.ok().to_string();
        assert_eq!(said.contains("confidential"), may_read, "{reply}");
    }
}
