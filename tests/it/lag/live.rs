//! Following a pipeline as it runs.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use super::{ends::Front, *};

on_both_backends!(idle_and_new_partitions_hold_no_window_open);

async fn metrics_of(lag: &mut Process) -> Api {
    eventually("the metrics' address", async || {
        assert!(!lag.has_exited(), "{}", lag.stderr());
        lag.stderr().contains("/metrics\n")
    })
    .await;
    let said = lag.stderr();
    let address = said.split_once("metrics are at http://").unwrap().1;
    Api::new(address.split_once('/').unwrap().0.to_owned())
}

async fn metric(metrics: &Api, series: &str) -> f64 {
    let text = String::from_utf8(metrics.get("/metrics").await.expect(200).body.to_vec()).unwrap();
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value
        .unwrap_or_else(|| panic!("no {series} in {text}"))
        .parse()
        .unwrap()
}

async fn idle_and_new_partitions_hold_no_window_open(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(user_partitioned("orders", 2)).await;
    let receipts = node.create(user_partitioned("receipts", 1)).await;
    let (source, target) = (url(&node, "orders"), url(&node, "receipts"));
    let mut lag = start(&format!(
        "--source {source} --target {target} --key n --window 1s --disorder 2s --lost-after 5s --json --metrics-listen 127.0.0.1:0"
    ));
    let metrics = metrics_of(&mut lag).await;
    let grow = node.put("/event-types/receipts/partition-count");
    grow.json(&json!({"partition_count": 2})).await.expect(204);

    let before = now_ms();
    orders
        .publish([
            event_in(0, 1),
            event_in(0, 2),
            event(json!({})).with_metadata(json!({"partition": "0"})),
        ])
        .await;
    let between = now_ms();
    receipts.publish([event_in(1, 1), event_in(1, 1)]).await;
    let after = now_ms();
    eventually("the windows", async || {
        let windows = printed(&lag, "window");
        ["count", "lost", "duplicated", "unreadable"].map(|it| sum(&windows, it)) == [1; 4]
    })
    .await;

    let [pair] = &printed(&lag, "pair")[..] else {
        panic!("{}", lag.stdout())
    };
    let [from, to] = ["timestamp0", "timestamp1"].map(|it| pair[it].as_i64().unwrap());
    assert!([before, from, between, to, after].is_sorted(), "{pair}");
    assert_eq!(pair["lag_ms"], to - from);
    for outcome in ["paired", "lost", "duplicated", "unreadable"] {
        let series = format!("rioni_lag_events_total{{outcome=\"{outcome}\"}}");
        assert_eq!(metric(&metrics, &series).await, 1.0);
    }
    let p99 = metric(&metrics, "rioni_lag_window_seconds{statistic=\"p99\"}").await;
    assert_eq!(p99, (to - from) as f64 / 1000.0);

    lag.signal("INT");
    assert!(lag.exit_status().await.success());
    for said in ["it has no member n", "total: 1 paired, 1 lost"] {
        assert!(lag.stderr().contains(said), "{}", lag.stderr());
    }
}

#[tokio::test]
async fn an_outage_of_the_target_makes_no_loss() {
    let (node, front) = (
        Backend::Embedded.start(&[]).await,
        Arc::new(Front::default()),
    );
    let orders = node.create(undefined("orders")).await;
    let receipts = node.create(undefined("receipts")).await;
    let (source, target) = (
        url(&node, "orders"),
        url(&front.of(&node).await, "receipts"),
    );
    let mut lag = start(&format!(
        "--source {source} --target {target} --key n --time at --target-time at --window 1s --disorder 1s --lost-after 1s --json --no-pairs --metrics-listen 127.0.0.1:0"
    ));
    metrics_of(&mut lag).await;
    front.is_down.store(true, SeqCst);
    eventually("a warning", async || lag.stderr().contains("trying again")).await;

    let at = now_ms() + 1000;
    orders.publish([json!({"n": 1, "at": at})]).await;
    receipts.publish([json!({"n": 1, "at": at + 250})]).await;
    eventually("the time for a loss to pass", async || now_ms() > at + 4000).await;
    assert_eq!(lag.stdout(), "");
    front.is_down.store(false, SeqCst);
    eventually("the window", async || !printed(&lag, "window").is_empty()).await;
    let windows = printed(&lag, "window");
    assert_eq!(
        ["count", "lost", "max_lag_ms"].map(|it| sum(&windows, it)),
        [1, 0, 250]
    );
    assert!(printed(&lag, "pair").is_empty());
}
