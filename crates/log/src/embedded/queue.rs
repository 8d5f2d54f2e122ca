//! Queues appends for the writing task, and refuses those of fenced writers.

use std::{collections::HashSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::writer::{Append, AppendOutcome};
use crate::{
    FencedWriter, LogError, NewRecord, Result, WriteFailure, fenced, readers::closed,
    write_budget::WriteBudget,
};

pub struct AppendQueue {
    budget: WriteBudget,
    appends: mpsc::UnboundedSender<Append>,
    write_timeout: Duration,
    /// The fenced writers that may still append. Those of an earlier process have ended with it.
    admitted: Mutex<HashSet<String>>,
}

impl AppendQueue {
    pub fn new(appends: mpsc::UnboundedSender<Append>, write_timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            budget: WriteBudget::new(),
            appends,
            write_timeout,
            admitted: Mutex::default(),
        })
    }

    pub fn is_closed(&self) -> bool {
        self.appends.is_closed()
    }

    pub async fn append(
        &self,
        topic: &str,
        records: Vec<NewRecord>,
        writer: Option<&str>,
    ) -> Result<Vec<WriteFailure>> {
        let count = records.len();
        if count == 0 {
            return Ok(Vec::new());
        }
        match self.submit(topic, records, writer).await? {
            AppendOutcome::Stored => Ok(Vec::new()),
            AppendOutcome::NotStored(error) => Err(error),
            AppendOutcome::Unknown(cause) => Ok(WriteFailure::of_all(count, &cause, true)),
        }
    }

    pub fn fenced_writer(self: &Arc<Self>) -> Box<dyn FencedWriter> {
        let queue = Arc::clone(self);
        let name = fenced::new_name();
        self.admitted.lock().insert(name.clone());
        Box::new(EmbeddedWriter { queue, name })
    }

    pub async fn fence(&self, writer: &str) -> Result<()> {
        self.admitted.lock().remove(writer);
        // An empty append is answered only after all that was queued before it.
        match self.submit("", Vec::new(), None).await? {
            AppendOutcome::Stored => Ok(()),
            AppendOutcome::NotStored(error) => Err(error),
            AppendOutcome::Unknown(cause) => Err(LogError::Unavailable(cause)),
        }
    }

    async fn submit(
        &self,
        topic: &str,
        records: Vec<NewRecord>,
        writer: Option<&str>,
    ) -> Result<AppendOutcome> {
        let (reply, outcome) = oneshot::channel();
        let append = Append {
            topic: topic.into(),
            permit: self.budget.reserve(&records)?,
            records,
            reply,
        };
        self.enqueue(append, writer)?;
        let cause = match tokio::time::timeout(self.write_timeout, outcome).await {
            Ok(Ok(outcome)) => return Ok(outcome),
            Ok(Err(_)) => closed().to_string(),
            Err(_) => "the write to disk timed out".to_owned(),
        };
        Ok(AppendOutcome::Unknown(cause))
    }

    fn enqueue(&self, append: Append, writer: Option<&str>) -> Result<()> {
        // Held while queueing, so that a fence comes either before the check or after the append.
        let admitted = writer.map(|name| (self.admitted.lock(), name));
        if (admitted.as_ref()).is_some_and(|(names, name)| !names.contains(*name)) {
            return Err(LogError::Unavailable("the writer is fenced".to_owned()));
        }
        self.appends.send(append).map_err(|_| closed())
    }
}

struct EmbeddedWriter {
    queue: Arc<AppendQueue>,
    name: String,
}

#[async_trait]
impl FencedWriter for EmbeddedWriter {
    fn name(&self) -> &str {
        &self.name
    }

    async fn append(&mut self, topic: &str, records: Vec<NewRecord>) -> Result<Vec<WriteFailure>> {
        self.queue.append(topic, records, Some(&self.name)).await
    }
}

impl Drop for EmbeddedWriter {
    fn drop(&mut self) {
        self.queue.admitted.lock().remove(&self.name);
    }
}
