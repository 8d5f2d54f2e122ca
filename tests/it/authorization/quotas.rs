//! Quotas of requests and bytes, for each client.

use super::*;

/// Repeats the call until it is refused, and returns how many went through before.
async fn until_refused(call: impl Fn() -> Call) -> i64 {
    for accepted in 0..200 {
        let reply = call().await;
        if reply.status != 200 {
            reply.refused(429, "quota");
            let seconds: u32 = reply.header("retry-after").unwrap().parse().unwrap();
            assert!((1..=60).contains(&seconds), "{seconds}");
            return accepted;
        }
    }
    panic!("the quota never applied");
}

#[tokio::test]
async fn a_client_uses_up_its_own_quota_alone() {
    for flag in [
        "--quota-requests-per-second=2",
        "--quota-bytes-per-second=2000",
    ] {
        let site = Site::start(&[flag]).await;
        let orders = site.root().create(undefined("orders")).await;
        let publish = |api: &Api| {
            api.event_type("orders")
                .try_publish([json!({"text": "x".repeat(900)})])
        };
        let greedy = site.user("greedy");

        let accepted = until_refused(|| publish(&greedy)).await;
        assert!(accepted > 0, "{flag}");
        assert_eq!(orders.written().await, accepted, "{flag}");
        publish(&site.user("modest")).await.expect(200);
        let root = site.root();
        for _ in 0..20 {
            publish(&root).await.expect(200);
        }
        eventually("the quota to refill", async || {
            publish(&greedy).await.status == 200
        })
        .await;
    }
}

#[tokio::test]
async fn a_batch_above_a_seconds_quota_is_not_refused_for_ever() {
    let node = Backend::Embedded
        .start(&["--quota-bytes-per-second=1000"])
        .await;
    let orders = node.create(undefined("orders")).await;
    let publish = || orders.try_publish([json!({"text": "x".repeat(10_000)})]);
    eventually("the batch to pass", async || publish().await.status == 200).await;
    until_refused(publish).await;
}

#[tokio::test]
async fn quotas_apply_without_authentication_and_spare_the_health_check() {
    let node = Backend::Embedded
        .start(&["--quota-requests-per-second=2"])
        .await;
    until_refused(|| node.get("/event-types")).await;
    for _ in 0..10 {
        node.get("/health").await.expect(200);
        node.get("/ready").await.expect(200);
    }
}
