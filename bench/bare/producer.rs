//! One idempotent producer, with one wake-up for each batch and no future for each record.

use std::{
    ops::Range,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::bail;
use rdkafka::{
    ClientConfig, ClientContext,
    error::KafkaError,
    producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer},
};
use rioni_tools::load::{Events, Plan, Publisher};
use tokio::sync::Notify;

pub struct BarePublisher {
    producer: ThreadedProducer<Reports>,
    topic: String,
    partitions: u32,
}

struct Reports;

struct Batch {
    unreported: AtomicUsize,
    failure: OnceLock<KafkaError>,
    reported: Notify,
}

impl ClientContext for Reports {}

impl ProducerContext for Reports {
    type DeliveryOpaque = Arc<Batch>;

    fn delivery(&self, result: &DeliveryResult<'_>, batch: Arc<Batch>) {
        if let Err((error, _)) = result {
            batch.failure.get_or_init(|| error.clone());
        }
        if batch.unreported.fetch_sub(1, Ordering::AcqRel) == 1 {
            batch.reported.notify_one();
        }
    }
}

impl BarePublisher {
    pub fn new(mut config: ClientConfig, topic: &str, plan: Plan) -> anyhow::Result<Self> {
        config
            .set("acks", "all")
            .set("enable.idempotence", "true")
            .set("compression.type", "lz4")
            .set("linger.ms", "2")
            .set("message.timeout.ms", "30000")
            // The plan bounds what is in flight.
            .set("queue.buffering.max.messages", "0")
            .set("queue.buffering.max.kbytes", "2147483647");
        Ok(Self {
            producer: config.create_with_context(Reports)?,
            topic: topic.to_owned(),
            partitions: plan.partitions,
        })
    }
}

impl Publisher for BarePublisher {
    fn destinations(&self) -> usize {
        1
    }

    async fn publish(&self, _: usize, events: &Events, numbers: Range<u32>) -> anyhow::Result<u64> {
        let batch = Arc::new(Batch {
            unreported: AtomicUsize::new(numbers.len()),
            failure: OnceLock::new(),
            reported: Notify::new(),
        });
        let mut event = Vec::with_capacity(events.size(numbers.start));
        for number in numbers {
            event.clear();
            events.write(number, &mut event);
            let record = BaseRecord::<(), _, _>::with_opaque_to(&self.topic, batch.clone())
                .partition(fastrand::u32(..self.partitions) as i32)
                .payload(&event);
            self.producer.send(record).map_err(|(error, _)| error)?;
        }
        batch.reported.notified().await;
        match batch.failure.get() {
            Some(error) => bail!("Kafka did not store a batch: {error}"),
            None => Ok(0),
        }
    }
}
