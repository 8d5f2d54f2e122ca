//! `rioni migrate`: from the embedded store to Kafka and Postgres.
//!
//! The directory is the truth until it is marked as moved, and only then is the database opened
//! to servers. So a crash never leaves both in use, and an attempt before the mark starts over.

use std::{collections::HashSet, path::Path, time::Duration};

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use rioni_log::{KafkaImport, KafkaSettings, LogFile, LogSettings, StoredTopic};
use rioni_model::renumbering::Renumbering;
use rioni_store::{MigrationTarget, Store, StoreFile};
use rioni_terminal::output;
use uuid::Uuid;

use super::{
    directory::{self, MOVED},
    records::TopicCopy,
};

/// Tells this directory from others, wherever it is mounted.
const IDENTITY: &str = "identity";

/// `kafka` is called only if there is something left to copy.
pub async fn migrate(
    source: &Path,
    database_url: &str,
    connect_timeout: Duration,
    kafka: impl FnOnce() -> anyhow::Result<KafkaSettings>,
    settings: LogSettings,
) -> anyhow::Result<()> {
    let unusable = || directory::cannot_use(source);
    directory::expect_data(source).with_context(unusable)?;
    let _lock = directory::lock(source).with_context(unusable)?;
    let moved = directory::read_mark(source, MOVED)?;
    if moved.is_none() {
        (directory::expect_usable(source).await).with_context(unusable)?;
    }
    let mut database = MigrationTarget::connect(database_url, connect_timeout).await?;
    let identity = identity(source).with_context(unusable)?;
    let attempt = match moved {
        Some(attempt) => attempt,
        None => {
            let kafka = KafkaImport::open(kafka()?, settings).await?;
            let attempt = Uuid::new_v4().to_string();
            database.begin(&identity, &attempt).await?;
            let copied = copy(source, &mut database, &kafka).await;
            kafka.log().close().await;
            copied.context("the migration has not finished, and can be run again")?;
            directory::write_mark(source, MOVED, &attempt)?;
            attempt
        }
    };
    ensure!(
        database.finish(&identity, &attempt).await?,
        "{} has already moved to another database",
        source.display()
    );
    output::line(&format!(
        "{} has moved. Start `rioni serve` with the same --database-url and --kafka-brokers.",
        source.display()
    ))
}

fn identity(source: &Path) -> anyhow::Result<String> {
    if let Some(identity) = directory::read_mark(source, IDENTITY)? {
        return Ok(identity);
    }
    let identity = Uuid::new_v4().to_string();
    directory::write_mark(source, IDENTITY, &identity)?;
    Ok(identity)
}

async fn copy(
    source: &Path,
    database: &mut MigrationTarget,
    kafka: &KafkaImport,
) -> anyhow::Result<()> {
    // Brings the store to the format that the database has.
    Store::open_sqlite(source).await?.close().await;
    let (store, log) = (StoreFile::open(source), LogFile::open(source));
    let topics = owned_topics(&store, &log).await?;

    kafka.remove(&database.topics().await?).await?;
    let taken = kafka.topics().await?;
    if let Some(topic) = topics.iter().find(|topic| taken.contains(&topic.name)) {
        bail!(
            "Kafka already has topic {}, which no migration into this database made",
            topic.name
        );
    }
    let renumberings = copy_topics(&log, &topics, database, kafka).await?;
    // Only now may Kafka expire and compact.
    for StoredTopic { name, policy, .. } in &topics {
        kafka.log().configure_topic(name, *policy).await?;
    }
    let rows = database.fill(&store, &renumberings).await?;
    output::tell(&format!("The store: {rows} rows copied and verified"));
    store.close().await;
    log.close().await;
    Ok(())
}

/// Any other topic in the log only waits to be deleted.
async fn owned_topics(store: &StoreFile, log: &LogFile) -> anyhow::Result<Vec<StoredTopic>> {
    let mut wanted: HashSet<_> = (store.topics().await?.into_iter().map(|t| t.0)).collect();
    let mut topics = log.topics().await?;
    topics.retain(|topic| wanted.remove(&topic.name));
    match wanted.iter().next() {
        Some(missing) => bail!("the embedded log lacks topic {missing}"),
        None => Ok(topics),
    }
}

async fn copy_topics(
    source: &LogFile,
    topics: &[StoredTopic],
    database: &mut MigrationTarget,
    target: &KafkaImport,
) -> anyhow::Result<Vec<(String, u32, Renumbering)>> {
    let partitions = topics.iter().flat_map(|topic| &topic.partitions);
    let offsets: u64 = partitions.map(|held| held.end.abs_diff(held.first)).sum();
    let style = ProgressStyle::with_template("{wide_bar} {percent}%  {eta} left")?;
    // It draws only on a terminal.
    let bar = &ProgressBar::new(2 * offsets).with_style(style);
    let mut renumberings = Vec::new();
    for (topic, number) in topics.iter().zip(1..) {
        let (name, of) = (&topic.name, topics.len());
        database.record_topic(name).await?;
        let copy = TopicCopy {
            source,
            target,
            topic,
            bar,
        };
        let (count, maps) = (copy.run().await).with_context(|| format!("cannot copy {name}"))?;
        let done = format!("[{number}/{of}] {name}: {count} records copied and verified");
        bar.suspend(|| output::tell(&done));
        renumberings.extend((maps.into_iter().zip(0..)).map(|(map, p)| (name.clone(), p, map)));
    }
    bar.finish_and_clear();
    Ok(renumberings)
}
