//! Writers that can be stopped from elsewhere, so that what they stored can be known.

use async_trait::async_trait;
use uuid::Uuid;

use super::{NewRecord, Result, WriteFailure};

#[async_trait]
pub trait FencedWriter: Send + Sync {
    /// For [`super::Log::fence`].
    fn name(&self) -> &str;

    /// Like [`super::Log::append`], but it stores all of the records or none.
    async fn append(&mut self, topic: &str, records: Vec<NewRecord>) -> Result<Vec<WriteFailure>>;

    /// Says that nobody will fence it, so that it may serve again. A dropped writer never does.
    fn release(self: Box<Self>) {}
}

/// On Kafka it is a transactional id, for whose prefix an operator grants rights.
pub(super) fn new_name() -> String {
    format!("rioni-{}", Uuid::new_v4())
}
