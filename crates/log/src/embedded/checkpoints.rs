//! Copies the write-ahead log into the file beside the writer. SQLite's own checkpoint, which stops
//! the writer, still starts the write-ahead log anew, but then has little left to copy.
//! This needs SQLite 3.51.3 or later, in which a checkpoint and such a new start may meet safely.

use std::sync::Arc;

use rioni_runtime::workers::LogFailure;
use tokio::sync::Notify;

use super::database::Database;

/// A quarter of what SQLite waits for.
const EVERY_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Checkpoints {
    due: Arc<Notify>,
    written_bytes: usize,
}

impl Checkpoints {
    pub fn note_written(&mut self, bytes: usize) {
        self.written_bytes += bytes;
        if self.written_bytes >= EVERY_BYTES {
            self.written_bytes = 0;
            // Not while one runs: without a pause, SQLite's own would never get its turn.
            self.due.notify_waiters();
        }
    }

    pub fn run(&self, database: Database) -> impl Future<Output = ()> + use<> {
        let due = self.due.clone();
        async move {
            loop {
                due.notified().await;
                let checkpoint = sqlx::query("PRAGMA wal_checkpoint(PASSIVE)");
                checkpoint
                    .execute(&database.checkpointer)
                    .await
                    .or_log("checkpoint the log");
            }
        }
    }
}
