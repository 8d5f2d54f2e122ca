//! A stream that was opened with `until` ends once the subscription is committed that far, by whichever stream.

use rioni_model::subscription::{PartitionKey, ending::Ending};

use super::Session;
use crate::{stream::ends::Ends, subscription::Result};

pub struct Goal {
    pub ends: Box<Ends>,
    /// A stream that claims partitions waits for no others.
    pub claims: Vec<PartitionKey>,
}

impl Session {
    pub(super) async fn approach_end(&mut self) -> Result<()> {
        let Some(Goal { ends, .. }) = &mut self.goal else {
            return Ok(());
        };
        ends.settle(&self.sessions.streams).await?;
        let mut is_done = true;
        for (key, partition) in &mut self.schedule.partitions {
            partition.is_at_end = ends.is_reached(key, partition.read_through);
            is_done &= partition.is_at_end && partition.is_settled();
        }
        if is_done && self.is_committed_to_end().await? {
            self.close(Ending::EndReached);
        }
        Ok(())
    }

    async fn is_committed_to_end(&mut self) -> Result<bool> {
        self.skip_hidden().await?;
        let progress = self.sessions.store.progress(self.subscription).await?;
        Ok(self.goal.iter().all(|Goal { ends, claims }| {
            let mut rows = progress.iter();
            rows.all(|row| {
                let is_wanted = claims.is_empty() || claims.contains(&row.key);
                !is_wanted || ends.is_reached(&row.key, row.committed)
            })
        }))
    }
}
