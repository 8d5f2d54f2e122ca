//! What only the log on Kafka does. The mock cluster serves only to inject errors.

use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::Headers;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::*;

fn plain_client() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", kafka_settings().brokers);
    config
}

/// Runs the test with a topic of one partition, and removes it.
async fn with_topic(test: impl AsyncFnOnce(&Fixture)) {
    let f = Fixture::kafka().await;
    f.create(1, KEEP).await;
    within_deadline(test(&f)).await;
    f.log.delete_topic(&f.topic).await.unwrap();
}

async fn on_mock() -> (MockCluster<'static, DefaultProducerContext>, Fixture) {
    let cluster = MockCluster::new(1).unwrap();
    let (mut kafka, mut settings) = (kafka_settings(), settings());
    kafka.brokers = cluster.bootstrap_servers();
    settings.write_timeout = Duration::from_secs(5);
    let f = Fixture::kafka_with(kafka, settings).await;
    cluster.create_topic(&f.topic, 1, 1).unwrap();
    f.append(numbered(0, 0..1)).await;
    (cluster, f)
}

#[tokio::test]
async fn another_node_follows_growth_and_deletion() {
    with_topic(async |f| {
        let mut other = Fixture::kafka().await;
        other.topic = f.topic.clone();
        for partition in 0..4 {
            f.log.grow_topic(&f.topic, partition + 1).await.unwrap();
            let mut reader = other.reader(partition, 0);
            for number in 0..2 {
                other.append(numbered(partition, number..number + 1)).await;
                let read = read_until(&mut *reader, number + 1).await;
                assert_eq!(numbers(&read), [number]);
            }
        }
        let mut reader = other.reader(0, 2);
        let (read, deleted) = tokio::join!(reader.next(1), f.log.delete_topic(&f.topic));
        deleted.unwrap();
        assert!(matches!(read, Err(LogError::NoSuchTopic(_))));
        eventually(async || {
            let written = other.log.append(&f.topic, numbered(0, 0..1)).await;
            assert!(!matches!(&written, Ok(failures) if failures.is_empty()));
            matches!(written, Err(LogError::NoSuchTopic(_)))
        })
        .await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_pass_transaction_markers_and_aborted_records() {
    with_topic(async |f| {
        f.append(numbered(0, 0..1)).await;
        let mut at_tail = f.reader(0, 0);
        read_until(&mut *at_tail, 1).await;
        let mut config = plain_client();
        let producer: BaseProducer = config.set("transactional.id", &f.topic).create().unwrap();
        producer.init_transactions(DEADLINE).unwrap();
        for (value, commit) in [("1", true), ("2", false)] {
            producer.begin_transaction().unwrap();
            let record = BaseRecord::<(), _>::to(&f.topic).payload(value);
            producer.send(record).unwrap();
            producer.flush(DEADLINE).unwrap();
            match commit {
                true => producer.commit_transaction(DEADLINE).unwrap(),
                false => producer.abort_transaction(DEADLINE).unwrap(),
            }
        }
        assert_eq!(numbers(&read_until(&mut *at_tail, 5).await), [1]);

        let mut late = Fixture::kafka().await;
        late.topic = f.topic.clone();
        assert_eq!(numbers(&late.read(0, 0..5).await), [0, 1]);
        assert_eq!(late.read(0, 2..5).await, []);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_consumer_sees_the_topic_header_last() {
    with_topic(async |f| {
        let mut record = keyed("key", Some("{}"));
        let (name, value) = ("owner".into(), "me".into());
        record.headers.push(Header { name, value });
        f.append(vec![record]).await;

        let consumer: BaseConsumer = plain_client().set("group.id", "test").create().unwrap();
        let mut list = TopicPartitionList::new();
        (list.add_partition_offset(&f.topic, 0, Offset::Beginning)).unwrap();
        consumer.assign(&list).unwrap();
        let message = consumer.poll(DEADLINE).unwrap().unwrap();
        let headers = message.headers().unwrap().iter();
        let headers: Vec<_> = headers.map(|h| (h.key, h.value.unwrap())).collect();
        let topic_header = ("DEBUG_PUBLISHER_TOPIC_ID", f.topic.as_bytes());
        assert_eq!(headers, [("owner", &b"me"[..]), topic_header]);
        let timestamp = message.timestamp();
        assert!(matches!(timestamp, rdkafka::Timestamp::LogAppendTime(_)));
    })
    .await;
}

#[tokio::test]
async fn a_new_policy_keeps_what_an_operator_set() {
    with_topic(async |f| {
        let admin: AdminClient<DefaultClientContext> = plain_client().create().unwrap();
        let topic = ResourceSpecifier::Topic(&f.topic);
        let options = AdminOptions::new();
        let setting = async |name| {
            let described = admin.describe_configs([&topic], &options).await.unwrap();
            let entry = described[0].as_ref().unwrap().get(name).unwrap();
            entry.value.clone().unwrap()
        };
        let change = AlterConfig::new(topic).set("retention.bytes", "123456789");
        admin.alter_configs([&change], &options).await.unwrap();
        eventually(async || setting("retention.bytes").await == "123456789").await;

        let retention = Some(Duration::from_secs(77));
        let compact = true;
        let policy = TopicPolicy { retention, compact };
        f.log.configure_topic(&f.topic, policy).await.unwrap();
        assert_eq!(setting("retention.ms").await, "77000");
        assert_eq!(setting("retention.bytes").await, "123456789");
    })
    .await;
}

#[tokio::test]
async fn a_refused_record_fails_the_rest_of_its_partition_only() {
    with_topic(async |f| {
        f.log.grow_topic(&f.topic, 2).await.unwrap();
        let oversized = vec![keyed("key", Some(&"x".repeat(4 << 20)))];
        let (before, after) = (numbered(0, 0..1), numbered(0, 1..2));
        let records = [before, oversized, after, numbered(1, 0..1)].concat();
        let failures = f.log.append(&f.topic, records).await.unwrap();
        let failures = Vec::from_iter(failures.iter().map(|f| (f.index, f.may_be_stored)));
        assert_eq!(failures, [(1, false), (2, false)]);
        assert_eq!((f.bounds(0).await.end, f.bounds(1).await.end), (1, 1));
    })
    .await;
}

#[tokio::test]
async fn an_unreachable_broker_is_named_without_the_password() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut kafka = kafka_settings();
    kafka.brokers = listener.local_addr().unwrap().to_string();
    drop(listener);
    kafka.connect_timeout = Duration::from_secs(1);
    kafka.options = vec![
        ("sasl.password".into(), "hunter2".into()),
        // The reason then waits behind many log lines.
        ("debug".into(), "all".into()),
    ];
    let opened = open_kafka(kafka.clone(), settings()).await;
    let message = opened.err().unwrap().to_string();
    assert!(message.starts_with(&format!("cannot reach Kafka at {}", kafka.brokers)));
    assert!(message.contains("refused"), "{message}");
    assert!(!message.contains("hunter2"));
}

#[tokio::test]
async fn a_producer_that_failed_for_good_is_replaced() {
    let (cluster, f) = on_mock().await;
    let fatal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER;
    cluster.request_errors(RDKafkaApiKey::Produce, &[fatal]);
    let failures = f.log.append(&f.topic, numbered(0, 1..2)).await.unwrap();
    assert_eq!(failures.len(), 1);
    f.append(numbered(0, 2..3)).await;
    assert_eq!(numbers(&f.read(0, 0..2).await), [0, 2]);
}

#[tokio::test]
async fn an_outage_leaves_a_write_in_doubt_and_readers_outlast_it() {
    let (cluster, f) = on_mock().await;
    let mut at_tail = f.reader(0, 0);
    read_until(&mut *at_tail, 1).await;

    cluster.broker_down(1).unwrap();
    let mut from_start = f.reader(0, 0);
    let outage = async {
        let failures = f.log.append(&f.topic, numbered(0, 1..2)).await.unwrap();
        assert!(failures[0].may_be_stored);
        cluster.broker_up(1).unwrap();
        eventually(async || f.log.bounds(&f.topic, &[0]).await.is_ok()).await;
        f.append(numbered(0, 2..3)).await;
    };
    within_deadline(async {
        let readers = (
            read_until(&mut *at_tail, 2),
            read_until(&mut *from_start, 2),
        );
        let (at_tail, from_start, ()) = tokio::join!(readers.0, readers.1, outage);
        assert_eq!(numbers(&at_tail), [2]);
        assert_eq!(numbers(&from_start), [0, 2]);
    })
    .await;
}

#[tokio::test]
async fn more_topics_than_one_producer_takes_are_all_written() {
    with_topic(async |f| {
        let write_one = async |n| {
            let topic = format!("{}.{n}", f.topic);
            let other = Fixture { topic, ..f.clone() };
            other.create(1, KEEP).await;
            other.append(numbered(0, 0..2)).await;
            let end = other.bounds(0).await.end;
            other.log.delete_topic(&other.topic).await.unwrap();
            end
        };
        let ends = futures_util::future::join_all((0..130).map(write_one)).await;
        assert_eq!(ends, [2; 130]);
    })
    .await;
}
