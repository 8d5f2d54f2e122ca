//! Keyed batches that are written together.

use std::cell::RefCell;

use futures_util::future::join_all;

use super::repeats::{limit_messages, noise};
use super::tampering::StoreLink;
use super::*;
use crate::prometheus::scrape;

on_both_backends!(each_batch_of_a_group_is_found_again_by_its_own_key);

const AT_ONCE: i64 = 24;

/// The batches differ in their partitions. Round `n` has the numbers from `2 * n * AT_ONCE` on.
fn batches(round: i64) -> Vec<(String, Vec<Value>)> {
    let batch = |n: i64| [2 * n, 2 * n + 1].map(|number| event_in((number / 3 % 2) as u32, number));
    let numbers = round * AT_ONCE..(round + 1) * AT_ONCE;
    numbers.map(|n| (n.to_string(), batch(n).into())).collect()
}

async fn grouped(node: &Api) -> f64 {
    let metrics = scrape(node).await;
    metrics
        .get("rioni_grouped_batches_total", &[("event_type", "orders")])
        .unwrap_or(0.0)
}

async fn each_batch_of_a_group_is_found_again_by_its_own_key(backend: Backend) {
    let (mut node, orders) = start(backend, &[]).await;
    let mut store = StoreLink::to(backend, node.storage()).await;
    let sent = RefCell::new(Vec::new());
    let publish = eventually("batches to be grouped", async || {
        let round = batches(sent.borrow().len() as i64 / AT_ONCE);
        let replies = round
            .iter()
            .map(|(key, batch)| under(key, &orders, batch).into_future());
        assert!(!join_all(replies).await.iter().any(is_replay));
        sent.borrow_mut().extend(round);
        grouped(&node).await > 0.0
    });
    store.without_outcomes(publish).await;
    store.end_turns().await;
    node.restart().await;

    let sent = sent.into_inner();
    for (key, batch) in &sent {
        assert!(is_replay(&insist(key, &orders, batch).await), "{key}");
    }
    assert_eq!(
        stored(&orders).await,
        Vec::from_iter(0..2 * sent.len() as i64)
    );
}

#[tokio::test]
async fn a_repeat_that_fences_a_frozen_group_leaves_each_of_its_batches_stored_once() {
    let (mut node, orders) = start(Backend::Kafka, &[]).await;
    let other = node.storage().start(&[]).await;
    let mut store = StoreLink::to(Backend::Kafka, node.storage()).await;
    store.hold_new_keys().await;
    let all = batches(0);
    let send =
        |(key, batch): &(String, Vec<Value>)| tokio::spawn(under(key, &orders, batch).try_send());
    let mut firsts = vec![send(&all[0])];
    store.until_one_is_held().await;
    // The first write hangs, so the others wait, and then go together.
    firsts.extend(all[1..].iter().map(send));
    store.until_held(2).await;
    node.pause();
    store.let_go().await;

    let elsewhere = other.event_type("orders");
    for (key, batch) in all.iter().step_by(2) {
        assert!(!is_replay(&insist(key, &elsewhere, batch).await));
    }
    node.resume();
    for first in firsts {
        let reply = first.await.unwrap().unwrap();
        assert!(matches!(reply.status, 200 | 207 | 409 | 503), "{reply}");
    }
    for (key, batch) in &all {
        insist(key, &orders, batch).await.expect(200);
    }
    assert_eq!(stored(&orders).await, Vec::from_iter(0..2 * AT_ONCE));
}

#[tokio::test]
async fn a_batch_that_kafka_refuses_costs_the_others_of_its_group_one_repeat() {
    let (node, orders) = start(Backend::Kafka, &[]).await;
    limit_messages(&node, "5000").await;
    let large = [event_in(1, -1).with(noise())];
    eventually("the limit", async || {
        orders.try_publish(large.clone()).await.status == 207
    })
    .await;

    let mut rounds = 0;
    eventually("a batch to fail with the large one", async || {
        let (all, key) = (batches(rounds), format!("large {rounds}"));
        rounds += 1;
        let send = async || {
            let mut calls =
                Vec::from_iter(all.iter().map(|(key, batch)| under(key, &orders, batch)));
            calls.insert(all.len() / 2, under(&key, &orders, &large));
            let mut replies = join_all(calls.into_iter().map(IntoFuture::into_future)).await;
            replies.remove(all.len() / 2).expect(207);
            replies.iter().filter(|reply| reply.status != 200).count()
        };
        let failed = send().await;
        assert_eq!(send().await, 0);
        failed > 0
    })
    .await;
    assert_eq!(
        stored(&orders).await,
        Vec::from_iter(0..2 * rounds * AT_ONCE)
    );
}
