//! The bound on what waits to be written.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{LogError, NewRecord, Result};

const QUEUE_BYTES: usize = 256 << 20;
/// About what a queued record costs beside its content.
const RECORD_OVERHEAD_BYTES: usize = 256;

pub struct WriteBudget(Arc<Semaphore>);

impl WriteBudget {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(QUEUE_BYTES)))
    }

    /// Reserves room for all the records or none. An append larger than the queue needs it empty.
    pub fn reserve(&self, records: &[NewRecord]) -> Result<OwnedSemaphorePermit> {
        let cost = |record: &NewRecord| record.size_bytes() + RECORD_OVERHEAD_BYTES;
        let bytes = records.iter().map(cost).sum::<usize>().min(QUEUE_BYTES);
        Arc::clone(&self.0)
            .try_acquire_many_owned(bytes as u32)
            .map_err(|_| LogError::Overloaded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_refuses_until_room_is_given_back() {
        let record = NewRecord {
            partition: 0,
            key: None,
            value: Some(vec![0; 1 << 20].into()),
            headers: Vec::new(),
        };
        let budget = WriteBudget::new();
        let held = budget.reserve(&vec![record.clone(); 200]).unwrap();
        let huge = vec![record.clone(); 300];
        assert!(matches!(budget.reserve(&huge), Err(LogError::Overloaded)));
        assert!(budget.reserve(&[record]).is_ok());
        drop(held);
        assert!(budget.reserve(&huge).is_ok());
    }
}
