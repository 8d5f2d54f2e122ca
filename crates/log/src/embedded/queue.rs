//! The way to the writing task, and the fences on it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::writer::{Append, Outcome};
use crate::{
    FencedWriter, LogError, NewRecord, WriteFailure, fenced, readers::closed, room::WriteRoom,
};

pub struct Queue {
    room: WriteRoom,
    appends: mpsc::UnboundedSender<Append>,
    write_timeout: Duration,
    /// The fenced writers that may still append. Those of an earlier process have ended with it.
    admitted: Mutex<HashSet<String>>,
}

impl Queue {
    pub fn new(appends: mpsc::UnboundedSender<Append>, write_timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            room: WriteRoom::new(),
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
    ) -> Result<Vec<WriteFailure>, LogError> {
        let count = records.len();
        if count == 0 {
            return Ok(Vec::new());
        }
        match self.pass(topic, records, writer).await? {
            Outcome::Stored => Ok(Vec::new()),
            Outcome::NotStored(error) => Err(error),
            Outcome::Unknown(cause) => Ok(WriteFailure::of_all(count, &cause, true)),
        }
    }

    pub fn fenced_writer(self: &Arc<Self>) -> Box<dyn FencedWriter> {
        let (queue, name) = (Arc::clone(self), fenced::new_name());
        self.admitted.lock().insert(name.clone());
        Box::new(Admitted { queue, name })
    }

    pub async fn fence(&self, writer: &str) -> Result<(), LogError> {
        self.admitted.lock().remove(writer);
        // An empty append is answered only after all that was queued before it.
        match self.pass("", Vec::new(), None).await? {
            Outcome::Stored => Ok(()),
            Outcome::NotStored(error) => Err(error),
            Outcome::Unknown(cause) => Err(LogError::Unavailable(cause)),
        }
    }

    async fn pass(
        &self,
        topic: &str,
        records: Vec<NewRecord>,
        writer: Option<&str>,
    ) -> Result<Outcome, LogError> {
        let (reply, outcome) = oneshot::channel();
        let append = Append {
            topic: topic.into(),
            room: self.room.reserve(&records)?,
            records,
            reply,
        };
        self.enqueue(append, writer)?;
        let cause = match tokio::time::timeout(self.write_timeout, outcome).await {
            Ok(Ok(outcome)) => return Ok(outcome),
            Ok(Err(_)) => closed().to_string(),
            Err(_) => "the write to disk timed out".to_owned(),
        };
        Ok(Outcome::Unknown(cause))
    }

    fn enqueue(&self, append: Append, writer: Option<&str>) -> Result<(), LogError> {
        // Held while queueing, so that a fence comes either before the check or after the append.
        let admitted = writer.map(|name| (self.admitted.lock(), name));
        if (admitted.as_ref()).is_some_and(|(names, name)| !names.contains(*name)) {
            return Err(LogError::Unavailable("the writer is fenced".to_owned()));
        }
        self.appends.send(append).map_err(|_| closed())
    }
}

struct Admitted {
    queue: Arc<Queue>,
    name: String,
}

#[async_trait]
impl FencedWriter for Admitted {
    fn name(&self) -> &str {
        &self.name
    }

    async fn append(
        &mut self,
        topic: &str,
        records: Vec<NewRecord>,
    ) -> Result<Vec<WriteFailure>, LogError> {
        self.queue.append(topic, records, Some(&self.name)).await
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        self.queue.admitted.lock().remove(&self.name);
    }
}
