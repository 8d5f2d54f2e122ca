//! What `rioni publish` sends again, to servers that honour keys and to those that do not.

use std::sync::Arc;

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
};
use parking_lot::Mutex;

use crate::support::*;

/// Publishes two events to a server that answers with these statuses. Returns each request's key and body.
async fn requests(statuses: &'static [u16], honours_keys: bool) -> Vec<(String, Value)> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&seen);
    let answer = move |headers: HeaderMap, Json(body): Json<Value>| {
        let key = headers["idempotency-key"].to_str().unwrap().to_owned();
        let mut noted = noted.lock();
        let status = StatusCode::from_u16(statuses[noted.len()]).unwrap();
        noted.push((key.clone(), body));
        let items = json!([{"publishing_status": "submitted"}, {"publishing_status": "failed"}]);
        let echo = honours_keys.then_some([("idempotency-key", key)]);
        std::future::ready((status, echo, [("retry-after", "0")], Json(items)).into_response())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!(numbered(0..2)).to_string()).unwrap();
    let mut publish = Process::spawn(
        rioni()
            .args(["publish", "--url", &url, "orders"])
            .arg(file.path()),
    );
    assert!(publish.exit_status().await.success());
    assert_eq!(publish.stdout(), "2 events stored in orders\n");
    assert_eq!(publish.stderr().contains("clear answer"), !honours_keys);
    std::mem::take(&mut *seen.lock())
}

#[tokio::test]
async fn the_same_key_and_body_go_to_a_server_that_honours_keys() {
    let seen = requests(&[502, 409, 207, 200], true).await;
    assert_eq!(seen, vec![(seen[0].0.clone(), json!(numbered(0..2))); 4]);
}

#[tokio::test]
async fn any_other_server_gets_only_the_failed_events_again() {
    let seen = requests(&[207, 200], false).await;
    assert_eq!(seen[1].1, json!(numbered(1..2)));
    assert_ne!(seen[0].0, seen[1].0);
}
