//! Reading behind the tail, one fetch at a time on a consumer from the pool.

use std::{sync::Arc, time::Duration};

use rdkafka::{
    consumer::Consumer as _,
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
};

use super::{
    assignment::{Assignment, StopReason},
    client::blocking,
    consumer_pool::{ConsumerPool, PooledConsumer},
    query::Query,
};
use crate::{
    Chunk, LogError, Result,
    readers::{Fetch, TopicPartition},
};

/// How long a fetch waits for its first record.
const TIMEOUT: Duration = Duration::from_secs(3);

enum FetchOutcome {
    Moved(Chunk),
    /// Kafka says that the partition ends without another record.
    Nothing,
}

pub struct CatchUp {
    pub pool: Arc<ConsumerPool>,
    pub query: Arc<Query>,
}

impl CatchUp {
    pub async fn fetch(&self, fetch: &Fetch) -> Result<Chunk> {
        let TopicPartition { topic, partition } = &fetch.place;
        let mut end_confirmed = false;
        loop {
            let error = match self.fetch_once(fetch).await? {
                Ok(FetchOutcome::Moved(chunk)) => return Ok(chunk),
                Ok(FetchOutcome::Nothing) if end_confirmed => {
                    return Ok(Chunk::gap_until(fetch.until));
                }
                Ok(FetchOutcome::Nothing) => None,
                Err(error) => Some(error),
            };
            let bounds = self.query.bounds(topic, &[*partition]).await?[0];
            if !(bounds.first..=bounds.end).contains(&fetch.from) {
                return Err(LogError::OutOfRange(fetch.from));
            }
            if let Some(error) = error {
                return Err(explain(error, fetch));
            }
            if bounds.end < fetch.until {
                let reason = format!("partition {partition} of {topic} has become shorter");
                return Err(LogError::Unavailable(reason));
            }
            // A new leader shows an early end to fetches for a moment, but not to this query.
            // So a gap is believed only if it is still there afterwards.
            end_confirmed = true;
        }
    }

    async fn fetch_once(&self, fetch: &Fetch) -> Result<KafkaResult<FetchOutcome>> {
        let mut pooled = self.pool.acquire(&fetch.place, fetch.from).await?;
        let TopicPartition { topic, partition } = &fetch.place;
        pooled.client().await_partition(topic, *partition).await?;
        let fetch = fetch.clone();
        blocking(move || read(&mut pooled, &fetch)).await
    }
}

fn read(pooled: &mut PooledConsumer, fetch: &Fetch) -> KafkaResult<FetchOutcome> {
    let client = pooled.client();
    let consumer = client.native();
    let resumed = (pooled.assignment.take()).filter(|assignment| assignment.next == fetch.from);
    let is_fresh = resumed.is_none();
    let mut assignment = match resumed {
        Some(assignment) => assignment,
        None => Assignment::new(consumer, &fetch.place, fetch.from)?,
    };
    let (mut chunk, stop) = assignment.read(fetch.until, fetch.enough_bytes, TIMEOUT);
    if matches!(stop, StopReason::End) {
        assignment.pass_markers(&consumer.position()?);
        chunk.next = assignment.next;
    }
    let goes_on =
        matches!(stop, StopReason::Enough | StopReason::Drained) && chunk.next < fetch.until;
    pooled.assignment = (goes_on && pooled.may_keep()).then_some(assignment);
    match stop {
        _ if chunk.next > fetch.from => Ok(FetchOutcome::Moved(chunk)),
        StopReason::End if is_fresh => Ok(FetchOutcome::Nothing),
        // That end was prefetched, and the partition may have grown since.
        StopReason::End => read(pooled, fetch),
        StopReason::Failed(error) => {
            client.forget(&fetch.place.topic);
            Err(error)
        }
        _ => Err(KafkaError::MessageConsumption(Code::OperationTimedOut)),
    }
}

fn explain(error: KafkaError, fetch: &Fetch) -> LogError {
    match error.rdkafka_error_code() {
        Some(code @ (Code::BadMessage | Code::BadCompression | Code::InvalidMessage)) => {
            let TopicPartition { topic, partition } = &fetch.place;
            let from = fetch.from;
            LogError::Damaged(format!(
                "offset {from} in partition {partition} of {topic}: {code}"
            ))
        }
        _ => error.into(),
    }
}
