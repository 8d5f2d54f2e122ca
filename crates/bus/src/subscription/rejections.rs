//! Parks an event that a stream's consumer rejects. Any node can, since it reads the event from the log.

use std::{sync::Arc, time::Duration};

use derive_new::new;
use rioni_log::LogError;
use rioni_model::{
    cursor::Position,
    id::{LetterId, StreamId},
    partitioning::KeyPath,
    quoted,
    rights::Rights,
    sha256_hex,
    subscription::{PartitionKey, Subscription, TypedCursor, dead_letter::DeadLetter},
};
use rioni_payload::{paths::value_at, schema::avro::Rendering};
use rioni_store::{Commit, Parking, Store, StreamKey};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{
    CommitError, Committer, Cursors, RejectError, Result, SubscriptionError, Wakeups,
    cursors::CursorCheck,
};
use crate::stream::{
    Streams, encoder::Encoder, fetch::Event, reader::PartitionReader, source::Source,
    viewer::Viewer,
};

const READ_TIMEOUT: Duration = Duration::from_secs(10);
const FETCH_BYTES: usize = 256 << 10;

pub struct Rejected {
    pub cursor: TypedCursor,
    /// Without one, it is the event that the cursor names.
    pub eid: Option<String>,
    pub reason: Option<String>,
}

#[derive(new)]
pub struct Rejections {
    store: Store,
    streams: Streams,
    cursors: Arc<Cursors>,
    committer: Arc<Committer>,
    wakeups: Arc<Wakeups>,
    max_letters: i64,
}

impl Rejections {
    /// Stores the letter and commits through its event, or does neither.
    pub async fn reject(
        &self,
        subscription: &Subscription,
        rights: Rights,
        stream: StreamId,
        rejected: Rejected,
    ) -> Result<LetterId, RejectError> {
        let cursors = std::slice::from_ref(&rejected.cursor);
        let located = (self.cursors).locate(subscription, cursors, CursorCheck::Committable);
        let (key, last) = located.await?.swap_remove(0);
        // A repeat after a lost reply names the same letter.
        let name = format!("{stream} {key} {last} {:?}", rejected.eid);
        let id = sha256_hex(&name)[..32]
            .parse()
            .expect("these are 32 hex digits");
        let stream = StreamKey {
            subscription: subscription.id,
            id: stream,
        };
        let parking = self.park(id, stream, rights, (&key, last), rejected).await;
        if parking.is_err()
            && self
                .store
                .letter_entry(subscription.id, id)
                .await?
                .is_some()
        {
            return Ok(id);
        }
        parking.map(|()| id)
    }

    async fn park(
        &self,
        id: LetterId,
        stream: StreamKey,
        rights: Rights,
        (key, last): (&PartitionKey, Position),
        Rejected { eid, reason, .. }: Rejected,
    ) -> Result<(), RejectError> {
        let committed = self.uncommitted_after(stream, key, last).await?;
        if self
            .store
            .letter_entry(stream.subscription, id)
            .await?
            .is_some()
        {
            // The batch has this eid twice, and the first is parked already.
            return Ok(());
        }
        let after = match eid {
            Some(_) => committed,
            None => Position {
                offset: last.offset - 1,
                ..last
            },
        };
        let viewer = Viewer {
            rights,
            subscription: Some(stream.subscription),
            filter: None,
            parks_failures: false,
            takes_any_record: false,
            shows_tombstones: true,
            encoder: Encoder::Json,
            rendering: Rendering::asked(false),
        };
        let search = self.find(viewer, key, (after, last), eid.as_deref());
        let late = SubscriptionError::Unavailable("The log did not give the event in time");
        let found = timeout(READ_TIMEOUT, search).await.map_err(|_| late)??;
        let event = found.ok_or(match eid {
            Some(eid) => RejectError::NoSuchEid(eid),
            None => RejectError::Gone,
        })?;

        let reason = reason
            .as_deref()
            .map_or("no reason was given".into(), quoted);
        let reason = format!("Rejected by the consumer: {reason}");
        let letter = DeadLetter {
            id,
            ..event.letter(stream.subscription, key, reason)
        };
        let parking =
            (self.store).park(stream, key, event.position, vec![letter], self.max_letters);
        match parking.await? {
            Parking::Parked => {
                self.wakeups.letter_parked.notify_one();
                self.committer.announce(Commit {
                    subscription: stream.subscription,
                    stream: stream.id,
                    cursors: vec![(key.clone(), event.position)],
                });
                Ok(())
            }
            Parking::Full => Err(RejectError::Full(self.max_letters)),
            Parking::NotDue => {
                self.uncommitted_after(stream, key, event.position).await?;
                Err(SubscriptionError::Unavailable("The partition has just changed hands").into())
            }
        }
    }

    /// The partition's committed position, if the stream owns it and has not committed `position`.
    async fn uncommitted_after(
        &self,
        stream: StreamKey,
        key: &PartitionKey,
        position: Position,
    ) -> Result<Position, RejectError> {
        let (subscription, id) = (stream.subscription, stream.id);
        let view = self.store.stream_view(id).await?;
        let view = view.filter(|view| view.subscription == subscription);
        let ending = view.as_ref().and_then(|view| view.ending);
        let view = (view.filter(|view| !view.ended)).ok_or(RejectError::Stream(
            CommitError::NoSuchStream { stream: id, ending },
        ))?;
        let owned = view.owned.into_iter().find(|owned| owned.key == *key);
        let not_owned = || {
            let key = key.clone();
            RejectError::Stream(CommitError::NotOwned { stream: id, key })
        };
        let committed = owned.ok_or_else(not_owned)?.committed;
        match committed < position {
            true => Ok(committed),
            false => Err(RejectError::Committed),
        }
    }

    /// The first event after `after` and up to `last` that has this eid, if one is given.
    async fn find(
        &self,
        viewer: Viewer,
        key: &PartitionKey,
        (after, last): (Position, Position),
        eid: Option<&str>,
    ) -> Result<Option<Event>> {
        let registry = &self.streams.registry;
        let loaded = registry
            .load_covering(&key.event_type, key.partition)
            .await?;
        let name = [key.partition.to_string()];
        let extents = self
            .streams
            .extents_of(&loaded, &name, String::as_str)
            .await?;
        let mut through = after.max(extents.extent(&name[0])?.begin());
        let reader = PartitionReader::new(registry.clone(), loaded.clone(), key.partition, through);
        let mut source = Source::new(reader, Arc::new(viewer));
        let account = self.streams.memory.account(CancellationToken::new());
        let path = KeyPath::parse("metadata.eid");
        let has_eid = |event: &Event, eid: &str| {
            let found = value_at(event.value.outline(), &path);
            found.is_some_and(|found| found.trim_matches('"').eq_ignore_ascii_case(eid))
        };
        while through < last {
            let selected = match source.next(FETCH_BYTES, &account).await {
                Err(LogError::OutOfRange(_)) => break,
                selected => selected?,
            };
            through = selected.through;
            let mut events = (selected.events.into_iter()).filter(|event| event.position <= last);
            if let Some(event) = events.find(|event| eid.is_none_or(|eid| has_eid(event, eid))) {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }
}
