//! Calls from the pages of other origins.

use reqwest::Method;

use crate::support::*;

const APP: &str = "https://app.example";
const ALLOW_ORIGIN: &str = "access-control-allow-origin";

fn preflight(node: &Node, origin: &str) -> Call {
    node.call(Method::OPTIONS, "/event-types/orders")
        .header("origin", origin)
        .header("access-control-request-method", "PUT")
        .header("access-control-request-headers", "authorization,x-flow-id")
}

#[tokio::test]
async fn a_listed_origin_can_read_replies_errors_and_streams() {
    let flags = [
        "--cors-origin",
        "http://localhost:3000",
        "--cors-origin",
        APP,
    ];
    let node = Backend::Embedded.start(&flags).await;
    let orders = node.create(undefined("orders")).await;

    let reply = preflight(&node, APP).await;
    reply.expect(204);
    assert_eq!(reply.header(ALLOW_ORIGIN), Some(APP));
    assert_eq!(
        reply.header("access-control-allow-headers"),
        Some("authorization,x-flow-id")
    );
    assert!(
        reply
            .header("access-control-allow-methods")
            .unwrap()
            .contains("PUT")
    );

    for (call, status) in [
        (orders.try_publish(numbered(0..1)), 200),
        (node.get("/event-types/missing"), 404),
        (node.get("/no-such-route"), 404),
        (node.delete("/event-types"), 405),
        (orders.get("").header("x-flow-id", &"x".repeat(2000)), 400),
    ] {
        let reply = call.header("origin", APP).await;
        assert_eq!(reply.expect(status).header(ALLOW_ORIGIN), Some(APP));
        assert_eq!(reply.header("vary"), Some("origin"));
    }
    let stream = orders.get("/events").header("origin", APP).stream().await;
    assert_eq!(stream.header(ALLOW_ORIGIN), Some(APP));
    let exposed = stream.header("access-control-expose-headers").unwrap();
    assert!(exposed.contains("X-Nakadi-StreamId"));
}

#[tokio::test]
async fn other_origins_are_refused() {
    let node = Backend::Embedded.start(&["--cors-origin", APP]).await;
    for origin in ["http://app.example", "https://app.example.org", "null"] {
        for call in [
            preflight(&node, origin),
            node.get("/event-types").header("origin", origin),
        ] {
            let reply = call.await;
            reply.refused(403, "--cors-origin");
            assert_eq!(reply.header(ALLOW_ORIGIN), None);
        }
    }
}

#[tokio::test]
async fn a_star_admits_every_origin_but_no_foreign_host() {
    let node = Backend::Embedded.start(&["--cors-origin", "*"]).await;
    let call = || node.get("/event-types").header("origin", APP);
    assert_eq!(call().await.expect(200).header(ALLOW_ORIGIN), Some(APP));
    call()
        .header("host", "app.example")
        .await
        .refused(403, "Host");
}
