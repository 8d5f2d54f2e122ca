//! The forms of the node's own log.

use crate::support::*;

const FLOW_ID: &str = r#"flow "7"}"#;

async fn log_of_a_request(flags: &[&str]) -> String {
    let mut node = Backend::Embedded.start(flags).await;
    let feature = json!({"feature": "access_log_enabled", "enabled": true});
    node.post("/settings/features").json(&feature).await;
    eventually("the request to be logged", async || {
        let call = node.get("/event-types").header("x-flow-id", FLOW_ID);
        call.await.expect(200);
        node.process().stderr().contains("served")
    })
    .await;
    node.terminate().await;
    node.process().stderr()
}

#[tokio::test]
async fn off_a_terminal_every_line_is_json_and_a_requests_has_its_flow_id() {
    let log = log_of_a_request(&[]).await;
    let lines: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let served = lines
        .iter()
        .rfind(|line| line["message"] == "served")
        .unwrap();
    assert_eq!(served["span"]["flow_id"], FLOW_ID);
    assert_eq!(served["level"], "INFO");
    assert_eq!(served["status"], 200);
}

#[tokio::test]
async fn text_can_be_asked_for() {
    let log = log_of_a_request(&["--log-format", "text"]).await;
    let served = log.lines().rfind(|line| line.contains("served")).unwrap();
    assert!(served.contains(&format!("flow_id={FLOW_ID:?}")), "{served}");
}
