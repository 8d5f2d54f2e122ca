//! The limits that no back end has a say in. The harness's deadline caps each request's time.

use super::padded_to;
use crate::support::*;

#[track_caller]
fn assert_peak_memory_below(node: &mut Node, limit_mib: u64) {
    #[cfg(target_os = "linux")]
    {
        let peak_mib = node.process().peak_memory_mib();
        assert!(peak_mib < limit_mib, "the node took {peak_mib} MiB");
    }
}

/// The root refers to the first of `count` definitions, each built around a reference to the next.
fn linked(count: usize, link: fn(Value) -> Value) -> Value {
    let to = |index: usize| json!({"$ref": format!("#/definitions/{index}")});
    let mut schema = to(1);
    for index in 1..count {
        schema["definitions"][index.to_string()] = link(to(index + 1));
    }
    schema["definitions"][count.to_string()] = json!({});
    schema
}

#[tokio::test]
async fn a_schema_works_at_each_limit_and_is_refused_past_it() {
    type Build = fn(usize) -> Value;
    let cases: [(usize, &str, Build); 6] = [
        (120, "deeper than 120", |depth| {
            (1..depth).fold(json!({}), |inner, _| json!({"items": inner}))
        }),
        (50_000, "more than 50000 subschemas", |count| {
            let properties = (1..count).map(|n| (n.to_string(), json!({})));
            json!({"properties": Value::from_iter(properties)})
        }),
        (64, "more than 64 $refs", |count| linked(count, |next| next)),
        (
            10_000,
            "more than 10000 subschemas",
            |count| json!({"allOf": vec![json!({"type": "object"}); count - 1]}),
        ),
        // Twelve doublings apply 8,190 subschemas.
        (12, "more than 10000 subschemas", |count| {
            linked(count, |next| json!({"allOf": [next, next]}))
        }),
        (
            10_000,
            "longer than 10000 bytes",
            |bytes| json!({"pattern": "a".repeat(bytes)}),
        ),
    ];
    let mut node = Backend::Embedded.start(&[]).await;
    for (index, (limit, cause, build)) in cases.into_iter().enumerate() {
        let definition = |size| undefined(&format!("case-{index}")).with_schema(build(size));
        let past = node.post("/event-types").json(&definition(limit + 1));
        past.await.refused(422, cause);
        let at = node.create(definition(limit)).await;
        at.publish([json!({"1": 1})]).await;
    }
    assert_peak_memory_below(&mut node, 512);
}

#[tokio::test]
async fn unique_items_copes_with_arrays_as_large_as_an_event() {
    // A careless hash is the same for every item of the last two.
    type Item = fn(u64) -> Value;
    let cases: [(u64, Item); 4] = [
        (150_000, |n| json!(n)),
        (75_000, |n| json!({"n": n})),
        (22_000, |n| json!([u64::MAX - n / 150, u64::MAX - n % 150])),
        (15_000, |n| {
            let bit = |place: u64| [json!([]), json!([[]])][(n >> place & 1) as usize].clone();
            (0..14).map(bit).collect()
        }),
    ];
    let mut node = Backend::Embedded.start(&[]).await;
    let schema = json!({"properties": {"a": {"uniqueItems": true}}});
    let sets = node.create(undefined("sets").with_schema(schema)).await;
    for (count, item) in cases {
        let mut items: Vec<Value> = (0..count).map(item).collect();
        sets.publish([json!({"a": items})]).await;
        items.push(item(count - 1));
        let refusal = sets.try_publish([json!({"a": items})]).await.items();
        let detail = refusal[0]["detail"].as_str().unwrap();
        assert!(detail.ends_with("(uniqueItems)"), "{detail}");
    }
    assert_eq!(sets.written().await, 4);
    assert_peak_memory_below(&mut node, 256);
}

#[tokio::test]
async fn a_request_passes_at_each_limit_and_is_refused_past_it() {
    type Build = fn(&Api, usize) -> Call;
    fn create(api: &Api, name: &str, members: Value) -> Call {
        api.post("/event-types")
            .json(&undefined(name).with(members))
    }
    let cases: [(usize, [u16; 2], &str, Build); 7] = [
        (64 << 20, [200, 413], "67108864", |api, bytes| {
            let publish = api.event_type("orders").post("/events");
            let body = zstd(padded_to(bytes));
            publish.body(body).header("content-encoding", "zstd")
        }),
        (3 << 20, [201, 413], "3145728", |api, bytes| {
            let mut body = undefined("padded").to_string().into_bytes();
            body.resize(bytes, b' ');
            let create = api.post("/event-types").body(gzip(body));
            create.header("content-encoding", "gzip")
        }),
        (1024, [200, 400], "1024", |api, bytes| {
            let publish = api.event_type("orders").try_publish([json!({})]);
            publish.header("x-flow-id", &"x".repeat(bytes))
        }),
        (345_600_000, [201, 422], "retention_time", |api, ms| {
            create(api, "kept", json!({"options": {"retention_time": ms}}))
        }),
        (100, [201, 422], "100 paths", |api, count| {
            let fields = vec!["key"; count];
            let members = json!({"partition_strategy": "hash", "partition_key_fields": fields});
            create(api, "hashed", members)
        }),
        (4200, [200, 422], "stream_timeout", |api, seconds| {
            let query = format!("stream_timeout={seconds}&batch_flush_timeout={seconds}");
            let from = json!([cursor(0, "BEGIN")]);
            let orders = api.event_type("orders");
            orders.try_stream_from(&from, &format!("{query}&stream_limit=1"))
        }),
        (1000, [200, 400], "limit", |api, count| {
            api.event_type("orders")
                .get(&format!("/schemas?limit={count}"))
        }),
    ];
    let mut node = Backend::Embedded.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    for (limit, [at, past], cause, build) in cases {
        build(&node, limit + 1).await.refused(past, cause);
        build(&node, limit).await.expect(at);
    }
    assert_eq!(orders.written().await, 2);
    assert_peak_memory_below(&mut node, 384);
}

#[tokio::test]
async fn a_reply_lists_twenty_violations() {
    let node = Backend::Embedded.start(&[]).await;
    let schema = json!({"properties": {"a": {"items": {"type": "null"}}}});
    let nulls = node.create(undefined("nulls").with_schema(schema)).await;
    for (count, listed) in [(19, 19), (20, 20), (21, 20)] {
        let event = json!({"a": vec![1; count]});
        let items = nulls.try_publish([event]).await.items();
        assert_eq!(items[0]["detail"].as_str().unwrap().lines().count(), listed);
    }
}

#[tokio::test]
async fn there_can_be_64_storages() {
    let node = Backend::Embedded.start(&[]).await;
    // A storage is not contacted until it is used. Each id is as long as one may be.
    let add = |n: u32| {
        let storage = kafka_storage(&format!("s{n:035}"), "127.0.0.1:1");
        node.post("/storages").json(&storage)
    };
    for n in 0..64 {
        add(n).await.expect(201);
    }
    add(64).await.refused(422, "at most 64");
}

/// The limit is looked at between reads, so a head that comes quickly may have up to twice as much.
#[tokio::test]
async fn a_head_may_have_256_kib() {
    let node = Backend::Embedded.start(&[]).await;
    let rest = format!(
        "GET /health HTTP/1.1\r\nHost: {}\r\nX: \r\n\r\n",
        node.address()
    );
    for (bytes, status) in [(256 << 10, 200), ((256 << 10) + 1, 431)] {
        let padding = format!("X: {}", "x".repeat(bytes - rest.len()));
        let mut wire = node.wire("GET /health", &[&padding]).await;
        wire.expect_status(status).await;
    }
}
