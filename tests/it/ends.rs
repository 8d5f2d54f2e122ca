//! Reading up to an end: with `until`, or as Nakadi's clients do, up to `newest_available_offset`.

use std::time::Duration;

use chrono::{SecondsFormat, TimeDelta, Utc};
use rdkafka::{
    ClientConfig,
    producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer},
};

use crate::support::*;

on_both_backends!(
    a_stream_stops_at_what_was_newest_when_it_opened,
    a_stream_stops_at_a_time_past_or_to_come,
    a_subscription_is_read_to_its_end_by_whichever_stream,
    the_newest_offset_is_one_that_a_batch_names,
);

/// The numbers of a stream that must say that it has reached its end.
async fn to_the_end(stream: Stream) -> Vec<i64> {
    let batches = stream.rest().await;
    let last = batches.last().expect("a closing line").json();
    assert_eq!(last["info"]["ending"], "end_reached", "{last}");
    let mut numbers = Vec::from_iter(batches.iter().flat_map(Batch::numbers));
    numbers.sort_unstable();
    numbers
}

fn in_a_while(millis: i64) -> String {
    (Utc::now() + TimeDelta::milliseconds(millis)).to_rfc3339_opts(SecondsFormat::Millis, true)
}

async fn a_stream_stops_at_what_was_newest_when_it_opened(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 3)).await;
    assert!(
        to_the_end(orders.stream("from=begin&until=end").await)
            .await
            .is_empty()
    );
    // More than the sockets hold, so that the later events are there before the stream gets to them.
    let large = |n| event_in(n as u32 % 2, n).with(json!({"padding": "x".repeat(400_000)}));
    let keyed = orders.try_publish((0..30).map(large));
    keyed.header("idempotency-key", "first").await.expect(200);

    // A batch that is not full does not wait for its timeout.
    let query = "from=begin&until=end&batch_limit=4&batch_flush_timeout=600";
    let stream = orders.stream(query).await;
    orders
        .publish((0..3).map(|partition| event_in(partition, 99)))
        .await;
    assert_eq!(to_the_end(stream).await, Vec::from_iter(0..30));

    let filtered = orders
        .stream("from=begin&until=END&filter=event.n==3")
        .await;
    assert_eq!(to_the_end(filtered).await, [3]);
    let limited = orders
        .stream("from=begin&until=end&stream_limit=2")
        .await
        .rest()
        .await;
    assert!(limited.iter().all(|batch| batch.json()["info"].is_null()));
    let wrong = orders.get("/events?until=2026-01-15T09:00:00+01:00").await;
    wrong.refused(400, "%2B");
}

async fn a_stream_stops_at_a_time_past_or_to_come(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 2)).await;
    let billing = node.subscribe(&["orders"]).await;
    orders.publish([event_in(0, 0)]).await;
    let time = in_a_while(4000);
    let query = format!("until={time}");
    let early = orders.stream(&format!("from=begin&{query}")).await;
    let mut consumer = billing.stream(&query).await;
    orders.publish([event_in(1, 1)]).await;
    assert_eq!(consumer.consume(2).await.len(), 2);

    assert_eq!(to_the_end(early).await, [0, 1]);
    assert!(in_a_while(0) >= time);
    orders.publish([event_in(0, 2)]).await;
    assert!(to_the_end(consumer.stream).await.is_empty());
    let late = orders.stream(&format!("from=begin&{query}")).await;
    assert_eq!(to_the_end(late).await, [0, 1]);
    assert_eq!(billing.stream("").await.consume(1).await, [2]);
}

async fn a_subscription_is_read_to_its_end_by_whichever_stream(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 2)).await;
    let billing = node.subscribe(&["orders"]).await;
    let claim = json!({"partitions": [{"event_type": "orders", "partition": "0"}]});
    let mut slow = billing.stream_with(claim).await;
    let keyed = orders.try_publish([event_in(0, 0), event_in(1, 1)]);
    keyed.header("idempotency-key", "first").await.expect(200);
    slow.batch().await;

    let parameters = json!({"until": "end", "batch_limit": 5, "batch_flush_timeout": 1});
    let mut job = billing.stream_with(parameters).await;
    orders.publish([event_in(0, 2), event_in(1, 3)]).await;
    assert_eq!(job.consume(1).await, [1]);
    for _ in 0..2 {
        let line = job.stream.next().await;
        assert!(
            line.texts.is_empty() && line.json()["info"]["ending"].is_null(),
            "{line:?}"
        );
    }
    billing
        .delete(&format!("/streams/{}", slow.id))
        .await
        .expect(204);
    assert_eq!(job.consume(1).await, [0]);
    assert!(to_the_end(job.stream).await.is_empty());

    let mut rest = billing.stream("").await.consume(2).await;
    rest.sort_unstable();
    assert_eq!(rest, [2, 3]);
}

async fn the_newest_offset_is_one_that_a_batch_names(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 40)).await;
    for round in 0..3 {
        let keyed = orders.try_publish((0..39).map(|partition| event_in(partition, round)));
        keyed
            .header("idempotency-key", &round.to_string())
            .await
            .expect(200);
        // It reads each partition until a batch names that offset.
        assert_eq!(orders.read_all().await.len() as i64, 39 * (round + 1));
    }
    let last = orders.read_all().await.pop().unwrap();
    let at = |number| json!([cursor(last.partition, &offset(number))]);
    let lag = orders
        .post("/cursors-lag")
        .json(&at(last.offset))
        .await
        .ok();
    assert_eq!(lag[0]["unconsumed_events"], 0);
    assert_eq!(lag[0]["newest_available_offset"], offset(last.offset));
    let lag = orders
        .post("/cursors-lag")
        .json(&at(last.offset - 1))
        .await
        .ok();
    assert_eq!(lag[0]["unconsumed_events"], 1);
    let one = orders.get("/partitions/38?consumed_offset=END").await.ok();
    assert_eq!(one["unconsumed_events"], 0);
    assert_eq!(one["newest_available_offset"], offset(last.offset));
}

#[tokio::test]
async fn the_newest_offset_passes_over_aborted_transactions_of_other_producers() {
    let node = Backend::Kafka.start(&[]).await;
    let topic = Topic::create(node.storage(), "native", 2, &[]).await;
    let source = json!({"source": {"topic": topic.0}});
    let orders = node
        .create(undefined("orders").with(source).without("partition_count"))
        .await;
    let producer: ThreadedProducer<DefaultProducerContext> = ClientConfig::new()
        .set("bootstrap.servers", kafka_brokers())
        .set("transactional.id", &topic.0)
        .create()
        .unwrap();
    let patience = Duration::from_secs(30);
    producer.init_transactions(patience).unwrap();
    for (partition, count, commits) in [(0, 2, true), (0, 300, false), (0, 1, false), (1, 5, false)]
    {
        producer.begin_transaction().unwrap();
        for _ in 0..count {
            let record = BaseRecord::<(), _>::to(&topic.0).partition(partition);
            producer.send(record.payload(r#"{"n":1}"#)).unwrap();
        }
        producer.flush(patience).unwrap();
        match commits {
            true => producer.commit_transaction(patience).unwrap(),
            false => producer.abort_transaction(patience).unwrap(),
        }
    }
    eventually("the last marker", async || {
        let all = orders.get("/partitions?with_markers=true").await.ok();
        column(&all, "newest_available_offset") == json!([offset(305), offset(5)])
    })
    .await;
    assert_eq!(orders.bounds().await, [(0, 1), (0, -1)]);
    assert_eq!(
        to_the_end(orders.stream("from=begin&until=end").await).await,
        [1, 1]
    );
}
