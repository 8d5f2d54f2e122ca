//! Several nodes on one Kafka and one Postgres.

use futures_util::future::join_all;

use crate::support::*;

async fn two_nodes(flags: &[&str]) -> (Node, Node) {
    let storage = Backend::Kafka.storage().await;
    tokio::join!(storage.start(flags), storage.start(flags))
}

#[tokio::test]
async fn nodes_start_at_once_on_a_fresh_database_and_share_new_types() {
    let storage = Backend::Kafka.storage().await;
    let nodes = join_all((0..4).map(|_| storage.start(&[]))).await;

    for first in 0..nodes.len() {
        let name = format!("made-on-{first}");
        let on = |step: usize| nodes[(first + step) % nodes.len()].event_type(&name);
        // A node must not remember that the name was unknown.
        on(1).try_publish(numbered(0..1)).await.problem(404);
        nodes[first].create(undefined(&name)).await;
        let mut stream = on(2).stream("").await;
        on(1).publish(numbered(0..1)).await;
        on(3).publish(numbered(1..2)).await;
        assert_eq!(
            [
                stream.next_event().await.number(),
                stream.next_event().await.number()
            ],
            [0, 1]
        );
    }
}

#[tokio::test]
async fn changes_reach_the_other_node() {
    let (one, other) = two_nodes(&[]).await;
    let here = one.create(undefined("orders")).await;
    let there = other.event_type("orders");
    there.publish([json!({})]).await;

    here.put(&undefined("orders").with_schema(json!({"required": ["n"]})))
        .await
        .expect(200);
    assert_eq!(there.definition().await["schema"]["version"], "1.1.0");
    eventually("the new schema to apply", async || {
        there.try_publish([json!({})]).await.status == 422
    })
    .await;

    let stream = there.stream("").await;
    here.delete().await.expect(200);
    there.try_publish(numbered(0..1)).await.problem(404);
    stream.rest().await;

    one.create(undefined("orders")).await;
    there.publish(numbered(1..2)).await;
    assert_eq!(here.read_numbers().await, [1]);
}

#[tokio::test]
async fn a_paused_node_acknowledges_nothing_into_a_deleted_topic() {
    let (one, mut sleeper) = two_nodes(&["--lease-ms", "3000"]).await;
    let here = one.create(undefined("orders")).await;
    let there = sleeper.event_type("orders");
    there.publish(numbered(0..1)).await;

    sleeper.pause();
    here.delete().await.expect(200);
    one.create(undefined("orders")).await;
    let body = json!(numbered(1..2)).to_string();
    let mut waiting = sleeper.begin_publish("orders", body.len(), &[]).await;
    waiting.send(body).await;
    sleeper.resume();

    let head = waiting.head().await;
    let expected = match &head[9..12] {
        "200" => vec![1, 2],
        "207" | "503" => vec![2],
        _ => panic!("{head}"),
    };
    eventually("the node to recover", async || {
        there.try_publish(numbered(2..3)).await.status == 200
    })
    .await;
    assert_eq!(here.read_numbers().await, expected);
}
