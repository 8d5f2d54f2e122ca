//! What a node's keyed publishes share: the look for their rows, the write, and the note that they are finished.

use std::sync::Arc;

use rioni_log::LogError;
use rioni_store::{KeyClaim, KnownKey, Store, StoreError};

use super::{
    groups::{GroupError, GroupLimits, Groups, TIMEOUT},
    together::{Destination, Part, Written},
};
use crate::publish::PublishError;

const QUERIES: GroupLimits = GroupLimits {
    running: 1,
    members: 256,
    bytes: usize::MAX,
};
/// With two, the batches that come during one write have the next under way before that ends.
const WRITES: GroupLimits = GroupLimits {
    running: 2,
    members: 256,
    bytes: 4 << 20,
};

/// A storage and a topic.
type Place = (String, String);
type Found = Result<Option<KnownKey>, StoreError>;

pub struct Sharing {
    looks: Arc<Groups<(), (String, String), Found>>,
    writes: Arc<Groups<Place, Part<()>, Written<()>>>,
    finishes: Arc<Groups<(), KeyClaim, Result<bool, StoreError>>>,
}

impl Sharing {
    pub fn new() -> Self {
        Self {
            looks: Groups::new(QUERIES),
            writes: Groups::new(WRITES),
            finishes: Groups::new(QUERIES),
        }
    }

    pub async fn look(&self, store: &Store, key: &str, fingerprint: &str) -> Found {
        let store = store.clone();
        let work = move |wanted: Vec<(String, String)>| {
            let store = store.clone();
            async move { to_each(wanted.len(), store.publish_keys(&wanted).await) }
        };
        let wanted = (key.to_owned(), fingerprint.to_owned());
        let found = self.looks.join(&(), (wanted, 0), work).await;
        found.unwrap_or(Err(StoreError::TimedOut(TIMEOUT)))
    }

    /// For a batch that has no row yet.
    pub async fn write(
        &self,
        to: Destination,
        part: Part<()>,
    ) -> Result<Written<()>, PublishError> {
        let bytes = part.records.iter().map(|(_, it)| it.size_bytes()).sum();
        let topic = (to.storage.clone(), to.topic.clone());
        let work = move |parts| to.clone().write(parts);
        let written = self.writes.join(&topic, (part, bytes), work).await;
        Ok(written.map_err(|error| match error {
            GroupError::NotBegun => LogError::Overloaded,
            GroupError::Lost => LogError::Unavailable("the write failed on the way".to_owned()),
        })?)
    }

    /// False if another request has taken the row over.
    pub async fn finish(&self, store: &Store, claim: KeyClaim) -> Result<bool, StoreError> {
        let store = store.clone();
        let work = move |claims: Vec<KeyClaim>| {
            let store = store.clone();
            async move { to_each(claims.len(), store.finish_publish_keys(&claims).await) }
        };
        let finished = self.finishes.join(&(), (claim, 0), work).await;
        finished.unwrap_or(Err(StoreError::TimedOut(TIMEOUT)))
    }
}

fn to_each<T>(count: usize, replies: Result<Vec<T>, StoreError>) -> Vec<Result<T, StoreError>> {
    match replies {
        Ok(replies) => replies.into_iter().map(Ok).collect(),
        Err(error) => (0..count).map(|_| Err(error.duplicate())).collect(),
    }
}
