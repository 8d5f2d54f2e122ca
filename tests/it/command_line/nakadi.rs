//! The commands against a stand-in for Nakadi, which ignores all that Rioni has added to its API.

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, Bytes},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;

use super::*;
use crate::avro::{Codec, envelope, in_avro};

const ADDED_PARAMETERS: [&str; 3] = ["dry_run=", "filter=", "event_format="];
const ADDED_MEMBERS: [&str; 4] = ["filter", "delivery", "partition_count", "partition_hash"];
const ADDED_ROUTES: [&str; 5] = [
    "/openapi.json",
    "/replica",
    "/heartbeat",
    "/receive",
    "/acks",
];
const MAX_PARTITIONS: &str = "--max-partitions=8";

/// A node behind a front that takes Rioni's additions out of each request.
struct Nakadi {
    node: Node,
    front: Api,
    traffic: Arc<Mutex<Traffic>>,
}

#[derive(Default)]
struct Traffic {
    /// The method, path and query of each request.
    requests: Vec<String>,
    /// The next publish is stored, and answered with this status and no body, as by a proxy.
    lost_reply: Option<StatusCode>,
}

impl Nakadi {
    /// With the event type `orders`, which holds three numbered events.
    async fn start() -> Self {
        let node = Backend::Embedded.start(&[MAX_PARTITIONS]).await;
        node.create(undefined("orders"))
            .await
            .publish(numbered(0..3))
            .await;
        let traffic = Arc::<Mutex<Traffic>>::default();
        let (address, noted) = (node.address(), traffic.clone());
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let answer = move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            pass_on(
                client.clone(),
                address.clone(),
                noted.clone(),
                (method, uri, headers, body),
            )
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let front = Api::new(listener.local_addr().unwrap().to_string());
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self {
            node,
            front,
            traffic,
        }
    }

    fn requests(&self) -> Vec<String> {
        self.traffic.lock().requests.clone()
    }
}

async fn pass_on(
    client: reqwest::Client,
    node: String,
    traffic: Arc<Mutex<Traffic>>,
    (method, uri, mut headers, mut body): (Method, Uri, HeaderMap, Bytes),
) -> Response {
    traffic.lock().requests.push(format!("{method} {uri}"));
    let path = uri.path();
    if ADDED_ROUTES.iter().any(|route| path.ends_with(route)) {
        return StatusCode::NOT_FOUND.into_response();
    }
    let is_publish = method == Method::POST && path.ends_with("/events");
    if !is_publish && let Ok(mut sent) = serde_json::from_slice::<Value>(&body) {
        if sent["schema"]["schema"].is_object() {
            return StatusCode::BAD_REQUEST.into_response();
        }
        let cursors = sent.get("items").unwrap_or(&sent).as_array();
        let is_added = |offset: &str| offset.eq_ignore_ascii_case("end") || offset.contains(':');
        if (cursors.into_iter().flatten()).any(|it| it["offset"].as_str().is_some_and(is_added)) {
            return StatusCode::UNPROCESSABLE_ENTITY.into_response();
        }
        if let Some(members) = sent
            .as_object_mut()
            .filter(|_| !path.ends_with("/partition-count"))
        {
            members.retain(|name, _| !ADDED_MEMBERS.contains(&name.as_str()));
        }
        body = sent.to_string().into();
    }
    for name in ["idempotency-key", "content-length", "host"] {
        headers.remove(name);
    }
    let pairs = uri.query().unwrap_or_default().split('&');
    let known = pairs.filter(|pair| !ADDED_PARAMETERS.iter().any(|name| pair.starts_with(name)));
    let url = format!("http://{node}{path}?{}", Vec::from_iter(known).join("&"));
    let Ok(reply) = client
        .request(method, url)
        .headers(headers)
        .body(body)
        .send()
        .await
    else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    let lost_reply = traffic.lock().lost_reply.take_if(|_| is_publish);
    if let Some(status) = lost_reply {
        return status.into_response();
    }
    let (status, mut headers) = (reply.status(), reply.headers().clone());
    headers.remove("transfer-encoding");
    (status, headers, Body::from_stream(reply.bytes_stream())).into_response()
}

#[tokio::test]
async fn what_a_nakadi_would_ignore_is_refused_before_anything_is_written() {
    let nakadi = Nakadi::start().await;
    let id = nakadi.node.subscribe(&["orders"]).await.id;
    let before = nakadi.node.get("/event-types").await.ok();
    let receiver = Receiver::start(|_| Answer::Status(200)).await;
    let (_file, murmur2) = file(
        hashed("new", 2)
            .with(json!({"partition_hash": "murmur2"}))
            .to_string(),
    );
    let webhook = format!("subscription create orders --webhook {}", receiver.url);
    for (words, feature) in [
        ("publish orders --dry-run", "a dry run"),
        (
            "event-type update orders --owner other --dry-run",
            "a dry run",
        ),
        (
            &format!("event-type create -f {murmur2}"),
            "partition_hash murmur2",
        ),
        (
            "tail orders --from begin -n 1 --filter event.n>1",
            "a filter",
        ),
        ("tail orders --from 1h -n 1", "a time"),
        (
            "consume orders --from begin -n 1 --filter event.n>1",
            "filter",
        ),
        ("subscription create orders --filter event.n>1", "filter"),
        ("subscription create orders --queue", "delivery"),
        (&webhook, "delivery"),
        ("subscription create orders --from 1h", "a time"),
        (&format!("subscription reset {id} --to 1h"), "a time"),
    ] {
        let ended = run_with(&nakadi.front, words, lines(3..5)).await;
        ended.failed(1, &[feature, "needs a Rioni"]);
        assert_eq!(ended.stdout, "", "{words}");
    }
    let compacted = "event-type create new --category data --partitions 2 --cleanup-policy compact";
    run(&nakadi.front, compacted)
        .await
        .failed(2, &["--partition-key"]);
    let (_file, path) = file(undefined("orders").to_string());
    let grown = format!("event-type update -f {path} --partitions 2");
    run(&nakadi.front, &grown).await.failed(2, &["repartition"]);

    let mut writes = nakadi.requests();
    writes.retain(|request| !request.starts_with("GET "));
    assert_eq!(writes, [""; 0]);
    assert_eq!(nakadi.node.get("/event-types").await.ok(), before);
    assert_eq!(nakadi.node.event_type("orders").written().await, 3);
}

#[tokio::test]
async fn plain_commands_work_in_nakadis_own_terms() {
    let nakadi = Nakadi::start().await;
    let (front, node) = (&nakadi.front, &nakadi.node);
    let (_file, schema) = file("properties: {n: {type: integer}}");
    let create = "event-type create --category business --cleanup-policy compact";
    run(
        front,
        &format!("{create} stock --partitions 4 --schema {schema}"),
    )
    .await
    .ok();
    run(front, "event-type update stock --owner depot")
        .await
        .ok();
    let events = Value::from_iter((0..20).map(|n| keyed("a", n))).to_string();
    let published = run_with(front, "publish stock", events).await;
    assert_eq!(
        (published.ok(), &*published.stderr),
        ("20 events stored in stock\n", "")
    );
    let bounds = node.event_type("stock").bounds().await;
    assert!(bounds.len() == 4 && bounds.contains(&(0, 19)), "{bounds:?}");
    let cut = run(front, &format!("{create} wide --partitions 12")).await;
    cut.failed(1, &["8 partitions instead of 12"]);

    assert_eq!(run(front, "tail orders --idle 100ms").await.ok(), "");
    assert_eq!(
        run(front, "tail orders --from begin -n 3").await.ok(),
        lines(0..3)
    );
    let id = run(front, "subscription create orders --from begin").await;
    let id = id.ok().trim_end();
    assert_eq!(
        run(front, &format!("consume {id} -n 1")).await.ok(),
        lines(0..1)
    );
    // Without heartbeats, a slow reader needs all the time that it can get.
    assert!(
        nakadi
            .requests()
            .iter()
            .any(|it| it.contains("commit_timeout=60"))
    );
    run(front, &format!("subscription reset {id} --to end"))
        .await
        .ok();
    assert_eq!(node.subscription(id).committed().await, [2]);
}

#[tokio::test]
async fn a_relay_makes_a_target_only_as_nakadi_can_have_it() {
    let (nakadi, east) = tokio::join!(Nakadi::start(), Backend::Embedded.start(&[]));
    let relay = async |name: &str| {
        let [from, to] = [east.address(), nakadi.front.address()]
            .map(|host| format!("http://{host}/event-types/{name}"));
        run(
            &east,
            &format!("relay --once --create --no-follow --from={from} --to={to}"),
        )
        .await
    };
    east.create(hashed("other", 2).with(json!({"partition_hash": "murmur2"})))
        .await;
    relay("other").await.failed(1, &["partition_hash murmur2"]);
    nakadi.node.event_type("other").get("").await.expect(404);

    east.create(user_partitioned("parcels", 3))
        .await
        .publish([event_in(2, 0)])
        .await;
    relay("parcels").await.ok();
    let copies = nakadi.node.event_type("parcels").read_all().await;
    assert_eq!(Vec::from_iter(copies.iter().map(|it| it.partition)), [2]);
}

#[tokio::test]
async fn a_relay_copies_an_avro_type_from_a_nakadi_and_ends_at_a_tombstone() {
    let (nakadi, west) = tokio::join!(Nakadi::start(), Backend::Embedded.start(&[]));
    let stock = nakadi.node.create(in_avro(compacted("stock"))).await;
    let codec = Codec::fetch(&nakadi.node, "publishing", 1).await;
    let of_key = |n: i64| {
        envelope("stock", json!({"n": n}))
            .with_metadata(json!({"partition_compaction_key": n.to_string()}))
    };
    codec.publish(&stock, &[0, 1].map(of_key)).await.expect(200);
    stock
        .post("/deleted-events")
        .json(&json!([tombstone("gone")]))
        .await
        .expect(200);
    let [from, to] = [nakadi.front.address(), west.address()]
        .map(|host| format!("http://{host}/event-types/stock"));
    run(
        &west,
        &format!("relay --once --create --from={from} --to={to}"),
    )
    .await
    .ok();
    let copy = west.event_type("stock");
    assert_eq!(copy.definition().await["schema"]["type"], "avro_schema");
    assert_eq!(copy.read_numbers().await, [0, 1]);
}

#[tokio::test]
async fn a_retry_that_no_key_protects_is_told_of() {
    let nakadi = Nakadi::start().await;
    for status in [StatusCode::BAD_GATEWAY, StatusCode::SERVICE_UNAVAILABLE] {
        nakadi.traffic.lock().lost_reply = Some(status);
        let ended = run_with(&nakadi.front, "publish orders --json", lines(3..4)).await;
        assert_eq!(ended.json()["in_doubt"], 1);
        assert!(
            ended.stderr.contains("ignores Idempotency-Key"),
            "{ended:?}"
        );
    }
    let stored = nakadi.node.event_type("orders").read_numbers().await;
    assert_eq!(stored, [0, 1, 2, 3, 3, 3, 3]);
}

#[tokio::test]
async fn a_relay_that_waits_for_a_partition_does_not_take_it_for_empty() {
    let (source, target) = tokio::join!(Nakadi::start(), Backend::Embedded.start(&[]));
    let pairs = source.node.create(user_partitioned("pairs", 2)).await;
    let copy = target.create(user_partitioned("pairs", 2)).await;
    pairs.publish([event_in(1, 0)]).await;
    let position = source.node.subscribe(&["pairs"]).await;
    let mut holder = position.stream("batch_flush_timeout=1").await;
    holder.batch().await;

    let url = |api: &Api| format!("http://{}/event-types/pairs", api.address());
    let (from, to, id) = (url(&source.front), url(&target), &position.id);
    let mut relay = start(
        &target,
        &format!("relay --from={from} --to={to} --subscription={id} --once"),
    );
    position
        .until_stats("state", json!(["assigned", "reassigning"]))
        .await;
    // Nine seconds of keep-alives for two partitions. After five, the relay takes a Nakadi's to be done.
    for _ in 0..18 {
        holder.stream.next().await;
    }
    assert!(!relay.has_ended());
    position
        .delete(&format!("/streams/{}", holder.id))
        .await
        .expect(204);
    relay.end().await.ok();
    assert_eq!(copy.read_numbers().await, [0]);
}
