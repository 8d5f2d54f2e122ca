//! A Postgres whose replies now and then come without their rows, as behind a pooler that mixes
//! them up. Requests may fail, but nothing may be destroyed.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use super::launch;
use crate::support::*;

/// While it has a source of chance, one reply in eight loses its rows.
#[derive(Default)]
struct Losses {
    chance: Option<fastrand::Rng>,
    rows: usize,
}

async fn relay(mut client: TcpStream, target: String, losses: &Mutex<Losses>) -> io::Result<u64> {
    const DATA_ROW: u8 = b'D';
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut requests, mut to_client), (mut replies, mut to_server)) =
        (client.split(), server.split());
    let answer = async {
        let mut is_losing = false;
        loop {
            let (kind, length) = (replies.read_u8().await?, replies.read_u32().await?);
            let mut body = vec![0; length as usize - 4];
            replies.read_exact(&mut body).await?;
            if kind != DATA_ROW {
                is_losing =
                    (losses.lock().chance.as_mut()).is_some_and(|chance| chance.u8(..8) == 0);
            } else if is_losing {
                losses.lock().rows += 1;
                continue;
            }
            to_client
                .write_all(&[&[kind][..], &length.to_be_bytes(), &body].concat())
                .await?;
        }
    };
    tokio::select! {
        ended = copy(&mut requests, &mut to_server) => ended,
        ended = answer => ended,
    }
}

async fn start_behind_proxy(storage: &Storage, losses: Arc<Mutex<Losses>>) -> (Process, Api) {
    let mut url = Url::parse(&storage.database_url()).unwrap();
    let target = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port()))
        .unwrap();
    url.set_query(Some("sslmode=disable"));
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (target, losses) = (target.clone(), losses.clone());
            tokio::spawn(async move { relay(client, target, &losses).await });
        }
    });
    launch(&mut serve_on(storage, url.as_str())).await
}

fn serve_on(storage: &Storage, database_url: &str) -> std::process::Command {
    let mut command = rioni();
    command.args([
        "serve",
        "--listen=127.0.0.1:0",
        &storage.topic_prefix_flag(),
    ]);
    command.args([
        "--database-url",
        database_url,
        "--kafka-brokers",
        &kafka_brokers(),
    ]);
    command
}

#[tokio::test]
async fn replies_without_their_rows_destroy_nothing() {
    let mut node = Backend::Kafka.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    orders.publish(numbered(0..5)).await;
    let billing = node.subscribe(&["orders"]).await;
    billing.reset(&[position("orders", 0, &offset(1))]).await;
    let jobs = node.subscribe_with(&["orders"], queue(json!({}))).await;
    let leases = jobs.receive_exactly(5).await;
    jobs.ack(&leases[..2], json!({"action": "reject"})).await;
    node.terminate().await;

    let losses = Arc::<Mutex<Losses>>::default();
    let (mut process, api) = start_behind_proxy(node.storage(), losses.clone()).await;
    losses.lock().chance = Some(fastrand::Rng::with_seed(1));
    let (through_proxy, mut changes) = (api.event_type("orders"), 0);
    for round in 0..40 {
        let retention = json!({"options": {"retention_time": 100_000_000 + round}});
        let changed = through_proxy
            .put(&undefined("orders").with(retention))
            .await;
        changes += usize::from(changed.status == 200);
        let deleted = through_proxy.delete().await;
        assert!(deleted.status != 200, "{deleted}");
        let made = api.post("/event-types").json(&undefined("orders")).await;
        let stats = api.subscription(&billing.id).get("/stats").await;
        for reply in [changed, deleted, made, stats] {
            assert!(reply.status != 500, "{reply}");
        }
    }
    let lost = losses.lock().rows;
    assert!(
        changes > 0 && lost > 40,
        "{changes} changes, {lost} rows lost"
    );
    losses.lock().chance = None;
    process.signal("TERM");
    process.exit_status().await;

    node.restart().await;
    assert_eq!(orders.read_numbers().await, [0, 1, 2, 3, 4]);
    assert_eq!(billing.committed().await, [1]);
    let letters = jobs.get("/dead-letters").await.ok();
    assert_eq!(letters["items"].as_array().unwrap().len(), 2);
    assert_eq!(jobs.committed().await, [1]);
}

#[tokio::test]
async fn a_url_without_the_statement_cache_is_refused() {
    let storage = Backend::Kafka.storage().await;
    let with_capacity = |capacity| {
        let url = format!(
            "{}?statement-cache-capacity={capacity}",
            storage.database_url()
        );
        serve_on(&storage, &url)
    };
    for capacity in ["0", "00", "%30"] {
        let message = Process::spawn(&mut with_capacity(capacity)).failure().await;
        assert!(
            message.contains("statement-cache-capacity=0")
                && message.contains("each other's results"),
            "{message}"
        );
    }
    let (_process, api) = launch(&mut with_capacity("50")).await;
    api.create(undefined("orders")).await;
}
