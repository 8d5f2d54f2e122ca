//! Events that the target does not take.

use super::*;

#[tokio::test]
async fn a_refused_event_stops_the_relay_or_is_parked() {
    let (east, west) = two_nodes().await;
    let orders = east.create(undefined("orders")).await;
    orders
        .publish([0, 1, 200, 3, 400, 5].map(|n| json!({"n": n})))
        .await;
    let small = |name| undefined(name).with_schema(json!({"properties": {"n": {"maximum": 99}}}));
    let from = url(&east, "orders");

    for (name, flags) in [
        ("replica", "--no-follow"),
        ("plain", "--no-follow --plain=to"),
    ] {
        let (copy, to) = (west.create(small(name)).await, url(&west, name));
        for _ in 0..2 {
            once(&from, &to, flags)
                .await
                .failed(3, &["partition 0", &offset(2), "#/n"]);
        }
        assert_eq!(copy.read_numbers().await[..2], [0, 1]);

        let (_file, path) = file("");
        once(&from, &to, &format!("{flags} --park={path}"))
            .await
            .ok();
        assert_eq!(copy.read_numbers().await, [0, 1, 3, 5]);
        let lines = std::fs::read_to_string(&path).unwrap();
        let parked: Value = lines
            .lines()
            .map(|line| line.parse::<Value>().unwrap())
            .collect();
        assert_eq!(column(&parked, "offset"), json!([offset(2), offset(4)]));
        assert_eq!(parked[0]["record"]["value"], r#"{"n":200}"#);
        assert!(
            parked[0]["cause"].as_str().unwrap().contains("#/n"),
            "{parked}"
        );
    }

    let (copy, parked) = (
        west.create(small("third")).await,
        west.create(undefined("parked")).await,
    );
    let flags = format!("--no-follow --park={}", url(&west, "parked"));
    once(&from, &url(&west, "third"), &flags).await.ok();
    assert_eq!(copy.read_numbers().await, [0, 1, 3, 5]);
    let offsets = parked
        .read_all()
        .await
        .into_iter()
        .map(|found| found.event["offset"].clone());
    assert_eq!(Vec::from_iter(offsets), [offset(2), offset(4)]);
}

#[tokio::test]
async fn a_record_too_large_for_a_topic_is_refused() {
    let storage = Backend::Kafka.storage().await;
    let source = Topic::create(&storage, "source", 1, &[]).await;
    let target = Topic::create(&storage, "target", 1, &[("max.message.bytes", "10000")]).await;
    let mut random = fastrand::Rng::with_seed(1);
    let large = Vec::from_iter((0..50_000).map(|_| random.u8(..)));
    source
        .write(&[
            Message::of("before"),
            Message::of(large),
            Message::of("after"),
        ])
        .await;

    once(&source.url(), &target.url(), "")
        .await
        .failed(3, &["partition 0", "large"]);
    assert_eq!(target.texts().await, ["before"]);

    let (_file, path) = file("");
    once(&source.url(), &target.url(), &format!("--park={path}"))
        .await
        .ok();
    assert_eq!(target.texts().await, ["before", "after"]);
    let parked: Value = std::fs::read_to_string(&path).unwrap().parse().unwrap();
    assert!(parked["record"]["value"]["base64"].is_string());
}
