//! kcat, a Kafka client that knows nothing of Rioni.

use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::{kafka_brokers, within_deadline};

/// Runs kcat on a topic of the test broker, and returns its lines.
pub async fn kcat(topic: &str, arguments: &[&str], input: &str) -> Vec<String> {
    let mut child = Command::new("kcat")
        .args(["-q", "-b", &kafka_brokers(), "-t", topic])
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .expect("kcat is installed, as scripts/test sees to");
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .await
        .unwrap();
    let output = within_deadline("kcat", child.wait_with_output())
        .await
        .unwrap();
    assert!(
        output.status.success(),
        "kcat: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect()
}
