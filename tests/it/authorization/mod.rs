//! Who may do what, and what operators can do about it. A file for each topic.

mod async_api;
mod audit;
mod avro;
mod blacklist;
mod delivery;
mod features;
mod health;
mod impact;
mod indirect;
mod kpis;
mod lists;
mod operations;
mod owners;
mod permissions;
mod publishers;
mod quotas;
mod revocation;

use std::time::{Duration, Instant};

use crate::support::*;

const QUEUE: &str = "nakadi.dead.letter.queue";
const AUDIT_LOG: &str = "nakadi.audit.log";

/// A node behind an identity provider. The user `root` is on all of the gateway's lists.
struct Site {
    node: Node,
    provider: Provider,
    flags: Vec<String>,
}

impl Site {
    async fn start(flags: &[&str]) -> Self {
        Self::start_on(Backend::Embedded, flags).await
    }

    async fn start_on(backend: Backend, more: &[&str]) -> Self {
        let provider = Provider::start().await;
        let mut flags = provider.flags();
        flags.push("--admin=user:root".to_owned());
        flags.extend(more.iter().map(|&flag| flag.to_owned()));
        let node = backend
            .start(&Vec::from_iter(flags.iter().map(String::as_str)))
            .await;
        Self {
            node,
            provider,
            flags,
        }
    }

    async fn another_node(&self) -> Node {
        let flags = Vec::from_iter(self.flags.iter().map(String::as_str));
        self.node.storage().start(&flags).await
    }

    fn bearer_of(&self, claims: Value) -> Api {
        self.node.with_token(&self.provider.token(claims))
    }

    fn user(&self, name: &str) -> Api {
        self.user_on(&self.node, name)
    }

    fn user_on(&self, node: &Node, name: &str) -> Api {
        node.with_token(&self.provider.token(json!({"sub": name})))
    }

    fn root(&self) -> Api {
        self.user("root")
    }

    /// Puts `gateway-admin`, `gateway-reader` and `gateway-writer` on one list each.
    async fn appoint_operators(&self) {
        let lists = section(&["gateway-admin"], &["gateway-reader"], &["gateway-writer"]);
        set_admins(&self.root(), &lists).await.expect_empty(200);
    }
}

fn users(names: &[&str]) -> Value {
    let user = |name| json!({"data_type": "user", "value": name});
    names.iter().map(user).collect()
}

fn section(admins: &[&str], readers: &[&str], writers: &[&str]) -> Value {
    json!({"admins": users(admins), "readers": users(readers), "writers": users(writers)})
}

/// An event type of the users `admin` and `writer`, and of these readers.
fn read_by(name: &str, readers: &[&str]) -> Value {
    undefined(name).with(json!({"authorization": section(&["admin"], readers, &["writer"])}))
}

fn guarded(name: &str) -> Value {
    read_by(name, &["reader"])
}

/// The members of a subscription of the user `admin` and of these readers.
fn consumed_by(readers: &[&str]) -> Value {
    json!({"authorization": section(&["admin"], readers, &[]).without("writers")})
}

/// An event type whose events belong to the team that their member `team` names.
fn owned_by_teams(name: &str) -> Value {
    undefined(name)
        .with_schema(json!({"properties": {"team": {"type": "string"}}}))
        .with(json!({"event_owner_selector": {"type": "path", "name": "team", "value": "team"}}))
}

fn set_admins(api: &Api, lists: &Value) -> Call {
    api.post("/settings/admins").json(lists)
}

async fn switch(api: &Api, feature: &str, enabled: bool) {
    api.post("/settings/features")
        .json(&json!({"feature": feature, "enabled": enabled}))
        .await
        .expect_empty(204);
}

/// `entry` is `TYPE/name`.
async fn block(api: &Api, entry: &str) {
    let path = format!("/settings/blacklist/{entry}");
    api.put(&path).await.expect_empty(204);
}

async fn unblock(api: &Api, entry: &str) {
    let path = format!("/settings/blacklist/{entry}");
    api.delete(&path).await.expect_empty(204);
}

/// A stream of the event type that ends by itself, for a look at its status.
fn try_read(api: &Api, name: &str) -> Call {
    api.event_type(name).try_stream_from(
        &json!([cursor(0, "BEGIN")]),
        "stream_limit=1&stream_timeout=1&batch_flush_timeout=1",
    )
}

fn try_write(api: &Api, name: &str) -> Call {
    api.event_type(name).try_publish(numbered(0..1))
}

/// The members of a subscription that parks an event after two failures.
fn parking() -> Value {
    json!({"annotations": {
        "nakadi.zalando.org/subscription-max-event-send-count": "2",
        "nakadi.zalando.org/subscription-unprocessable-event-policy": "DEAD_LETTER_QUEUE",
    }})
}

/// Commits nothing until the next event is parked, and returns its letter.
async fn park_one(subscription: &Subscription) -> Value {
    let mut letter = Value::Null;
    eventually("an event to be parked", async || {
        subscription
            .try_stream(
                "commit_timeout=1&max_uncommitted_events=1&stream_timeout=1&batch_flush_timeout=1",
            )
            .await;
        letter = subscription.get("/dead-letters").await.ok()["items"][0].clone();
        !letter.is_null()
    })
    .await;
    letter
}

/// Reads to the end, which must come within the five seconds that are promised. Returns the text.
async fn expect_end(mut stream: Stream, case: &str) -> String {
    let since = Instant::now();
    let mut text = Vec::new();
    within_deadline(&format!("the stream to end: {case}"), async {
        while let Some(bytes) = stream.next_bytes().await {
            text.extend(bytes);
        }
    })
    .await;
    assert!(since.elapsed() < Duration::from_secs(5), "too late: {case}");
    String::from_utf8(text).unwrap()
}
