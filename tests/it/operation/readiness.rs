//! `/ready` follows the store, the log, the lease and a stop; `/health` follows none of them.

use url::Url;

use super::launch;
use super::proxy::{Protocol, Proxy};
use crate::support::*;

on_both_backends!(a_stopping_node_is_not_ready_and_serves_until_a_second_signal);

async fn a_stopping_node_is_not_ready_and_serves_until_a_second_signal(backend: Backend) {
    let mut node = backend.start(&["--shutdown-delay-ms", "600000"]).await;
    let orders = node.create(undefined("orders")).await;
    await_ready(&node).await;
    node.get("/ready?needs=luck").await.refused(400, "needs");
    node.process().signal("TERM");
    await_fault(&node, "it is stopping").await;
    node.get("/ready?needs=lease")
        .await
        .refused(503, "stopping");
    let newcomer = Api::new(node.address());
    newcomer.event_type("orders").publish(numbered(0..2)).await;
    assert_eq!(orders.read_numbers().await, [0, 1]);
    node.terminate().await;
}

async fn await_ready(node: &Api) {
    eventually("readiness", async || node.get("/ready").await.status == 200).await;
}

async fn await_fault(node: &Api, fault: &str) {
    eventually(fault, async || {
        let reply = node.get("/ready").await;
        reply.status != 200
            && reply.problem(503)["detail"] == format!("This node is not ready: {fault}.")
    })
    .await;
    node.get("/health").await.expect(200);
}

/// Starts a node that reaches one of its services through a proxy.
pub async fn behind_proxy(
    storage: &Storage,
    protocol: Protocol,
    lease_ms: &str,
) -> (Process, Api, Proxy) {
    let database = Url::parse(&storage.database_url()).unwrap();
    let target = match protocol {
        Protocol::Kafka => kafka_brokers(),
        Protocol::Any | Protocol::Slow => format!(
            "{}:{}",
            database.host_str().unwrap(),
            database.port().unwrap()
        ),
    };
    let proxy = Proxy::start(target.clone(), protocol).await;
    let mut command = rioni();
    for argument in storage.serve_command().get_args() {
        command.arg(argument.to_str().unwrap().replace(&target, &proxy.address));
    }
    let (process, node) = launch(command.args(["--lease-ms", lease_ms])).await;
    await_ready(&node).await;
    (process, node, proxy)
}

#[tokio::test]
async fn without_postgres_a_node_is_not_ready_though_it_publishes_on_its_lease() {
    let storage = Backend::Kafka.storage().await;
    let (_process, node, postgres) = behind_proxy(&storage, Protocol::Any, "600000").await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..1)).await;
    postgres.set_open(false);
    await_fault(&node, "the store does not answer").await;
    node.get("/ready?needs=log,lease").await.expect(200);
    orders.publish(numbered(1..2)).await;
    postgres.set_open(true);
    await_ready(&node).await;
}

#[tokio::test]
async fn a_node_whose_lease_has_run_out_is_not_ready() {
    let storage = Backend::Kafka.storage().await;
    let (_process, node, postgres) = behind_proxy(&storage, Protocol::Any, "3000").await;
    postgres.set_open(false);
    await_fault(&node, "the store does not answer; its lease has run out").await;
    node.get("/ready?needs=log,lease")
        .await
        .refused(503, "lease");
    postgres.set_open(true);
    await_ready(&node).await;
}

#[tokio::test]
async fn without_kafka_a_node_is_not_ready() {
    let storage = Backend::Kafka.storage().await;
    let (_process, node, kafka) = behind_proxy(&storage, Protocol::Kafka, "600000").await;
    kafka.set_open(false);
    await_fault(&node, "the log does not answer").await;
    kafka.set_open(true);
    await_ready(&node).await;
}
