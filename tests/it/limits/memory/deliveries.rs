//! Queues and dead letters over large events.

use futures_util::future::join_all;

use super::{assert_grew_less, peak_mib, streams::with_flags};
use crate::support::*;

on_both_backends!(
    a_queue_does_not_hold_long_json_forms,
    listings_do_not_hold_their_letters,
);

async fn queue_from_begin(node: &Api, event_type: &str) -> Subscription {
    let members = queue(json!({})).with(json!({"read_from": "begin"}));
    node.subscribe_with(&[event_type], members).await
}

async fn a_queue_does_not_hold_long_json_forms(backend: Backend) {
    let mut node = backend.start(&[]).await;
    with_flags(&node, 2, 250_000, "").await;
    let before_mib = peak_mib(&mut node);

    let leases = queue_from_begin(&node, "flags")
        .await
        .receive_exactly(1)
        .await;

    assert_eq!(
        leases[0]["event"]["flags"].as_array().unwrap().len(),
        250_000
    );
    // Each event takes 14 MiB as JSON.
    assert_grew_less(&mut node, before_mib, 24);
}

async fn listings_do_not_hold_their_letters(backend: Backend) {
    const LETTERS: usize = 20;
    let mut node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let worker = queue_from_begin(&node, "orders").await;
    for _ in 0..LETTERS {
        orders.publish([json!({"a": "x".repeat(500_000)})]).await;
        let leases = worker.receive_exactly(1).await;
        worker.ack(&leases, json!({"action": "reject"})).await;
    }
    node.restart().await;
    let before_mib = peak_mib(&mut node);

    let list = |_| worker.get("/dead-letters?limit=100").into_future();
    for reply in join_all((0..8).map(list)).await {
        assert_eq!(reply.ok()["items"].as_array().unwrap().len(), LETTERS);
    }

    // The replies have 80 MB together.
    assert_grew_less(&mut node, before_mib, 80);
}
