//! Reading behind the tail, one fetch at a time on a borrowed consumer.

use std::{sync::Arc, time::Duration};

use rdkafka::{
    consumer::Consumer as _,
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
};

use super::{
    assignment::{Assignment, Stop},
    client::blocking,
    loans::{Lender, Loan},
    query::Query,
};
use crate::{
    Chunk, LogError,
    readers::{Fetch, Place},
};

/// How long a turn waits for its first record.
const TIMEOUT: Duration = Duration::from_secs(3);

enum Turn {
    Moved(Chunk),
    /// Kafka says that the partition ends without another record.
    Nothing,
}

pub struct CatchUp {
    pub lender: Arc<Lender>,
    pub query: Arc<Query>,
}

impl CatchUp {
    pub async fn fetch(&self, fetch: &Fetch) -> Result<Chunk, LogError> {
        let Place { topic, partition } = &fetch.place;
        let mut end_confirmed = false;
        loop {
            let error = match self.take_turn(fetch).await? {
                Ok(Turn::Moved(chunk)) => return Ok(chunk),
                Ok(Turn::Nothing) if end_confirmed => {
                    let (records, next) = (Vec::new(), fetch.until);
                    return Ok(Chunk { records, next });
                }
                Ok(Turn::Nothing) => None,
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
            // A new leader shows an early end to fetches for a moment, but not to this question.
            // So a gap is believed only if it is still there afterwards.
            end_confirmed = true;
        }
    }

    async fn take_turn(&self, fetch: &Fetch) -> Result<KafkaResult<Turn>, LogError> {
        let mut loan = self.lender.lend(&fetch.place, fetch.from).await?;
        (loan
            .client()
            .learn(&fetch.place.topic, fetch.place.partition))
        .await?;
        let fetch = fetch.clone();
        blocking(move || read(&mut loan, &fetch)).await
    }
}

fn read(loan: &mut Loan, fetch: &Fetch) -> KafkaResult<Turn> {
    let client = loan.client();
    let consumer = client.native();
    let resumed = (loan.assignment.take()).filter(|assignment| assignment.next == fetch.from);
    let is_fresh = resumed.is_none();
    let mut assignment = match resumed {
        Some(assignment) => assignment,
        None => Assignment::new(consumer, &fetch.place, fetch.from)?,
    };
    let (mut chunk, stop) = assignment.read(fetch.until, fetch.enough_bytes, TIMEOUT);
    if matches!(stop, Stop::End) {
        assignment.pass_markers(&consumer.position()?);
        chunk.next = assignment.next;
    }
    let goes_on = matches!(stop, Stop::Enough | Stop::Drained) && chunk.next < fetch.until;
    loan.assignment = (goes_on && loan.may_keep()).then_some(assignment);
    match stop {
        _ if chunk.next > fetch.from => Ok(Turn::Moved(chunk)),
        Stop::End if is_fresh => Ok(Turn::Nothing),
        // That end was prefetched, and the partition may have grown since.
        Stop::End => read(loan, fetch),
        Stop::Failed(error) => {
            client.forget(&fetch.place.topic);
            Err(error)
        }
        _ => Err(KafkaError::MessageConsumption(Code::OperationTimedOut)),
    }
}

fn explain(error: KafkaError, fetch: &Fetch) -> LogError {
    match error.rdkafka_error_code() {
        Some(code @ (Code::BadMessage | Code::BadCompression | Code::InvalidMessage)) => {
            let (Place { topic, partition }, from) = (&fetch.place, fetch.from);
            LogError::Damaged(format!(
                "offset {from} in partition {partition} of {topic}: {code}"
            ))
        }
        _ => error.into(),
    }
}
