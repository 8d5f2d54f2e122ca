//! Many readers share a node without losing events or holding each other up.

use std::cell::Cell;
use std::ops::Range;

use futures_util::future::join_all;

use crate::support::*;

on_both_backends!(
    fifty_readers_behind_a_tiny_cache_each_get_every_event_once,
    a_stalled_reader_delays_nobody,
);

fn padded(numbers: Range<i64>, padding_bytes: usize) -> impl Iterator<Item = Value> {
    numbers.map(move |n| json!({"n": n, "padding": "x".repeat(padding_bytes)}))
}

/// Expects exactly these events next, each at the offset of its number.
async fn expect_numbers(stream: &mut Stream, numbers: Range<i64>) {
    let mut next = numbers.start;
    while next < numbers.end {
        let batch = stream.next_with_events().await;
        assert_eq!(batch.numbers(), Vec::from_iter(next..=batch.offset));
        next = batch.offset + 1;
    }
}

async fn fifty_readers_behind_a_tiny_cache_each_get_every_event_once(backend: Backend) {
    // About 900 kB, against a cache of 32 kB.
    const BACKLOG: i64 = 4000;
    let node = backend.start(&["--read-cache-bytes=32768"]).await;
    let orders = node.create(undefined("orders")).await;
    for start in (0..BACKLOG).step_by(100) {
        orders.publish(padded(start..start + 100, 200)).await;
    }
    let mut tail = orders.stream("").await;
    let (behind, end) = (Cell::new(50), Cell::new(BACKLOG));

    let catch_up = async |reader: i64| {
        let first = reader * 77;
        let query = "batch_limit=50&batch_flush_timeout=1";
        let mut stream = orders.stream_after(&offset(first - 1), query).await;
        let mut next = first;
        while next < BACKLOG {
            let batch = stream.next_with_events().await;
            assert_eq!(
                batch.numbers(),
                Vec::from_iter(next..=batch.offset),
                "reader {reader}"
            );
            next = batch.offset + 1;
        }
        behind.set(behind.get() - 1);
        (stream, next)
    };
    let follow = async {
        while behind.get() > 0 {
            let fresh = end.get()..end.get() + 1;
            orders.publish(padded(fresh.clone(), 200)).await;
            expect_numbers(&mut tail, fresh.clone()).await;
            end.set(fresh.end);
        }
    };
    let (readers, ()) = tokio::join!(join_all((0..50).map(catch_up)), follow);

    // Each also crosses from the backlog into what was written meanwhile.
    for (mut stream, next) in readers {
        expect_numbers(&mut stream, next..end.get()).await;
    }
}

async fn a_stalled_reader_delays_nobody(backend: Backend) {
    let mut node = backend.start(&["--read-cache-bytes=1000000"]).await;
    let orders = node.create(undefined("orders")).await;
    let mut stalled = orders.stream("").await;
    let mut lively = orders.stream("").await;

    // 12 MB is more than the cache and the sockets' buffers hold.
    for start in (0..120).step_by(10) {
        orders.publish(padded(start..start + 10, 100_000)).await;
        expect_numbers(&mut lively, start..start + 10).await;
    }
    expect_numbers(&mut stalled, 0..120).await;

    node.terminate().await;
    assert!(
        stalled
            .rest()
            .await
            .iter()
            .all(|batch| batch.texts.is_empty())
    );
}

#[tokio::test]
async fn a_slow_client_is_not_taken_for_an_idle_partition() {
    let node = Backend::Embedded.start(&[]).await;
    let scans = node.create(undefined("scans")).await;
    for _ in 0..30 {
        scans
            .publish(vec![json!({"padding": "x".repeat(10_000)}); 100])
            .await;
    }
    let slow = scans
        .stream_after("BEGIN", "batch_flush_timeout=3&stream_keep_alive_limit=1")
        .await;

    // Another stream's keep-alives are the clock: the first is not read past its flush timeout.
    scans
        .stream("batch_flush_timeout=1&stream_keep_alive_limit=4")
        .await
        .rest()
        .await;
    let events: usize = slow
        .rest()
        .await
        .iter()
        .map(|batch| batch.texts.len())
        .sum();
    assert_eq!(events, 3000);
}
