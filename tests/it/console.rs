//! How the console's files are served. `tests/console` has what they do in a browser.

use crate::support::*;

#[tokio::test]
async fn the_files_need_no_token_and_come_under_a_strict_policy() {
    let node = Backend::Embedded
        .start(&[
            "--auth-issuer=http://127.0.0.1:1/realm",
            "--auth-audience=rioni",
            "--console-client-id=console",
            "--console-connect-origin=https://tokens.example.org/path",
        ])
        .await;
    assert_eq!(
        node.get("/console").await.expect(308).header("location"),
        Some("console/")
    );
    let page = node.get("/console/").await;
    let policy = page.expect(200).header("content-security-policy").unwrap();
    assert!(
        policy.starts_with("default-src 'none'; script-src 'self';") && !policy.contains("unsafe"),
        "{policy}"
    );
    assert!(
        policy.contains("connect-src 'self' http://127.0.0.1:1 https://tokens.example.org;"),
        "{policy}"
    );
    let script = node.get("/console/lib/dom.js").await;
    assert_eq!(script.body, include_str!("../../console/lib/dom.js"));
    let again = node
        .get("/console/lib/dom.js")
        .header("if-none-match", script.header("etag").unwrap());
    again.await.expect_empty(304);
    assert_eq!(
        node.get("/console/config.json").await.ok(),
        json!({"authentication": true, "issuer": "http://127.0.0.1:1/realm", "client_id": "console", "scope": "openid", "audience": "rioni"})
    );

    node.get("/console/none.js").await.refused(404, "none.js");
    node.wire("GET /console/../event-types", &[])
        .await
        .expect_status(404)
        .await;
    node.post("/console/").await.problem(401);
    node.get("/consoles").await.problem(401);
}

#[tokio::test]
async fn a_client_needs_an_issuer() {
    let storage = Backend::Embedded.storage().await;
    let process = Process::spawn(storage.serve_command().arg("--console-client-id=console"));
    assert!(process.failure().await.contains("--auth-issuer"));
}
