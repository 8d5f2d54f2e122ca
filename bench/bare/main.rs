//! The limit that Rioni is measured against: the load of `rioni bench`, straight to Kafka.

mod consumer;
mod producer;

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use clap::Parser;
use rdkafka::{
    ClientConfig,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication, TopicResult},
    client::DefaultClientContext,
    metadata::Metadata,
};
use rioni_tools::load::{self, Interrupt, Plan};

use self::{consumer::BareReader, producer::BarePublisher};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TIMEOUT: Duration = Duration::from_secs(20);

type Admin = AdminClient<DefaultClientContext>;

/// Publishes the benchmark's events to a topic of its own with librdkafka, and reads them back.
#[derive(Parser)]
struct Flags {
    /// HOST:PORT, with commas between several
    #[arg(long, value_name = "LIST")]
    brokers: String,
    #[command(flatten)]
    plan: Plan,
    /// Print JSON, for programs
    #[arg(long)]
    json: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Flags {
        brokers,
        plan,
        json,
    } = Flags::parse();
    plan.check().map_err(anyhow::Error::msg)?;
    // Here and in the two clients, the settings are those of `crates/log/src/kafka/config.rs`.
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set("client.id", "rioni-bare")
        .set("allow.auto.create.topics", "false")
        .set("socket.nagle.disable", "true");
    let admin: Admin = config.create()?;
    let cluster = admin.inner().fetch_metadata(None, TIMEOUT);
    let brokers = cluster.context("cannot reach Kafka")?.brokers().len();

    let topic = format!("rioni-bare.{:012x}", fastrand::u64(..1 << 48));
    let interrupt = Interrupt::catch();
    let created = interrupt.with_grace(create(&admin, &topic, plan.partitions, brokers));
    created.await.context("interrupted")??;
    let measure = async {
        wait_for_leaders(&admin, &topic, plan.partitions).await?;
        let publisher = BarePublisher::new(config.clone(), &topic, plan)?;
        let reader = BareReader::new(config.clone(), &topic, plan).await?;
        load::run(plan, json, &publisher, &reader).await
    };
    let outcome = interrupt.unless_caught(measure).await;
    let deleted = admin.delete_topics(&[&topic], &options()).await;
    outcome.context("interrupted")??;
    accepted(deleted?).context("cannot delete the topic")
}

/// As Rioni would.
async fn create(admin: &Admin, topic: &str, partitions: u32, brokers: usize) -> anyhow::Result<()> {
    let replication = TopicReplication::Fixed(brokers.clamp(1, 3) as i32);
    let new = NewTopic::new(topic, partitions as i32, replication)
        .set("min.insync.replicas", if brokers >= 3 { "2" } else { "1" })
        .set("message.timestamp.type", "LogAppendTime");
    accepted(admin.create_topics([&new], &options()).await?).context("cannot create the topic")
}

async fn wait_for_leaders(admin: &Admin, topic: &str, partitions: u32) -> anyhow::Result<()> {
    let led = |metadata: Metadata| {
        let all = metadata
            .topics()
            .iter()
            .flat_map(|topic| topic.partitions());
        all.filter(|partition| partition.leader() >= 0).count()
    };
    let started = Instant::now();
    while led(admin.inner().fetch_metadata(Some(topic), TIMEOUT)?) < partitions as usize {
        ensure!(started.elapsed() < TIMEOUT, "{topic} has no leaders");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

fn options() -> AdminOptions {
    let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
    options.operation_timeout(Some(TIMEOUT))
}

fn accepted(results: Vec<TopicResult>) -> anyhow::Result<()> {
    match results.into_iter().find_map(Result::err) {
        Some((topic, code)) => Err(anyhow!("{topic}: {code}")),
        None => Ok(()),
    }
}
