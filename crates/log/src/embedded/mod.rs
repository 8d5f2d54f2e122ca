//! The embedded log: batches of records as rows of one SQLite file, owned by one process.

mod checkpoints;
mod compaction;
mod database;
mod file;
mod queue;
mod read;
mod retention;
mod row;
mod topics;
mod writer;

pub use self::file::{LogFile, StoredTopic};

use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::{sync::mpsc, task::JoinSet, time::Instant};

use self::{database::Database, queue::AppendQueue};
use super::{
    Bounds, FencedWriter, Log, LogSettings, NewRecord, Reader, Result, TopicPolicy, WriteFailure,
    background::named,
    readers::{self, Readers, Source, Tails},
};

struct EmbeddedLog {
    database: Database,
    queue: Arc<AppendQueue>,
    compaction_lag: Duration,
    tails: Arc<Tails>,
    readers: Readers,
    tasks: Mutex<JoinSet<()>>,
}

/// Opens `log.sqlite` in a directory that the caller has created and locked.
pub async fn open_embedded(data_dir: &Path, settings: LogSettings) -> Result<Arc<dyn Log>> {
    let database = Database::open(data_dir, settings.write_timeout).await?;
    let tails = Tails::new(settings.read_cache_bytes);
    let (queue, appends) = mpsc::unbounded_channel();
    let mut tasks = JoinSet::new();
    let checkpoints = checkpoints::Checkpoints::default();
    tasks.spawn(named("checkpoints", checkpoints.run(database.clone())));
    let writing = writer::run(database.clone(), tails.clone(), checkpoints, appends);
    let expiring = expire(database.clone(), tails.clone(), settings.cleanup_interval);
    let compacting = compact(database.clone(), tails.clone(), settings.clone());
    tasks.spawn(named("log writer", writing));
    tasks.spawn(named("retention", expiring));
    tasks.spawn(named("compaction", compacting));
    let source = Arc::new(database.clone());
    Ok(Arc::new(EmbeddedLog {
        readers: Readers::start(source, Arc::clone(&tails), settings.read_cache_bytes),
        database,
        queue: AppendQueue::new(queue, settings.write_timeout),
        compaction_lag: settings.compaction_lag,
        tails,
        tasks: Mutex::new(tasks),
    }))
}

async fn expire(database: Database, tails: Arc<Tails>, interval: Duration) {
    loop {
        if let Err(error) = retention::pass(&database, &tails).await {
            tracing::error!(%error, "removing expired events failed");
        }
        tokio::time::sleep(interval).await;
    }
}

async fn compact(database: Database, tails: Arc<Tails>, settings: LogSettings) {
    loop {
        let started = Instant::now();
        if let Err(error) = compaction::pass(&database, &tails, &settings).await {
            tracing::error!(%error, "compaction failed");
        }
        // A pass reads whole partitions, so it gets at most a fifth of the time.
        tokio::time::sleep(settings.cleanup_interval.max(started.elapsed() * 4)).await;
    }
}

#[async_trait]
impl Log for EmbeddedLog {
    async fn create_topic(&self, topic: &str, partitions: u32, policy: TopicPolicy) -> Result<()> {
        topics::create(&self.database, topic, partitions, policy).await
    }

    async fn grow_topic(&self, topic: &str, partitions: u32) -> Result<()> {
        topics::grow(&self.database, topic, partitions).await
    }

    async fn configure_topic(&self, topic: &str, policy: TopicPolicy) -> Result<()> {
        topics::configure(&self.database, topic, policy).await
    }

    async fn delete_topic(&self, topic: &str) -> Result<()> {
        topics::delete(&self.database, topic).await?;
        self.tails.end_topic(topic);
        Ok(())
    }

    async fn append(&self, topic: &str, records: Vec<NewRecord>) -> Result<Vec<WriteFailure>> {
        self.queue.append(topic, records, None).await
    }

    async fn fenced_writer(&self) -> Result<Box<dyn FencedWriter>> {
        Ok(self.queue.fenced_writer())
    }

    async fn fence(&self, writer: &str) -> Result<()> {
        self.queue.fence(writer).await
    }

    async fn compaction_lag(&self, _topic: &str) -> Result<Duration> {
        Ok(self.compaction_lag)
    }

    async fn bounds(&self, topic: &str, partitions: &[u32]) -> Result<Vec<Bounds>> {
        self.database.bounds(topic, partitions).await
    }

    async fn offset_at(&self, topic: &str, partition: u32, time_ms: i64) -> Result<i64> {
        self.database.offset_at(topic, partition, time_ms).await
    }

    fn reader(&self, topic: &str, partition: u32, from: i64) -> Box<dyn Reader> {
        self.readers.reader(topic, partition, from)
    }

    async fn ping(&self) -> Result<()> {
        if self.queue.is_closed() {
            return Err(readers::closed());
        }
        let query = sqlx::query("SELECT 1 FROM partitions LIMIT 1");
        query.fetch_optional(&self.database.readers).await?;
        Ok(())
    }

    async fn close(&self) {
        self.readers.close();
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        self.database.close().await;
    }
}
