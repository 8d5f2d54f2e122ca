//! Committing cursors.

use futures_util::future::join_all;

use super::*;

on_both_backends!(
    moves_only_forwards,
    a_refused_commit_moves_nothing,
    commits_survive_kill_9
);

async fn moves_only_forwards(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 2, 60).await;
    let billing = node.subscribe(&["orders"]).await;
    let mut consumer = billing.stream("").await;
    let at = |partition, offset| {
        position("orders", partition, offset).with(json!({"cursor_token": "any"}))
    };

    for (cursors, results, committed) in [
        (vec![at(0, "BEGIN")], &["outdated"][..], [-1, -1]),
        (vec![at(0, "7")], &[], [7, -1]),
        (vec![at(0, "001-0001-7")], &["outdated"], [7, -1]),
        (vec![at(0, "001-0001-10"), at(1, "2")], &[], [10, 2]),
        (
            vec![at(0, "000000000000000009"), at(1, "3")],
            &["outdated", "committed"],
            [10, 3],
        ),
        (
            vec![at(1, "5"), at(1, "4"), at(1, "6")],
            &["committed", "outdated", "committed"],
            [10, 6],
        ),
    ] {
        let reply = billing.try_commit(&consumer.id, &cursors).await;
        if results.is_empty() {
            reply.expect_empty(204);
        } else {
            let item = |(cursor, result)| json!({"cursor": cursor, "result": result});
            assert_eq!(
                reply.ok(),
                json!({"items": Value::from_iter(cursors.iter().zip(results).map(item))})
            );
        }
        assert_eq!(billing.committed().await, committed);
    }

    // Racing commits end at the highest, and a refusal among them fails no other.
    let commit = |id, n| {
        billing
            .try_commit(id, &[commit_cursor("orders", 0, n)])
            .into_future()
    };
    let (good, bad) = tokio::join!(
        join_all((20..50).rev().map(|n| commit(&consumer.id, n))),
        join_all((50..60).map(|n| commit(UNKNOWN_ID, n)))
    );
    assert!(good.iter().all(|reply| matches!(reply.status, 200 | 204)));
    assert!(bad.iter().all(|reply| reply.status == 422));
    assert_eq!(billing.committed().await, [49, 6]);

    // The stream goes on after a commit past what it had sent.
    loop {
        let batch = consumer.batch().await;
        assert!(matches!(
            consumer.try_commit(&batch).await.status,
            200 | 204
        ));
        if (batch.partition, batch.offset) == (0, 59) {
            break;
        }
    }
}

async fn a_refused_commit_moves_nothing(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 3, 2).await;
    filled(&node, "returns", 1, 2).await;
    let billing = node.subscribe(&["orders"]).await;
    let consumer = billing.stream_with(claiming(&[0, 1])).await;
    let stranger = node.subscribe(&["orders"]).await.stream("").await;
    let (good, other) = (commit_cursor("orders", 0, 1), commit_cursor("orders", 1, 1));

    for (bad, cause) in [
        (other.without("cursor_token"), "cursor_token"),
        (other.without("offset"), "offset"),
        (other.without("partition"), "partition"),
        (other.without("event_type"), "event_type"),
        (other.with(json!({"offset": "soon"})), "soon"),
        (other.with(json!({"offset": "001-0002-0"})), "timeline"),
        (commit_cursor("orders", 1, 2), "partition"),
        (commit_cursor("orders", 2, 1), "partition"),
        (commit_cursor("orders", 3, 1), "partition"),
        (commit_cursor("returns", 0, 1), "returns"),
        (commit_cursor("missing", 0, 1), "missing"),
        (commit_cursor("nakadi.dead.letter.redrive", 0, 0), "redrive"),
    ] {
        billing
            .try_commit(&consumer.id, &[good.clone(), bad])
            .await
            .refused(422, cause);
    }
    for id in ["not-a-uuid", UNKNOWN_ID, &stranger.id] {
        billing
            .try_commit(id, std::slice::from_ref(&good))
            .await
            .refused(422, "stream");
    }
    billing.heartbeat(&stranger.id).await.problem(422);
    billing.try_commit(&consumer.id, &[]).await.problem(422);
    billing
        .post("/cursors")
        .json(&json!({"items": [good]}))
        .await
        .problem(400);
    billing
        .post("/cursors")
        .header("x-nakadi-streamid", &consumer.id)
        .body("{")
        .await
        .problem(400);
    assert_eq!(billing.committed().await, [-1, -1, -1]);

    // The end that refused a commit is not remembered.
    orders.publish(events_in(1, 2..3)).await;
    billing
        .try_commit(&consumer.id, &[commit_cursor("orders", 1, 2)])
        .await
        .expect(204);
}

async fn commits_survive_kill_9(backend: Backend) {
    let mut node = backend.start(&["--stream-lease-ms=4000"]).await;
    filled(&node, "orders", 1, 20).await;
    let billing = node.subscribe(&["orders"]).await;
    let mut consumer = billing.stream("").await;
    consumer.consume(7).await;
    node.restart().await;

    assert_eq!(billing.committed().await, [6]);
    eventually("the dead node's stream to end", async || {
        consumer.heartbeat().await.status == 422
    })
    .await;
    billing
        .try_commit(&consumer.id, &[commit_cursor("orders", 0, 8)])
        .await
        .refused(422, "node");
    assert_eq!(
        billing.stream("").await.consume(13).await,
        Vec::from_iter(7..20)
    );
}
