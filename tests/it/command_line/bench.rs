//! `rioni bench`.

use super::*;

on_both_backends!(
    a_backlog_comes_back_whole_and_nothing_is_left,
    a_fixed_rate_is_one_live_phase
);

/// Checks the marks around each phase, and that each event came back once.
#[track_caller]
fn summary(ended: &Ended, events: u32, phases: &[&str]) -> Value {
    let parse = |line| serde_json::from_str::<Value>(line).unwrap();
    let mut lines: Vec<_> = ended.ok().lines().map(parse).collect();
    let summary = lines.pop().unwrap()["summary"].take();
    let marks = |phase| ["start", "end"].map(|at| json!({"phase": phase, "at": at}));
    assert_eq!(lines, Vec::from_iter(phases.iter().flat_map(marks)));
    assert_eq!(summary["events"], events);
    for count in ["lost", "duplicated", "changed", "foreign"] {
        assert_eq!(summary[count], 0, "{summary}");
    }
    for phase in phases {
        let figure = |name: &str| summary["phases"][phase][name].as_f64().unwrap();
        assert!(figure("events_per_second") > 0.0, "{summary}");
        assert!(figure("p99_ms") >= figure("p50_ms"), "{summary}");
    }
    summary
}

async fn assert_nothing_is_left(node: &Api) {
    let types = run(node, "event-type list").await;
    assert!(!types.ok().contains("bench"), "{types:?}");
    assert_eq!(node.get("/subscriptions").await.ok()["items"], json!([]));
}

async fn a_backlog_comes_back_whole_and_nothing_is_left(backend: Backend) {
    let node = backend.start(&[]).await;
    let ended = run(
        &node,
        "bench --events 2050 --read-batch 50 --event-types 2 --json",
    )
    .await;
    let summary = summary(&ended, 2050, &["publish", "read"]);
    assert!(summary["bytes"].as_u64().unwrap() > 2050 * 800);
    assert_nothing_is_left(&node).await;
}

async fn a_fixed_rate_is_one_live_phase(backend: Backend) {
    let node = backend.start(&[]).await;
    let ended = run(&node, "bench --events 100 --rate 200 --batch 2 --json").await;
    let live = &summary(&ended, 100, &["live"])["phases"]["live"];
    assert!(live["seconds"].as_f64().unwrap() >= 0.49, "{live}");
    assert!(live["p50_ms"].as_f64().unwrap() > 0.0, "{live}");
}

#[tokio::test]
async fn a_default_stream_is_committed_on_another_node() {
    let storage = Backend::Kafka.storage().await;
    let (node, other) = (storage.start(&[]).await, storage.start(&[]).await);
    let words = "bench --events 100 --default-stream --keep --json --commit-url";
    let ended = run(&node, &format!("{words} {}", other.address())).await;
    summary(&ended, 100, &["publish", "read"]);
    let kept = node.get("/subscriptions").await.ok();
    let id = kept["items"][0]["id"].as_str().unwrap();
    let stats = node.get(&format!("/subscriptions/{id}/stats")).await.ok();
    let partitions = stats["items"][0]["partitions"].as_array().unwrap();
    let unconsumed = partitions.iter().map(|found| &found["unconsumed_events"]);
    assert_eq!(Vec::from_iter(unconsumed), [&json!(0); 4]);
}

#[tokio::test]
async fn an_event_type_that_exists_is_read_from_its_end_and_stays() {
    let node = Backend::Embedded.start(&[]).await;
    let words = "bench --events 200 --read-batch 1 --name orders";
    let first = run(&node, &format!("{words} --read stream --keep")).await;
    assert!(first.ok().contains("0 lost, 0 changed"), "{first:?}");
    for read in ["stream", "subscription"] {
        let again = run(&node, &format!("{words} --read {read} --json")).await;
        summary(&again, 200, &["publish", "read"]);
    }
    node.get("/event-types/orders").await.ok();
}

#[tokio::test]
async fn it_cleans_up_after_ctrl_c_and_after_a_failure() {
    let node = Backend::Embedded
        .start(&["--max-batch-events", "100"])
        .await;
    let mut running = start(&node, "bench --events 1000 --rate 10 --batch 1 --json");
    assert!(running.line().await.contains("start"));
    running.interrupt().await.failed(130, &["interrupted"]);
    run(&node, "bench --events 200 --batch 200")
        .await
        .failed(3, &["100"]);
    assert_nothing_is_left(&node).await;

    for (flags, cause) in [
        ("--events 0", "--events"),
        ("--rate NaN", "--rate"),
        ("--batch 50000 --connections 11", "at most 500000"),
        ("--read stream --commit-url 127.0.0.1:1", "no commits"),
    ] {
        run(&node, &format!("bench {flags}"))
            .await
            .failed(2, &[cause]);
    }
}
