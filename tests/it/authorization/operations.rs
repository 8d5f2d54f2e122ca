//! Every operation of the API document, tried by every kind of caller.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use reqwest::Method;

use super::*;

const UNKNOWN_ID: &str = "7b0e2c1a-5d4f-4e3b-9a86-0c1d2e3f4a5b";

/// `reader`, `writer` and `admin` are on that list of the event type, and of the subscription if it
/// has one. The others are on one list of the gateway each.
const CALLERS: &[&str] = &[
    NOBODY,
    "stranger",
    "reader",
    "writer",
    "admin",
    "gateway-admin",
    "gateway-reader",
    "gateway-writer",
];
const NOBODY: &str = "no token";

const OPEN: &[&str] = CALLERS;
const SIGNED_IN: &[&str] = CALLERS.split_at(1).1;
const VIEW: &[&str] = &["reader", "writer", "admin", "gateway-admin"];
const VIEW_SUBSCRIPTION: &[&str] = &["reader", "admin", "gateway-admin"];
const READ: &[&str] = &["reader"];
const WRITE: &[&str] = &["writer"];
const ADMIN: &[&str] = &["admin", "gateway-writer"];
/// It takes a caller who is both reader and admin.
const READ_AND_ADMIN: &[&str] = &[];
const READ_OR_ADMIN: &[&str] = &["reader", "admin", "gateway-writer"];
const GATEWAY_ADMIN: &[&str] = &["gateway-admin"];
const GATEWAY_READER: &[&str] = &["gateway-reader"];
const GATEWAY_WRITER: &[&str] = &["gateway-writer"];

/// The operation, who is let through, and the status that they get. Others get 401 or 403.
#[rustfmt::skip]
const ROWS: &[(&str, &[&str], u16)] = &[
    ("GET /health", OPEN, 200),
    ("GET /ready", OPEN, 200),
    ("GET /openapi.json", OPEN, 200),
    ("GET /metrics", SIGNED_IN, 200),
    ("GET /request-metrics", SIGNED_IN, 200),
    ("GET /stream-metrics", SIGNED_IN, 200),
    ("GET /version", SIGNED_IN, 200),
    ("GET /avro-schemas/{name}/versions", SIGNED_IN, 200),
    ("GET /avro-schemas/{name}/versions/{version}", SIGNED_IN, 200),
    ("GET /registry/partition-strategies", SIGNED_IN, 200),
    ("GET /registry/enrichment-strategies", SIGNED_IN, 200),
    ("GET /event-types", SIGNED_IN, 200),
    ("GET /asyncapi.json", SIGNED_IN, 200),
    ("POST /event-types", SIGNED_IN, 201),
    ("GET /event-types/{name}", VIEW, 200),
    ("PUT /event-types/{name}", ADMIN, 200),
    ("DELETE /event-types/{name}", ADMIN, 200),
    ("PUT /event-types/{name}/partition-count", GATEWAY_WRITER, 204),
    ("GET /event-types/{name}/permissions", SIGNED_IN, 200),
    ("POST /event-types/{name}/search", READ, 200),
    ("GET /publishers", SIGNED_IN, 200),
    ("GET /event-types/{name}/schemas", VIEW, 200),
    ("POST /event-types/{name}/schemas", ADMIN, 200),
    ("GET /event-types/{name}/schemas/{version}", VIEW, 200),
    ("POST /event-types/{name}/schemas/{version}/compatibility-check", VIEW, 200),
    ("GET /event-types/{name}/effective-schema", VIEW, 200),
    ("GET /event-types/{name}/delivered-schema", VIEW, 200),
    ("POST /event-types/{name}/events", WRITE, 200),
    ("POST /event-types/{name}/deleted-events", WRITE, 200),
    ("GET /event-types/{name}/replica", VIEW, 200),
    ("POST /event-types/{name}/replica", WRITE, 200),
    ("GET /event-types/{name}/events", READ, 200),
    ("GET /event-types/{name}/partitions", VIEW, 200),
    ("GET /event-types/{name}/partitions/{partition}", READ, 200),
    ("POST /event-types/{name}/cursor-distances", VIEW, 200),
    ("POST /event-types/{name}/cursors-lag", READ, 200),
    ("POST /event-types/{name}/shifted-cursors", READ, 200),
    ("GET /subscriptions", SIGNED_IN, 200),
    ("POST /subscriptions", VIEW, 201),
    ("GET /subscriptions/{subscription_id}", VIEW_SUBSCRIPTION, 200),
    ("PUT /subscriptions/{subscription_id}", ADMIN, 204),
    ("DELETE /subscriptions/{subscription_id}", ADMIN, 204),
    ("GET /subscriptions/{subscription_id}/stats", VIEW_SUBSCRIPTION, 200),
    ("GET /subscriptions/{subscription_id}/health", VIEW_SUBSCRIPTION, 200),
    ("GET /subscriptions/{subscription_id}/permissions", SIGNED_IN, 200),
    ("GET /subscriptions/{subscription_id}/events", READ, 200),
    ("POST /subscriptions/{subscription_id}/events", READ, 200),
    ("GET /subscriptions/{subscription_id}/cursors", VIEW_SUBSCRIPTION, 200),
    ("PATCH /subscriptions/{subscription_id}/cursors", ADMIN, 204),
    ("PUT /subscriptions/{subscription_id}/standby", WRITE, 200),
    ("GET /subscriptions/{subscription_id}/dead-letters", READ, 200),
    ("DELETE /subscriptions/{subscription_id}/dead-letters", READ_AND_ADMIN, 200),
    ("POST /subscriptions/{subscription_id}/dead-letters/replay", READ_AND_ADMIN, 200),
    // These need another mode of delivery, which only the entitled get to know.
    ("POST /subscriptions/{subscription_id}/receive", READ, 409),
    ("POST /subscriptions/{subscription_id}/acks", READ, 409),
    ("POST /subscriptions/{subscription_id}/webhook/pause", ADMIN, 409),
    ("POST /subscriptions/{subscription_id}/webhook/resume", ADMIN, 409),
    ("POST /subscriptions/{subscription_id}/webhook/secret", ADMIN, 409),
    ("POST /subscriptions/{subscription_id}/webhook/test", ADMIN, 409),
    ("GET /subscriptions/{subscription_id}/webhook/attempts", VIEW_SUBSCRIPTION, 409),
    // These name a stream or a letter that does not exist, which only the entitled get to know.
    ("POST /subscriptions/{subscription_id}/cursors", READ, 422),
    ("POST /subscriptions/{subscription_id}/heartbeat", READ, 422),
    ("POST /subscriptions/{subscription_id}/reject", READ, 422),
    ("DELETE /subscriptions/{subscription_id}/streams/{stream_id}", READ_OR_ADMIN, 404),
    ("POST /subscriptions/{subscription_id}/dead-letters/{dead_letter_id}/replay", READ_AND_ADMIN, 404),
    ("DELETE /subscriptions/{subscription_id}/dead-letters/{dead_letter_id}", READ_AND_ADMIN, 404),
    ("GET /storages", GATEWAY_READER, 200),
    ("POST /storages", GATEWAY_WRITER, 201),
    ("GET /storages/{id}", GATEWAY_READER, 200),
    ("DELETE /storages/{id}", GATEWAY_WRITER, 404),
    ("PUT /storages/default/{id}", GATEWAY_WRITER, 200),
    ("GET /event-types/{name}/timelines", GATEWAY_READER, 200),
    ("POST /event-types/{name}/timelines", GATEWAY_WRITER, 201),
    ("GET /settings/admins", GATEWAY_READER, 200),
    ("POST /settings/admins", GATEWAY_ADMIN, 200),
    ("GET /settings/blacklist", GATEWAY_READER, 200),
    ("PUT /settings/blacklist/{blacklist_type}/{name}", GATEWAY_WRITER, 204),
    ("DELETE /settings/blacklist/{blacklist_type}/{name}", GATEWAY_WRITER, 204),
    ("GET /settings/features", GATEWAY_READER, 200),
    ("POST /settings/features", GATEWAY_WRITER, 204),
    ("GET /settings/tokens", GATEWAY_READER, 200),
    ("POST /settings/tokens", GATEWAY_ADMIN, 201),
    ("DELETE /settings/tokens/{id}", GATEWAY_ADMIN, 404),
];

#[tokio::test]
async fn every_operation_lets_in_the_entitled_alone() {
    // The right to replicate opens nothing by itself.
    let site = Site::start(&["--replicator=user:writer", "--replicator=user:stranger"]).await;
    site.appoint_operators().await;
    let document = site.node.get("/openapi.json").await.ok();
    let mut operations = BTreeSet::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let methods = methods.as_object().unwrap().keys();
        operations.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    let rows = BTreeSet::from_iter(ROWS.iter().map(|row| row.0.to_owned()));
    let unmatched = Vec::from_iter(operations.symmetric_difference(&rows));
    assert!(unmatched.is_empty(), "no row, or no route: {unmatched:?}");

    let mut wrong = Vec::new();
    for (number, rows) in ROWS.chunks(8).enumerate() {
        let tries = rows
            .iter()
            .enumerate()
            .map(|(index, row)| wrong_answers(&site, format!("orders-{number}-{index}"), *row));
        wrong.extend(join_all(tries).await.concat());
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

async fn wrong_answers(site: &Site, name: String, row: (&str, &[&str], u16)) -> Vec<String> {
    let (operation, allowed, success) = row;
    let mut target = Target::create(site, name.clone(), operation).await;
    let mut wrong = Vec::new();
    // The refused go first: had they deleted anything, those after them would miss it.
    let mut callers = CALLERS.to_vec();
    callers.sort_by_key(|caller| allowed.contains(caller));
    for caller in callers {
        let (api, refusal) = match caller {
            NOBODY => (site.node.clone(), 401),
            _ => (site.user(caller), 403),
        };
        let expected = if allowed.contains(&caller) {
            success
        } else {
            refusal
        };
        let reply = target.call(&api, operation).await;
        if reply.status == expected {
            reply.expect(expected);
        } else {
            wrong.push(format!("{caller} should get {expected}: {reply}"));
        }
        if operation.starts_with("DELETE") && reply.status < 300 {
            target = Target::create(site, format!("{name}-{caller}"), operation).await;
        }
    }
    wrong
}

/// An event type and a subscription for one row alone.
struct Target {
    name: String,
    definition: Value,
    subscription_id: String,
}

impl Target {
    async fn create(site: &Site, name: String, operation: &str) -> Self {
        let admin = site.user("admin");
        let mut definition = guarded(&name).with(business(&name));
        if operation.ends_with("/deleted-events") {
            definition = definition.with(compacted(&name));
        }
        admin.create(definition.clone()).await;

        let mut subscription_id = String::new();
        if operation.contains("{subscription_id}") {
            let members = Self::subscription(&name);
            subscription_id = admin.subscribe_with(&[&name], members).await.id;
        }
        Self {
            name,
            definition,
            subscription_id,
        }
    }

    fn subscription(name: &str) -> Value {
        subscription(&[name])
            .with(json!({"consumer_group": "all", "read_from": "begin"}))
            .with(consumed_by(&["reader"]))
    }

    fn call(&self, api: &Api, operation: &str) -> Call {
        let (method, template) = operation.split_once(' ').unwrap();
        let path = template
            .replace("{blacklist_type}/{name}", "PRODUCER_APP/someone")
            .replace("{name}/versions", "batch.publishing/versions")
            .replace("versions/{version}", "versions/1")
            .replace("{name}", &self.name)
            .replace("{version}", "1.0.0")
            .replace("{partition}", "0")
            .replace(
                "{id}",
                if method == "DELETE" {
                    "unknown"
                } else {
                    "default"
                },
            )
            .replace("{subscription_id}", &self.subscription_id)
            .replace("{stream_id}", UNKNOWN_ID)
            .replace("{dead_letter_id}", UNKNOWN_ID);
        let call = api
            .call(method.parse::<Method>().unwrap(), &path)
            .header("x-nakadi-streamid", UNKNOWN_ID);
        match method {
            "GET" if path.ends_with("/events") => {
                ["stream_timeout", "batch_flush_timeout", "commit_timeout"]
                    .iter()
                    .fold(call, |call, name| call.query(name, "1"))
            }
            "DELETE" if path.ends_with("/dead-letters") => call.query("all", "true"),
            "GET" | "DELETE" => call,
            _ => call.json(&self.body(method, template)),
        }
    }

    fn body(&self, method: &str, template: &str) -> Value {
        let fresh = uuid::Uuid::new_v4();
        let first = cursor(0, &offset(0));
        match (method, template.rsplit('/').next().unwrap()) {
            (_, "event-types") => guarded(&format!("new-{fresh}")),
            (_, "{name}") => self.definition.clone(),
            (_, "tokens") => json!({"name": "billing"}),
            (_, "partition-count") => json!({"partition_count": 2}),
            (_, "schemas" | "compatibility-check") => json_schema(&json!({"title": "New"})),
            (_, "events") if template.starts_with("/event-types") => json!([event(json!({}))]),
            (_, "events") => {
                json!({"stream_timeout": 1, "batch_flush_timeout": 1, "commit_timeout": 1})
            }
            (_, "deleted-events") => json!([tombstone("a")]),
            (_, "replica") => json!({"source": "east", "partition": 0, "records": []}),
            (_, "standby") => json!({
                "subscription": Self::subscription(&self.name), "created_at": "2999-01-01T00:00:00Z",
                "event_type": self.name, "source": "east", "origin": "east", "cursors": [],
            }),
            (_, "cursor-distances") => json!([{"initial_cursor": first, "final_cursor": first}]),
            (_, "cursors-lag" | "shifted-cursors") => json!([first]),
            (_, "subscriptions") => {
                subscription(&[&self.name]).with(json!({"consumer_group": fresh}))
            }
            (_, "{subscription_id}") => Self::subscription(&self.name),
            ("POST", "cursors") => json!({"items": [commit_cursor(&self.name, 0, 0)]}),
            (_, "cursors") => json!({"items": [position(&self.name, 0, "BEGIN")]}),
            (_, "reject") => json!({"cursor": commit_cursor(&self.name, 0, 0)}),
            (_, "acks") => json!({"items": []}),
            (_, "admins") => section(&["gateway-admin"], &["gateway-reader"], &["gateway-writer"]),
            (_, "storages") => kafka_storage("other", &kafka_brokers()),
            (_, "timelines") => json!({"storage_id": "default"}),
            (_, "features") => json!({"feature": "repartitioning", "enabled": true}),
            _ => json!({}),
        }
    }
}
