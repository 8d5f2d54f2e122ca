//! Leaving a subscription at once, and waiting for one's turn.

use super::*;

on_both_backends!(
    a_deleted_stream_frees_its_partitions_and_counts_as_no_failure,
    a_refusal_names_the_stream_that_only_waits_out_its_grace,
    a_stream_can_ask_for_a_shorter_grace,
    a_waiting_stream_sends_keep_alives_that_are_harmless_to_commit,
);

fn end(subscription: &Subscription, stream: &str) -> Call {
    subscription.delete(&format!("/streams/{stream}"))
}

async fn a_deleted_stream_frees_its_partitions_and_counts_as_no_failure(backend: Backend) {
    let node = backend.start(&[]).await;
    let other = match backend {
        Backend::Kafka => Some(node.storage().start(&[]).await),
        Backend::Embedded => None,
    };
    filled(&node, "orders", 1, 30).await;
    let billing = (node.subscribe_with(&["orders"], giving_up("SKIP_EVENT"))).await;
    let there = other.as_ref().unwrap_or(&node).subscription(&billing.id);
    let mut consumer = billing.stream("batch_limit=3").await;
    assert_eq!(consumer.consume(3).await, [0, 1, 2]);

    // Two failures would have the batch sent one event at a time.
    for _ in 0..5 {
        let unfinished = consumer.batch().await;
        assert_eq!(unfinished.numbers(), [3, 4, 5]);
        end(&there, &consumer.id).await.expect_empty(204);
        let next = billing.stream("batch_limit=3").await;
        consumer
            .try_commit(&unfinished)
            .await
            .refused(422, "ended by a DELETE");
        end(&there, &consumer.id).await.expect_empty(204);
        std::mem::replace(&mut consumer, next).stream.rest().await;
    }

    let stranger = node.subscribe(&["orders"]).await;
    for (subscription, id) in [
        (&stranger, &*consumer.id),
        (&billing, UNKNOWN_ID),
        (&billing, "x%00"),
    ] {
        end(subscription, id)
            .await
            .refused(404, "no stream with id");
    }
    assert_eq!(consumer.consume(3).await, [3, 4, 5]);
}

async fn a_refusal_names_the_stream_that_only_waits_out_its_grace(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 30).await;
    for parameters in [json!({}), claiming(&[0])] {
        let billing = node.subscribe(&["orders"]).await;
        let refusal = async || {
            let reply = billing.post("/events").json(&parameters).await;
            reply.problem(409)["detail"].as_str().unwrap().to_owned()
        };
        let mut consumer = billing.stream_with(parameters.clone()).await;
        let batch = consumer.batch().await;
        assert!(!refusal().await.contains("grace"));

        drop(consumer.stream);
        let way_out = format!(
            "DELETE /subscriptions/{}/streams/{}",
            billing.id, consumer.id
        );
        eventually("the grace to be named", async || {
            refusal().await.contains(&way_out)
        })
        .await;
        billing
            .try_commit(&consumer.id, &[batch.cursor()])
            .await
            .expect(204);
        end(&billing, &consumer.id).await.expect(204);
        assert_eq!(billing.stream("").await.consume(1).await, [1]);
    }
}

async fn a_stream_can_ask_for_a_shorter_grace(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 30).await;
    let billing = node.subscribe(&["orders"]).await;
    // The usual grace is longer than the deadline of `hang_up`.
    for (n, seconds) in [(0, 0), (1, 1)] {
        let query = format!("grace_seconds={seconds}&commit_timeout=3600");
        let mut consumer = billing.stream(&query).await;
        assert_eq!(consumer.consume(1).await, [n]);
        consumer.batch().await;
        hang_up(consumer).await;
    }
    for wrong in ["-1", "61"] {
        let reply = billing.try_stream(&format!("grace_seconds={wrong}")).await;
        reply.refused(422, "from 0 to 60");
    }
}

async fn a_waiting_stream_sends_keep_alives_that_are_harmless_to_commit(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 1).await;
    let billing = node.subscribe(&["orders"]).await;
    let mut old = billing.stream("batch_flush_timeout=1").await;
    let batch = old.batch().await;
    let parameters = claiming(&[0]).with(json!({"batch_flush_timeout": 1}));
    let mut new = billing.stream_with(parameters).await;

    let expect_waiting = async |consumer: &mut Consumer| {
        eventually("a keep-alive", async || {
            expect_keep_alive(consumer).await.info().contains("Waiting")
        })
        .await;
        let line = expect_keep_alive(consumer).await;
        let results = consumer.try_commit(&line).await.ok();
        assert_eq!(column(&results["items"], "result"), json!(["outdated"]));
    };
    // One is promised the partition. After the hand-over the other has nothing to wait for.
    expect_waiting(&mut new).await;
    assert_eq!(billing.committed().await, [-1]);
    old.commit(&batch).await;
    expect_waiting(&mut old).await;
}
