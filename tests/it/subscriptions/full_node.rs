//! A node whose streams hold all the connections that they may.

use super::*;

on_both_backends!(
    streams_leave_connections_for_everything_else,
    probes_and_commits_are_served_past_the_limit_on_connections,
);

async fn streams_leave_connections_for_everything_else(backend: Backend) {
    let node = backend.start(&["--max-connections=20"]).await;
    let orders = filled(&node, "orders", 1, 0).await;
    let (subscription, late) = (
        node.subscribe(&["orders"]).await,
        node.subscribe(&["orders"]).await,
    );
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    let mut consumer = subscription.stream("").await;
    let mut streams = Vec::new();
    for _ in 1..18 {
        streams.push(orders.get("/events").stream().await);
    }

    for call in [
        orders.get("/events"),
        late.try_stream(""),
        jobs.post("/receive").json(&json!({"wait_seconds": 1})),
        late.post("/events").json(&json!({})),
    ] {
        let reply = call.await;
        reply.refused(503, "limit of 18 streams");
        assert_eq!(reply.header("retry-after"), Some("1"));
    }
    assert!(late.committed().await.is_empty());
    orders.publish(events_in(0, 0..1)).await;
    assert_eq!(consumer.consume(1).await, [0]);
    eventually("a worker that does not wait to get it", async || {
        leased_numbers(&jobs.receive(1, 0).await) == [0]
    })
    .await;
    node.get("/health").await.expect(200);

    streams.pop();
    eventually("the slot to come free", async || {
        orders
            .get("/events?stream_timeout=1&batch_flush_timeout=1")
            .await
            .status
            == 200
    })
    .await;
}

async fn probes_and_commits_are_served_past_the_limit_on_connections(backend: Backend) {
    let flags = ["--max-connections=1", "--shutdown-delay-ms=60000"];
    let mut node = backend.start(&flags).await;
    filled(&node, "orders", 1, 2).await;
    let subscription = node.subscribe(&["orders"]).await;
    // So that the stream finds the one connection free.
    node.restart().await;
    let mut consumer = subscription.stream("").await;

    node.get("/version")
        .await
        .refused(503, "limit of 1 connections");
    subscription
        .get("/cursors")
        .await
        .refused(503, "limit of 1");
    for probe in ["/health", "/ready", "/ready/?needs=log"] {
        let reply = node.get(probe).await;
        reply.expect(200);
        assert_eq!(reply.header("connection"), Some("close"));
    }
    assert_eq!(consumer.consume(1).await, [0]);
    consumer.heartbeat().await.expect(204);

    // Connections that say nothing cannot keep a probe out for good.
    let mut silent = Vec::new();
    for _ in 0..256 {
        silent.push(
            tokio::net::TcpStream::connect(node.address())
                .await
                .unwrap(),
        );
    }
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let client = client.build().unwrap();
    eventually("a probe to get in", async || {
        let reply = client
            .get(format!("http://{}/health", node.address()))
            .send()
            .await;
        reply.is_ok_and(|reply| reply.status() == 200)
    })
    .await;
    drop(silent);

    // The stream owes a commit, so it stays.
    let owed = consumer.batch().await;
    node.process().signal("TERM");
    eventually("the node to be unready", async || {
        node.get("/ready").await.status == 503
    })
    .await;
    node.get("/ready").await.refused(503, "it is stopping");
    consumer.commit(&owed).await;
}
