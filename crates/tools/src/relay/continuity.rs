//! A relay's position is valid only while neither endpoint has been replaced or has lost events.
//! This checks both at the start, at intervals, after an outage and at the end.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use parking_lot::Mutex;
use rioni_client::ClientError;
use rioni_terminal::exit::Conflict;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::{
    checkpoint::{Checkpoint, Loss},
    peer::{Peer, is_transient},
    reader::SourceReader,
};

const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// Saving changes a subscription, which the audit log records.
const SAVE_INTERVAL: Duration = Duration::from_secs(60);
/// Kafka forgets a group's offsets some days after the last commit.
const REFRESH_INTERVAL: Duration = Duration::from_secs(3600);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const CHECK_TIMEOUT: Duration = Duration::from_secs(45);

/// It is stored as JSON, beside the position.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Checkpoints {
    /// Only of a topic: a subscription is deleted with its event type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<Checkpoint>,
    target: Option<Checkpoint>,
}

pub struct Continuity {
    source: Peer,
    target: Peer,
    /// Names the subscription or the consumer group.
    position: String,
    latest: Mutex<Checkpoints>,
    saved: Mutex<Option<(Checkpoints, Instant)>>,
    has_had_outage: AtomicBool,
}

impl Continuity {
    /// `copies_all` says that the relay started at the beginning, so that all it has passed is at the target.
    pub async fn open(
        source: Peer,
        target: Peer,
        reader: &SourceReader,
        copies_all: bool,
    ) -> anyhow::Result<Self> {
        let has_progress = reader.has_progress().await?;
        let note = reader.note().await?;
        let saved = note.and_then(|text| serde_json::from_str::<Checkpoints>(&text).ok());
        let this = Self {
            source,
            target,
            position: reader.describe(),
            // A relay that stands before the source's oldest event gives any target all there is.
            latest: Mutex::new(saved.clone().filter(|_| has_progress).unwrap_or_default()),
            saved: Mutex::default(),
            has_had_outage: AtomicBool::new(false),
        };
        this.check().await?;
        // An earlier release, or a relay that was killed at once, has left no checkpoint.
        if saved.is_none() && has_progress && copies_all && this.is_target_empty() {
            return Err(this.conflict("target", &Loss::Behind));
        }
        if saved.is_some() || has_progress {
            this.save(reader).await;
        }
        Ok(this)
    }

    pub async fn keep_checking(&self, reader: &SourceReader) -> anyhow::Result<Infallible> {
        loop {
            // So that the first events soon get a checkpoint.
            let was_empty = self.is_target_empty();
            match was_empty {
                true => sleep(RETRY_PAUSE).await,
                false => sleep(CHECK_INTERVAL).await,
            }
            match self.check().await {
                Ok(()) if self.is_save_due(was_empty) => self.save(reader).await,
                Ok(()) => {}
                Err(error) if is_transient(&error) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// The last check of a run, which waits out an outage.
    pub async fn conclude(&self, reader: &SourceReader) -> anyhow::Result<()> {
        let mut has_warned = false;
        while let Err(error) = self.check().await {
            if !is_transient(&error) {
                return Err(error);
            }
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(cause = format!("{error:#}"), "waiting to check both ends");
            }
            sleep(RETRY_PAUSE).await;
        }
        self.save(reader).await;
        Ok(())
    }

    pub fn note_outage(&self) {
        self.has_had_outage.store(true, SeqCst);
    }

    /// A target may come back from a backup, and new writes would hide that it is behind.
    pub async fn before_write(&self) -> anyhow::Result<()> {
        if self.has_had_outage.load(SeqCst) {
            self.check_target().await?;
        }
        Ok(())
    }

    async fn check(&self) -> anyhow::Result<()> {
        self.check_target().await?;
        if let Peer::Topic(_) = self.source {
            let earlier = self.latest.lock().source.clone();
            let now = self.look("source", &self.source, earlier).await?;
            self.latest.lock().source = Some(now);
        }
        Ok(())
    }

    async fn check_target(&self) -> anyhow::Result<()> {
        let earlier = self.latest.lock().target.clone();
        let now = self.look("target", &self.target, earlier).await;
        self.has_had_outage.store(now.is_err(), SeqCst);
        self.latest.lock().target = Some(now?);
        Ok(())
    }

    /// Looks twice before it believes a loss, since a broker that has just started may have stale metadata.
    async fn look(
        &self,
        endpoint: &str,
        peer: &Peer,
        earlier: Option<Checkpoint>,
    ) -> anyhow::Result<Checkpoint> {
        let earlier = earlier.as_ref();
        let look = async {
            if let Ok(now) = Checkpoint::take(peer, earlier).await? {
                return Ok(now);
            }
            sleep(RETRY_PAUSE).await;
            (Checkpoint::take(peer, earlier).await?).map_err(|loss| self.conflict(endpoint, &loss))
        };
        let silent = |_| ClientError::Broken(format!("the {endpoint} does not answer"));
        timeout(CHECK_TIMEOUT, look).await.map_err(silent)?
    }

    fn conflict(&self, endpoint: &str, loss: &Loss) -> anyhow::Error {
        Conflict(format!(
            "the {endpoint} {loss}, and the relay's position no longer says what the target holds\n\
             To copy everything again, give the relay a new --name, or rewind {} to the beginning",
            self.position
        ))
        .into()
    }

    fn is_target_empty(&self) -> bool {
        (self.latest.lock().target.as_ref()).is_none_or(Checkpoint::is_empty)
    }

    fn is_save_due(&self, was_empty: bool) -> bool {
        let is_empty = self.is_target_empty();
        match &*self.saved.lock() {
            _ if was_empty && !is_empty => true,
            None => !is_empty,
            Some((saved, at)) if *saved == *self.latest.lock() => at.elapsed() > REFRESH_INTERVAL,
            Some((_, at)) => at.elapsed() > SAVE_INTERVAL,
        }
    }

    /// Copying goes on without it, since a caller may read a subscription that it may not change.
    async fn save(&self, reader: &SourceReader) {
        let latest = self.latest.lock().clone();
        if let Err(error) = reader
            .save_note(serde_json::json!(latest).to_string())
            .await
        {
            tracing::warn!(
                cause = format!("{error:#}"),
                "cannot save how far the target has come, so a later run may miss that it has lost events"
            );
        }
        *self.saved.lock() = Some((latest, Instant::now()));
    }
}
