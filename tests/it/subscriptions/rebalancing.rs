//! Slots, and how partitions pass from stream to stream.

use super::*;

on_both_backends!(
    shares_evenly_and_moves_little,
    a_hand_over_waits_for_the_commit,
    an_overdue_hand_over_ends_the_stream,
    direct_claims_come_first
);

/// Waits until the streams hold even shares, and returns each partition's owner.
async fn settled(billing: &Subscription, consumers: &[Consumer]) -> Vec<String> {
    let mut owners = Vec::<String>::new();
    eventually("even shares", async || {
        let stats = billing.stats().await;
        owners = serde_json::from_value(column(&stats, "stream_id")).unwrap();
        let loads: Vec<_> = consumers
            .iter()
            .map(|consumer| owners.iter().filter(|id| **id == consumer.id).count())
            .collect();
        stats
            .as_array()
            .unwrap()
            .iter()
            .all(|partition| partition["state"] == "assigned")
            && loads.iter().sum::<usize>() == owners.len()
            && loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1
    })
    .await;
    owners
}

async fn shares_evenly_and_moves_little(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 4, 0).await;
    filled(&node, "returns", 2, 0).await;
    let billing = node.subscribe(&["orders", "returns"]).await;
    let mut consumers = vec![billing.stream("").await];
    let mut owners = settled(&billing, &consumers).await;

    for count in 2..=6 {
        consumers.push(billing.stream("").await);
        let before = std::mem::replace(&mut owners, settled(&billing, &consumers).await);
        let moved = before
            .iter()
            .zip(&owners)
            .filter(|(old, new)| old != new)
            .count();
        assert_eq!(moved, 6 / count, "stream {count} joined");
    }
    billing.try_stream("").await.refused(409, "slot");
    while consumers.len() > 1 {
        let leaver = consumers.remove(0).id;
        let before = std::mem::replace(&mut owners, settled(&billing, &consumers).await);
        assert!(
            before
                .iter()
                .zip(&owners)
                .all(|(old, new)| old == new || *old == leaver)
        );
    }
}

async fn a_hand_over_waits_for_the_commit(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 2, 1).await;
    let billing = node.subscribe(&["orders"]).await;
    let mut old = billing.stream("").await;
    let mut sent = [old.batch().await, old.batch().await];
    sent.sort_by_key(|batch| batch.partition);

    let mut new = billing.stream("").await;
    let stats = billing.stats().await;
    assert_eq!(column(&stats, "stream_id"), json!([old.id, old.id]));
    assert_eq!(column(&stats, "state"), json!(["assigned", "reassigning"]));
    new.try_commit(&sent[1]).await.problem(422);

    old.commit(&sent[1]).await;
    billing
        .until_stats("stream_id", json!([old.id, new.id]))
        .await;
    orders.publish(events_in(1, 1..2)).await;
    let batch = new.batch().await;
    assert_eq!((batch.partition, batch.numbers()), (1, vec![1]));

    // One cursor that is not the stream's refuses the other as well.
    billing
        .try_commit(&old.id, &[sent[0].cursor(), batch.cursor()])
        .await
        .problem(422);
    assert_eq!(billing.committed().await, [-1, 0]);
    old.commit(&sent[0]).await;
    new.commit(&batch).await;
}

async fn an_overdue_hand_over_ends_the_stream(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 2, 0).await;
    let billing = node.subscribe(&["orders"]).await;
    let mut old = billing.stream("commit_timeout=2").await;
    orders.publish(events_in(1, 0..1)).await;
    let owed = old.batch().await;
    let mut new = billing.stream_with(claiming(&[1])).await;

    // Commits to its other partition keep the commit clock from running out first.
    let mut next = 0;
    eventually("the old stream to end", async || {
        orders.publish(events_in(0, next..next + 1)).await;
        next += 1;
        let batch = old.stream.try_next().await;
        match batch {
            Some(batch) => old.try_commit(&batch).await.status == 422,
            None => true,
        }
    })
    .await;
    old.try_commit(&owed).await.refused(422, "hand-over");
    assert_eq!(new.consume(1).await, [0]);
}

async fn direct_claims_come_first(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 3, 0).await;
    let billing = node.subscribe(&["orders"]).await;
    let mut automatic = vec![
        billing.stream("commit_timeout=1").await,
        billing.stream("commit_timeout=1").await,
    ];
    settled(&billing, &automatic).await;

    let direct = billing.stream_with(claiming(&[0, 2])).await;
    billing
        .until_stats("assignment_type", json!(["direct", "auto", "direct"]))
        .await;
    billing
        .post("/events")
        .json(&claiming(&[1, 2]))
        .await
        .problem(409);
    billing.try_stream("").await.problem(409);

    // The surplus stream writes nothing, and ends after twice its commit timeout.
    let holder = billing.stats().await[1]["stream_id"].take();
    automatic.sort_by_key(|consumer| holder == consumer.id);
    let (mut kept, surplus) = (automatic.pop().unwrap(), automatic.pop().unwrap());
    assert!(surplus.stream.rest().await.is_empty());
    billing
        .heartbeat(&surplus.id)
        .await
        .refused(422, "no partition");

    hang_up(direct).await;
    orders.publish(events_in(2, 0..1)).await;
    assert_eq!(kept.batch().await.partition, 2);
}
