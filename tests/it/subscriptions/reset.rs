//! Reading and resetting cursors.

use super::*;

on_both_backends!(
    moves_any_cursors_either_way,
    waits_out_the_grace_of_every_stream
);

async fn moves_any_cursors_either_way(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 2, 5).await;
    filled(&node, "returns", 1, 5).await;
    let billing = node
        .subscribe_with(&["orders"], json!({"read_from": "end"}))
        .await;
    let at = |partition, offset| position("orders", partition, offset);

    assert_eq!(billing.get("/cursors").await.ok(), json!({"items": []}));
    for (cursors, committed) in [
        (vec![], [4, 4]),
        (vec![at(1, "BEGIN")], [4, -1]),
        (vec![at(0, "1"), at(1, "001-0001-3")], [1, 3]),
        (vec![at(0, "END")], [4, 3]),
    ] {
        billing.reset(&cursors).await;
        assert_eq!(billing.committed().await, committed);
    }

    let mut consumer = billing.stream("").await;
    for bad in [
        at(1, "5"),
        at(1, "soon"),
        at(2, "0"),
        at(0, "1"),
        at(1, "0").without("offset"),
        position("returns", 0, "0"),
    ] {
        billing.try_reset(&[at(0, "0"), bad]).await.problem(422);
    }
    billing.reset(&[]).await;
    assert_eq!(billing.committed().await, [4, 3]);

    // Neither closed the stream. The list of cursors serves as a commit and as a reset.
    let saved = billing.get("/cursors").await.ok()["items"].take();
    let saved = saved.as_array().unwrap();
    assert_eq!(consumer.consume(1).await, [4]);
    billing.try_commit(&consumer.id, saved).await.expect(200);
    billing.reset(saved).await;
    expect_closing(consumer.stream, "resetting subscription cursors").await;
    assert_eq!(billing.stream("").await.consume(1).await, [4]);
}

async fn waits_out_the_grace_of_every_stream(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 2, 3).await;
    let billing = node.subscribe(&["orders"]).await;
    let mut busy = billing
        .stream_with(claiming(&[0]).with(json!({"batch_limit": 3})))
        .await;
    let mut idle = billing.stream_with(claiming(&[1])).await;
    idle.consume(3).await;
    let owed = busy.batch().await;

    let rewind = [position("orders", 0, "0")];
    let meanwhile = async {
        assert!(
            expect_keep_alive(&mut busy)
                .await
                .info()
                .contains("Resetting")
        );
        expect_closing(idle.stream, "resetting").await;
        billing.try_stream("").await.refused(409, "reset");
        billing.try_reset(&rewind).await.refused(409, "reset");
        assert_eq!(billing.committed().await, [-1, 2]);
        busy.commit(&owed).await;
    };
    tokio::join!(billing.reset(&rewind), meanwhile);

    busy.try_commit(&owed).await.refused(422, "resetting");
    assert_eq!(billing.committed().await, [0, 2]);
    assert_eq!(billing.stream("").await.consume(2).await, [1, 2]);
}
