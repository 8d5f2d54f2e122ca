//! What a stream sends and when: batches, the window, and fairness.

use super::*;

on_both_backends!(
    batches_fit_the_window,
    a_busy_partition_does_not_starve_a_quiet_one,
    a_consumer_that_never_reads_holds_up_nobody,
    a_small_budget_still_delivers_everything
);

async fn batches_fit_the_window(backend: Backend) {
    let node = backend.start(&[]).await;
    filled(&node, "orders", 1, 12).await;

    // The sizes of the batches before any commit, and after committing the first of them.
    let cases = [
        ("", vec![1; 10], vec![1]),
        ("batch_limit=100", vec![10], vec![2]),
        (
            "batch_limit=3&max_uncommitted_events=7",
            vec![3, 3, 1],
            vec![3],
        ),
        (
            "batch_limit=5&max_uncommitted_events=100",
            vec![5, 5, 2],
            vec![],
        ),
        ("batch_limit=4&stream_limit=6", vec![4, 2], vec![]),
    ];
    let check = async |(query, before, after): (&str, Vec<usize>, Vec<usize>)| {
        let billing = node.subscribe(&["orders"]).await;
        let mut consumer = billing
            .stream(&format!("{query}&batch_flush_timeout=1"))
            .await;
        let mut batches = Vec::new();
        for size in before {
            batches.push(consumer.batch().await);
            assert_eq!(batches.last().unwrap().texts.len(), size, "{query}");
        }
        assert_eq!(
            expect_keep_alive(&mut consumer).await.offset,
            batches.last().unwrap().offset
        );
        consumer.commit(&batches[0]).await;
        for size in after {
            batches.push(consumer.batch().await);
            assert_eq!(batches.last().unwrap().texts.len(), size, "{query}");
        }
        expect_keep_alive(&mut consumer).await;
        let numbers: Vec<_> = batches.iter().flat_map(Batch::numbers).collect();
        assert_eq!(numbers, Vec::from_iter(0..numbers.len() as i64), "{query}");
    };
    tokio::join!(
        futures_util::future::join_all(cases.map(check)),
        a_timespan_cuts_a_batch(&node),
        gaps_take_no_room(&node)
    );
}

async fn a_timespan_cuts_a_batch(api: &Api) {
    let clicks = filled(api, "clicks", 1, 2).await;
    let billing = api.subscribe(&["clicks"]).await;
    // A stream that times out is the clock here.
    clicks
        .stream("stream_timeout=1&batch_flush_timeout=1")
        .await
        .rest()
        .await;
    clicks.publish(events_in(0, 2..3)).await;
    let mut consumer = billing
        .stream("batch_limit=10&batch_timespan=1&batch_flush_timeout=600")
        .await;
    assert_eq!(consumer.batch().await.numbers(), [0, 1]);
}

async fn gaps_take_no_room(api: &Api) {
    let stock = api.create(compacted("stock")).await;
    stock.publish([keyed("a", 0)]).await;
    stock
        .post("/deleted-events")
        .json(&json!(vec![tombstone("x"); 20]))
        .await
        .expect(200);
    stock.publish([keyed("b", 1), keyed("c", 2)]).await;
    let mut consumer = api
        .subscribe(&["stock"])
        .await
        .stream("batch_limit=3&max_uncommitted_events=3")
        .await;
    let batch = consumer.batch().await;
    assert_eq!((batch.offset, batch.numbers()), (22, vec![0, 1, 2]));
}

async fn a_busy_partition_does_not_starve_a_quiet_one(backend: Backend) {
    const BACKLOG: i64 = 20_000;
    let node = backend.start(&[]).await;
    let orders = filled(&node, "orders", 2, 0).await;
    orders.publish(events_in(0, 0..BACKLOG)).await;

    // With the larger limit, the quiet partition's batch never fills.
    for (batch_limit, quiet) in [(1, 0), (2, 1)] {
        let cursors = [
            position("orders", 0, "BEGIN"),
            position("orders", 1, &offset(quiet - 1)),
        ];
        let billing = node
            .subscribe_with(
                &["orders"],
                json!({"read_from": "cursors", "initial_cursors": cursors}),
            )
            .await;
        let mut consumer = billing.stream(&format!("batch_limit={batch_limit}&max_uncommitted_events={batch_limit}&batch_flush_timeout=1")).await;
        consumer.consume(4).await;
        orders.publish(events_in(1, quiet..quiet + 1)).await;
        loop {
            let batch = consumer.batch().await;
            if batch.partition == 1 {
                assert_eq!(batch.numbers(), [quiet]);
                break;
            }
            assert!(batch.offset < BACKLOG - 1, "the backlog went first");
            consumer.commit(&batch).await;
        }
    }
}

fn padded(partition: u32, n: i64, bytes: usize) -> Value {
    event_in(partition, n).with(json!({"padding": "x".repeat(bytes)}))
}

async fn a_consumer_that_never_reads_holds_up_nobody(backend: Backend) {
    // More than the sockets between the two can hold.
    const EVENTS: i64 = 100;
    let node = backend.start(&["--stream-buffer-bytes=1000000"]).await;
    let orders = filled(&node, "orders", 2, 0).await;
    let (billing, audit) = (
        node.subscribe(&["orders"]).await,
        node.subscribe(&["orders"]).await,
    );
    let wide = json!({"max_uncommitted_events": 100_000});
    let stalled = billing
        .stream_with(
            claiming(&[0])
                .with(wide)
                .with(json!({"commit_timeout": 3600})),
        )
        .await;
    let mut neighbour = billing.stream("").await;
    let mut other = audit.stream_with(claiming(&[0])).await;

    for n in 0..EVENTS {
        orders.publish([padded(0, n, 150_000)]).await;
        assert_eq!(other.consume(1).await, [n]);
    }
    orders.publish(events_in(1, 0..20)).await;
    assert_eq!(neighbour.consume(20).await, Vec::from_iter(0..20));

    // Its end does not wait for it to read either.
    billing.delete("").await.expect(204);
    stalled.heartbeat().await.problem(404);
    let mut node = node;
    node.terminate().await;
}

async fn a_small_budget_still_delivers_everything(backend: Backend) {
    let node = backend.start(&["--stream-buffer-bytes=10000"]).await;
    let orders = filled(&node, "orders", 3, 0).await;
    let mut consumer = node
        .subscribe(&["orders"])
        .await
        .stream("batch_limit=1000&max_uncommitted_events=1000&batch_flush_timeout=600")
        .await;

    // Each event is over the budget, so none waits for its batch to fill.
    orders
        .publish((0..30).map(|n| padded(n as u32 % 3, n, 20_000)))
        .await;
    let mut numbers = consumer.consume(30).await;
    numbers.sort_by_key(|n| n % 3);
    assert_eq!(
        numbers,
        Vec::from_iter((0..3).flat_map(|partition| (partition..30).step_by(3)))
    );
}
