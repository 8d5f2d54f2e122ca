//! Flags and ends that cannot work.

use super::{ends::Topic, *};

#[tokio::test]
async fn each_mistake_is_named() {
    let (node, storage) = (
        Backend::Embedded.start(&[]).await,
        Backend::Kafka.storage().await,
    );
    node.create(undefined("orders")).await;
    let (orders, missing) = (url(&node, "orders"), url(&node, "missing"));
    let topic = Topic::named(&storage, "missing").url;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, r#"{"type": "record"}"#).unwrap();
    let schema = file.path().display();
    let registry = format!("--target-schema-registry http://{}", node.address());
    for (words, code, said) in [
        (
            format!("{missing} --key n"),
            4,
            format!("the target {missing}"),
        ),
        (
            format!("{topic} --key n"),
            1,
            "the topic does not exist".into(),
        ),
        (format!("{orders} --key .n"), 2, "a member's path".into()),
        (
            format!("{orders} --key n --window 0"),
            2,
            "--window must be".into(),
        ),
        (
            format!("{orders} --key n --until 1h"),
            2,
            "--until must be after".into(),
        ),
        (
            format!("{orders} --key n --output {orders}"),
            2,
            "neither the source".into(),
        ),
        (
            format!("{orders} --key n {registry}"),
            2,
            "only for a topic".into(),
        ),
        (
            format!("{topic} --key n --target-avro-schema {schema}"),
            3,
            "not an Avro schema".into(),
        ),
    ] {
        let remarks = run(&format!("--source {orders} --target {words}"), code)
            .await
            .stderr();
        assert!(remarks.contains(&said), "{words}: {remarks}");
    }
}
