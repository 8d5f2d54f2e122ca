//! The API document is complete, agrees with itself, and tells the truth about replies.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

async fn served() -> (Node, Value) {
    let node = Backend::Embedded.start(&[ALLOW_LOOPBACK]).await;
    let document = node.get("/openapi.json").await.ok();
    (node, document)
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn parameters(operation: &Value) -> impl Iterator<Item = &Value> {
    operation["parameters"].as_array().into_iter().flatten()
}

/// Each operation with its method and its path.
fn operations(document: &Value) -> impl Iterator<Item = (&String, &String, &Value)> {
    members(&document["paths"]).flat_map(|(path, item)| {
        members(item).map(move |(method, operation)| (method, path, operation))
    })
}

fn violations(document: &Value, schema: &Value, value: &Value) -> Vec<String> {
    let root = json!({"allOf": [schema], "components": document["components"]});
    let validator = jsonschema::draft202012::new(&root).unwrap();
    let errors = validator.iter_errors(value);
    errors.map(|error| error.to_string()).collect()
}

fn faults_of_body(document: &Value, body: &Value) -> Vec<String> {
    let schema = &body["schema"];
    if schema["$ref"].is_null() && schema["type"].is_null() {
        return vec!["has no type".to_owned()];
    }
    match &body["example"] {
        Value::Null if schema["$ref"] == "#/components/schemas/Problem" => vec![],
        Value::Null => vec!["has no example".to_owned()],
        example => violations(document, schema, example),
    }
}

fn faults_of(document: &Value, operation: &Value) -> Vec<String> {
    let mut faults = Vec::new();
    let mut require = |holds: bool, what: &str| {
        if !holds {
            faults.push(format!("lacks {what}"));
        }
    };
    let replies = &operation["responses"];
    let summary = operation["summary"].as_str().unwrap_or_default();
    require(!summary.is_empty(), "a summary");
    let succeeds = members(replies).any(|(status, _)| status.starts_with('2'));
    require(succeeds, "a success");
    let mut refusals = vec!["400", "403", "429", "503"];
    if !operation["security"].is_null() {
        refusals.push("401");
    }
    if !operation["requestBody"].is_null() {
        refusals.extend(["413", "415"]);
    }
    let listed = members(replies).map(|(status, _)| status.as_str());
    refusals.extend(listed.filter(|status| *status >= "400"));
    for status in refusals {
        let problem = &replies[status]["content"]["application/problem+json"];
        require(problem.is_object(), &format!("a problem for {status}"));
    }
    for parameter in parameters(operation).filter(|parameter| parameter["in"] == "path") {
        let what = format!("an example of {}", parameter["name"]);
        require(parameter["example"].is_string(), &what);
    }
    let holders = members(replies).map(|(status, reply)| (status.as_str(), reply));
    for (place, holder) in holders.chain([("the request", &operation["requestBody"])]) {
        for (_, body) in members(&holder["content"]) {
            let found = faults_of_body(document, body).into_iter();
            faults.extend(found.map(|fault| format!("{place}: {fault}")));
        }
    }
    faults
}

#[tokio::test]
async fn every_operation_has_a_summary_typed_bodies_refusals_and_valid_examples() {
    let (_node, document) = served().await;
    assert!(operations(&document).count() > 40);
    let mut faults = Vec::new();
    for (method, path, operation) in operations(&document) {
        let found = faults_of(&document, operation).into_iter();
        faults.extend(found.map(|fault| format!("{method} {path}: {fault}")));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(references).collect(),
        Value::Object(object) => (object.values().flat_map(references))
            .chain(value["$ref"].as_str())
            .collect(),
        _ => vec![],
    }
}

#[tokio::test]
async fn every_reference_resolves() {
    let (_node, document) = served().await;
    let all = references(&document);
    assert!(all.contains(&"#/components/schemas/EventType"));
    for reference in all {
        let target = (reference.strip_prefix('#')).and_then(|pointer| document.pointer(pointer));
        assert!(target.is_some(), "{reference} leads nowhere");
    }
}

/// In an order in which each example finds what it needs.
const WALK: &[&str] = &[
    "create_event_type",
    "publish_events",
    "publish_events",
    "publish_events",
    "publish_events",
    "publish_events",
    "update_event_type",
    "check_compatibility",
    "add_schema",
    "measure_distances",
    "measure_lag",
    "create_subscription",
    "update_subscription",
    "reset_cursors",
    "replay_dead_letters",
    "set_partition_count",
    "set_feature",
];

const WEBHOOK_WALK: &[&str] = &[
    "test_webhook",
    "list_webhook_attempts",
    "pause_webhook",
    "resume_webhook",
    "rotate_webhook_secret",
];

/// Sends the operation's examples, and expects a success that the document describes.
async fn try_example(node: &Node, document: &Value, id: &str, subscription: &str) -> Reply {
    let (method, path, operation) = operations(document)
        .find(|(.., operation)| operation["operationId"] == id)
        .unwrap();
    let mut path = path.replace("{subscription_id}", subscription);
    for parameter in parameters(operation).filter(|parameter| parameter["in"] == "path") {
        let placeholder = format!("{{{}}}", parameter["name"].as_str().unwrap());
        path = path.replace(&placeholder, parameter["example"].as_str().unwrap());
    }
    let call = node.call(method.to_uppercase().parse::<Method>().unwrap(), &path);
    let reply = match &operation["requestBody"]["content"]["application/json"]["example"] {
        Value::Null => call.await,
        example => call.json(example).await,
    };
    let described = &operation["responses"][reply.status.to_string()];
    assert!(reply.status < 300 && described.is_object(), "{reply}");
    let Some((media_type, body)) = members(&described["content"]).next() else {
        reply.expect_empty(reply.status);
        return reply;
    };
    let sent_type = reply.header("content-type").unwrap_or_default();
    assert!(sent_type.starts_with(media_type), "{sent_type}: {reply}");
    if media_type == "application/json" {
        let found = violations(document, &body["schema"], &reply.json());
        assert!(found.is_empty(), "{found:#?}: {reply}");
    }
    reply
}

#[tokio::test]
async fn the_examples_work_and_the_replies_are_as_described() {
    let (node, document) = served().await;
    let reads = operations(&document)
        .filter(|(method, ..)| *method == "get")
        .map(|(.., operation)| operation["operationId"].as_str().unwrap())
        .filter(|id| !id.starts_with("stream_") && !WEBHOOK_WALK.contains(id));
    let ends = ["delete_subscription", "delete_event_type"];
    let all: Vec<_> = WALK.iter().copied().chain(reads).chain(ends).collect();
    let mut subscription = String::new();
    for id in all {
        let reply = try_example(&node, &document, id, &subscription).await;
        if id == "create_subscription" {
            subscription = reply.json()["id"].as_str().unwrap().to_owned();
        }
    }
}

#[tokio::test]
async fn the_examples_for_a_webhook_work() {
    let (node, document) = served().await;
    node.create(business("orders")).await;
    let receiver = Receiver::accepting().await;
    let hook = node
        .subscribe_with(&["orders"], receiver.webhook(json!({})))
        .await;
    for id in WEBHOOK_WALK {
        try_example(&node, &document, id, &hook.id).await;
    }
}
