//! With a plain topic at an end.

use super::*;

#[tokio::test]
async fn a_topic_is_copied_exactly_and_nothing_comes_back() {
    let storage = Backend::Kafka.storage().await;
    let (east, west) = (
        Topic::create(&storage, "east", 3, &[]).await,
        Topic::named(&storage, "west"),
    );
    let bytes = |bytes: &[u8]| Some(bytes.to_vec());
    let headers = [("a", bytes(b"\xff\0")), ("none", None), ("a", bytes(b""))];
    let mut messages = [
        Message {
            key: bytes(b"\0\xfe"),
            ..Message::of(b"\x80\0\n")
        },
        Message {
            headers: headers.map(|(name, value)| (name.to_owned(), value)).into(),
            ..Message::of("text")
        },
        Message {
            partition: 2,
            key: bytes(b"gone"),
            ..Message::default()
        },
        Message {
            partition: 2,
            key: bytes(b""),
            ..Message::of("")
        },
    ];
    for (minutes, message) in (1..).zip(&mut messages) {
        message.time_ms = Some(chrono::Utc::now().timestamp_millis() - minutes * 60_000);
    }
    east.write(&messages).await;

    once(&east.url(), &west.url(), "--create").await.ok();
    assert_eq!(west.read().await, messages);

    west.write(&[Message {
        partition: 1,
        ..Message::of("from the west")
    }])
    .await;
    once(&west.url(), &east.url(), "").await.ok();
    once(&east.url(), &west.url(), "").await.ok();
    let all = west.read().await;
    assert_eq!(all.len(), messages.len() + 1);
    assert_eq!(east.read().await, all);
}

#[tokio::test]
async fn a_topic_goes_into_an_event_type_and_out_again() {
    let (node, storage) = tokio::join!(Backend::Embedded.start(&[]), Backend::Kafka.storage());
    let (source, last) = (
        Topic::create(&storage, "source", 2, &[]).await,
        Topic::named(&storage, "last"),
    );
    let stock = node
        .create(compacted("stock").with(json!({
            "partition_count": 2,
            "partition_strategy": "user_defined",
        })))
        .await;
    let sent = [keyed("a", 0), keyed("b", 1)];
    let message = |partition, key: &str, event: Option<&Value>| Message {
        partition,
        key: Some(key.into()),
        value: event.map(|event| event.to_string().into()),
        ..Message::default()
    };
    source
        .write(&[
            message(0, "a", Some(&sent[0])),
            message(1, "gone", None),
            message(1, "b", Some(&sent[1])),
        ])
        .await;

    once(&source.url(), &url(&node, "stock"), "").await.ok();
    let stored = stock.read_all().await;
    let places = stored
        .iter()
        .map(|found| (found.partition, found.offset, found.number()));
    assert_eq!(Vec::from_iter(places), [(0, 0, 0), (1, 1, 1)]);
    assert_eq!(
        stored[1].event["metadata"]["eid"],
        sent[1]["metadata"]["eid"]
    );
    assert_recent_timestamp(&stored[1].event["metadata"]["received_at"]);

    once(&url(&node, "stock"), &last.url(), "--create")
        .await
        .ok();
    let parts = |found: Message| (found.partition, found.key.unwrap(), found.value);
    let text = |index: usize| Some(stored[index].text.clone().into_bytes());
    assert_eq!(
        Vec::from_iter(last.read().await.into_iter().map(parts)),
        [
            (0, b"a".to_vec(), text(0)),
            (1, b"gone".to_vec(), None),
            (1, b"b".to_vec(), text(1))
        ]
    );

    once(&url(&node, "stock"), &source.url(), "").await.ok();
    assert_eq!(source.read().await.len(), 3);
}
