//! What must hold on both logs.

use futures_util::FutureExt;
use futures_util::future::join_all;

use super::*;

macro_rules! on_both_logs {
    ($($test:ident),* $(,)?) => {
        on_both_logs!(@ embedded: $($test),*);
        on_both_logs!(@ kafka: $($test),*);
    };
    (@ $log:ident: $($test:ident),*) => {
        mod $log {
            $(#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $test() {
                let mut fixture = super::Fixture::$log().await;
                super::within_deadline(super::$test(&mut fixture)).await;
                fixture.log.delete_topic(&fixture.topic).await.unwrap();
                fixture.log.close().await;
            })*
        }
    };
}

on_both_logs!(
    records_come_back_whole_after_a_restart,
    concurrent_appends_each_keep_their_order,
    fifty_readers_behind_a_tiny_cache_get_every_record_once,
    more_backlogs_than_consumers_can_keep_are_read_whole,
    a_dropped_read_loses_nothing,
    a_grown_topic_takes_writes_at_once,
    a_time_leads_to_an_offset,
    offsets_outside_the_partition_are_refused,
    a_deleted_topic_ends_its_readers_and_refuses_the_rest,
    offsets_go_on_after_everything_expired,
    compaction_keeps_the_last_value_and_drops_tombstones,
);

async fn records_come_back_whole_after_a_restart(f: &mut Fixture) {
    f.create(2, KEEP).await;
    let large = "x".repeat(settings().max_event_bytes);
    let mut largest = keyed(&large, Some(&(large.clone() + &"m".repeat(16 << 10))));
    largest.headers.push(Header {
        name: "owner".into(),
        value: large.into(),
    });
    let sent = vec![keyed("a", None), largest, keyed("", Some(""))];
    f.append(sent.clone()).await;
    f.restart().await;
    f.create(2, KEEP).await;

    let bounds = f.log.bounds(&f.topic, &[1, 0, 1]).await.unwrap();
    let bounds: Vec<_> = bounds.iter().map(|b| (b.first, b.end)).collect();
    assert_eq!(bounds, [(0, 0), (0, 3), (0, 0)]);
    let read = f.read(0, 0..3).await;
    assert_eq!(read.len(), 3);
    for (read, sent) in read.iter().zip(sent) {
        assert!(read.key == sent.key && read.value == sent.value);
        assert!(read.headers == sent.headers);
    }
}

async fn concurrent_appends_each_keep_their_order(f: &mut Fixture) {
    f.create(2, KEEP).await;
    let batch = |n: i64| [0, 1].map(|partition| numbered(partition, n * 50..(n + 1) * 50));
    join_all((0..40).map(|n| f.append(batch(n).concat()))).await;

    for partition in [0, 1] {
        let mut read = numbers(&f.read(partition, 0..2000).await);
        read.sort_by_key(|number| number / 50);
        assert_eq!(read, Vec::from_iter(0..2000));
    }
}

async fn fifty_readers_behind_a_tiny_cache_get_every_record_once(f: &mut Fixture) {
    f.create(1, KEEP).await;
    f.append(numbered(0, 0..5000)).await;
    let mut at_tail = f.reader(0, 5000);
    let behind = (0..50).map(|n| n * 100).map(|from| {
        let mut reader = f.reader(0, from);
        tokio::spawn(async move {
            let read = numbers(&read_until(&mut *reader, 6000).await);
            assert_eq!(read, Vec::from_iter(from..6000));
        })
    });
    let behind: Vec<_> = behind.collect();

    for from in (5000..6000).step_by(20) {
        f.append(numbered(0, from..from + 20)).await;
        let read = numbers(&read_until(&mut *at_tail, from + 20).await);
        assert_eq!(read, Vec::from_iter(from..from + 20));
    }
    for reader in behind {
        reader.await.unwrap();
    }
}

async fn more_backlogs_than_consumers_can_keep_are_read_whole(f: &mut Fixture) {
    f.create(20, KEEP).await;
    for partition in 0..20 {
        f.append(numbered(partition, 0..1500)).await;
    }
    let reads = (0..20).map(|partition| f.read(partition, 0..1500));
    for records in futures_util::future::join_all(reads).await {
        assert_eq!(numbers(&records), Vec::from_iter(0..1500));
    }
}

async fn a_dropped_read_loses_nothing(f: &mut Fixture) {
    f.create(1, KEEP).await;
    f.append(numbered(0, 0..3000)).await;
    let mut reader = f.reader(0, 0);
    let mut read = Vec::new();
    while read.len() < 3000 {
        match reader.next(1000).now_or_never() {
            Some(chunk) => read.extend(chunk.unwrap().records),
            None => tokio::task::yield_now().await,
        }
    }
    assert_eq!(numbers(&read), Vec::from_iter(0..3000));
}

async fn a_grown_topic_takes_writes_at_once(f: &mut Fixture) {
    f.create(1, KEEP).await;
    f.append(numbered(0, 0..1)).await;
    let beyond = [numbered(0, 1..2), numbered(2, 0..1)].concat();
    let refused = f.log.append(&f.topic, beyond.clone()).await;
    assert!(matches!(refused, Err(LogError::NoSuchTopic(_))));

    for partitions in [3, 3, 2] {
        f.log.grow_topic(&f.topic, partitions).await.unwrap();
    }
    f.append(beyond).await;
    assert_eq!(f.bounds(0).await.end, 2);
    assert_eq!(numbers(&f.read(2, 0..1).await), [0]);
}

async fn a_time_leads_to_an_offset(f: &mut Fixture) {
    f.create(1, KEEP).await;
    assert_eq!(f.log.offset_at(&f.topic, 0, 0).await.unwrap(), 0);
    for from in (0..60).step_by(3) {
        f.append(numbered(0, from..from + 3)).await;
    }
    let records = f.read(0, 0..60).await;
    assert!(records.is_sorted_by_key(|record| record.appended_at_ms));
    let times = records.iter().step_by(3).map(|r| r.appended_at_ms);
    for time_ms in times.flat_map(|ms| [ms, ms + 1]).chain([-1, 0, i64::MAX]) {
        let expected = records.partition_point(|r| r.appended_at_ms < time_ms) as i64;
        let found = f.log.offset_at(&f.topic, 0, time_ms).await.unwrap();
        assert_eq!(found, expected, "at {time_ms}");
    }
}

async fn offsets_outside_the_partition_are_refused(f: &mut Fixture) {
    f.create(1, KEEP).await;
    f.append(numbered(0, 0..3)).await;
    for from in [-1, 4, i64::MAX] {
        let outcome = f.reader(0, from).next(1).await;
        assert!(matches!(outcome, Err(LogError::OutOfRange(at)) if at == from));
    }
    let outcome = f.reader(1, 0).next(1).await;
    assert!(matches!(outcome, Err(LogError::NoSuchTopic(_))));
}

async fn a_deleted_topic_ends_its_readers_and_refuses_the_rest(f: &mut Fixture) {
    f.create(1, KEEP).await;
    f.append(numbered(0, 0..1)).await;
    let mut reader = f.reader(0, 0);
    read_until(&mut *reader, 1).await;

    let (read, deleted) = tokio::join!(reader.next(1), f.log.delete_topic(&f.topic));
    deleted.unwrap();
    let (log, topic) = (&f.log, &f.topic);
    // A broker hears of it a moment after the controller.
    eventually(async || log.bounds(topic, &[0]).await.is_err()).await;
    for error in [
        read.err(),
        f.reader(0, 0).next(1).await.err(),
        log.append(topic, numbered(0, 1..2)).await.err(),
        log.bounds(topic, &[0]).await.err(),
        log.offset_at(topic, 0, 0).await.err(),
        log.grow_topic(topic, 2).await.err(),
        log.configure_topic(topic, KEEP).await.err(),
    ] {
        assert!(matches!(error, Some(LogError::NoSuchTopic(_))), "{error:?}");
    }
}

async fn offsets_go_on_after_everything_expired(f: &mut Fixture) {
    f.create(1, KEEP).await;
    f.append(numbered(0, 0..1000)).await;
    let mut overtaken = f.reader(0, 5);
    let retention = Some(Duration::from_millis(200));
    let policy = TopicPolicy { retention, ..KEEP };
    f.log.configure_topic(&f.topic, policy).await.unwrap();
    eventually(async || f.bounds(0).await.first == 1000).await;
    let outcome = overtaken.next(1).await;
    assert!(matches!(outcome, Err(LogError::OutOfRange(5))));

    f.log.configure_topic(&f.topic, KEEP).await.unwrap();
    f.restart().await;
    f.append(numbered(0, 1000..1001)).await;
    assert_eq!(f.read(0, 1000..1001).await[0].offset, 1000);
}

async fn compaction_keeps_the_last_value_and_drops_tombstones(f: &mut Fixture) {
    let compact = true;
    f.create(1, TopicPolicy { compact, ..KEEP }).await;
    // More keys than the embedded log's test build notes in one round.
    for value in ["old", "new"] {
        let value = value.repeat(400);
        let records = (0..1500).map(|key| keyed(&key.to_string(), Some(&value)));
        f.append(records.collect()).await;
    }
    f.append(vec![keyed("1499", None)]).await;

    eventually(async || {
        // Kafka closes a segment, and cleans again, only when more is written.
        f.append(vec![keyed("filler", Some(""))]).await;
        let offsets = f.read(0, 0..3001).await.into_iter().map(|r| r.offset);
        offsets.filter(|&offset| offset < 3001).eq(1500..2999)
    })
    .await;
    assert_eq!(f.bounds(0).await.first, 0);
    assert_eq!(f.read(0, 700..1501).await[0].offset, 1500);
}
