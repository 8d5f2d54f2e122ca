//! Copies one topic from the embedded log to Kafka, and reads it back.

use std::{collections::VecDeque, time::Duration};

use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use rioni_log::{KafkaImport, LogFile, StoredTopic};
use rioni_model::{record::Record, renumbering::Renumbering};
use tokio::time::timeout;

const READ_BYTES: usize = 4 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(60);

pub struct TopicCopy<'a> {
    pub source: &'a LogFile,
    pub target: &'a KafkaImport,
    pub topic: &'a StoredTopic,
    /// Counts each offset twice: written, and read back.
    pub bar: &'a ProgressBar,
}

impl TopicCopy<'_> {
    /// Returns how many records there were, and each partition's renumbering.
    pub async fn run(&self) -> anyhow::Result<(i64, Vec<Renumbering>)> {
        let (name, partitions) = (&self.topic.name, self.topic.partitions.len() as u32);
        self.target.create(name, partitions).await?;
        let (mut total, mut maps) = (0, Vec::new());
        for partition in 0..partitions {
            let (count, map) = self.write(partition).await?;
            (self.verify(partition, count, &map).await)
                .with_context(|| format!("partition {partition} failed its check"))?;
            total += count;
            maps.push(map);
        }
        Ok((total, maps))
    }

    /// An earlier release could turn compaction on over records without a key. The embedded log
    /// keeps those and Kafka would drop them, so each gets a key of its own.
    async fn read(&self, partition: u32, from: i64) -> anyhow::Result<Vec<Record>> {
        let mut records = self.source.read(&self.topic.name, partition, from).await?;
        if self.topic.policy.compact {
            for record in records.iter_mut().filter(|record| record.key.is_none()) {
                record.key =
                    Some(format!("{}/{partition}/{}", self.topic.name, record.offset).into());
            }
        }
        Ok(records)
    }

    async fn write(&self, partition: u32) -> anyhow::Result<(i64, Renumbering)> {
        let (name, bounds) = (&self.topic.name, self.topic.partitions[partition as usize]);
        let mut map = Renumbering::starting_at(bounds.first);
        let (mut from, mut count) = (bounds.first, 0);
        loop {
            let records = self.read(partition, from).await?;
            let next = records.last().map_or(bounds.end, |last| last.offset + 1);
            self.bar.inc(next.abs_diff(from));
            if records.is_empty() {
                map.note(bounds.end, count);
                return Ok((count, map));
            }
            for record in &records {
                map.note(record.offset, count);
                count += 1;
            }
            self.target.append(name, partition, records).await?;
            from = next;
        }
    }

    async fn verify(&self, partition: u32, count: i64, map: &Renumbering) -> anyhow::Result<()> {
        let (name, bounds) = (&self.topic.name, self.topic.partitions[partition as usize]);
        let kafka = self.target.log();
        let held = kafka.bounds(name, &[partition]).await?[0];
        ensure!(
            (held.first, held.end) == (0, count),
            "Kafka holds offsets {}..{}, not 0..{count}",
            held.first,
            held.end
        );
        let (mut reader, mut copies) = (kafka.reader(name, partition, 0), VecDeque::new());
        let mut from = bounds.first;
        loop {
            let records = self.read(partition, from).await?;
            let next = records.last().map_or(bounds.end, |last| last.offset + 1);
            self.bar.inc(next.abs_diff(from));
            if records.is_empty() {
                return Ok(());
            }
            for record in records {
                let mut copy = loop {
                    if let Some(copy) = copies.pop_front() {
                        break copy;
                    }
                    let chunk = timeout(READ_TIMEOUT, reader.next(READ_BYTES)).await;
                    copies = chunk.context("Kafka sends no more")??.records.into();
                };
                copy.offset = map.offset_of(copy.offset);
                ensure!(copy == record, "the record at {} differs", record.offset);
            }
            from = next;
        }
    }
}
