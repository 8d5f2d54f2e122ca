//! Who gets which format, and where.

use super::*;

#[tokio::test]
async fn only_a_scraper_gets_the_text() {
    let node = Backend::Embedded.start(&[]).await;
    let (json, open, plain) = ("application/json", "application/openmetrics", "text/plain");
    for (accept, expected) in [
        (PROMETHEUS, open),
        ("text/plain;version=0.0.4;q=1,*/*;q=0.1", plain),
        (
            "application/openmetrics-text;q=0.2, Text/Plain; version=0.0.4",
            plain,
        ),
        ("*/*", json),
        ("", json),
        (
            "text/plain, application/json, application/*+json, */*",
            json,
        ),
        ("application/json, application/openmetrics-text;q=0.5", json),
        ("application/openmetrics-text;q=0", json),
    ] {
        let reply = node.get("/metrics").header("accept", accept).await;
        let media_type = reply.expect(200).header("content-type").unwrap();
        assert!(media_type.starts_with(expected), "{accept}: {media_type}");
        let text = str::from_utf8(&reply.body).unwrap();
        assert_eq!(text.ends_with("# EOF\n"), expected == open);
        assert_eq!(text.contains("\nrioni_refusals_total{"), expected != json);
    }
}

#[tokio::test]
async fn the_second_port_needs_no_token_and_serves_nothing_else() {
    let provider = Provider::start().await;
    let flags = provider.flags();
    let mut flags = Vec::from_iter(flags.iter().map(String::as_str));
    flags.push("--metrics-listen=127.0.0.1:0");
    let mut node = Backend::Embedded.start(&flags).await;
    let announcement = Regex::new("http://([0-9.:]+)/metrics").unwrap();
    let mut found = None;
    eventually("the address in the log", async || {
        let log = node.process().stderr();
        found = announcement.captures(&log).map(|it| it[1].to_owned());
        found.is_some()
    })
    .await;
    let second = Api::new(found.unwrap());

    let without_token = node.get("/metrics").header("accept", PROMETHEUS).await;
    without_token.problem(401);
    let cause = [("cause", "unauthenticated")];
    assert_eq!(
        scrape(&second).await.get("rioni_refusals_total", &cause),
        Some(1.0)
    );
    assert!(second.get("/metrics").await.body.starts_with(b"# HELP"));
    second.get("/event-types").await.problem(404);
    node.terminate().await;
}

#[tokio::test]
async fn the_version_and_nakadis_other_metrics_are_json() {
    let node = Backend::Embedded.start(&[]).await;
    let version = node.get("/version").await.ok();
    assert_eq!(version["version"], env!("CARGO_PKG_VERSION"));
    let orders = node.create(undefined("order.placed")).await;
    orders.publish([json!({"n": 1})]).await;
    orders.read_all().await;
    let timers = node.get("/request-metrics").await.ok()["timers"].take();
    assert_eq!(timers["POST /event-types/{name}/events"]["count"], 1);
    let meters = node.get("/stream-metrics").await.ok()["meters"].take();
    assert_eq!(meters["order#placed.bytes-flushed"]["count"], 7);
}
