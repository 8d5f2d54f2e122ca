//! `If-Match` on a change to an event type.

use crate::{event_type::EventType, name::EventTypeName, sha256_hex};

/// The entity tags of which the event type must have one. The default asks for nothing.
#[derive(Clone, Debug, Default)]
pub struct Precondition(Option<Vec<String>>);

#[derive(Debug, thiserror::Error)]
#[error(
    "EventType \"{0}\" has changed since it was read: If-Match does not have its ETag. Nothing was changed. Read it again."
)]
pub struct Outdated(EventTypeName);

impl EventType {
    /// With its quotes. It is the same on every node.
    pub fn entity_tag(&self) -> String {
        // Every change advances `updated_at`, and a type that is made again has another `created_at`.
        let version = format!(
            "{} {} {} {}",
            self.created_at, self.updated_at, self.partition_count, self.schema.version
        );
        format!("\"{}\"", &sha256_hex(&version)[..24])
    }
}

impl Precondition {
    /// A tag counts with `W/` too, which a proxy adds when it compresses a reply, and without its quotes.
    pub fn any_of<'a>(tags: impl IntoIterator<Item = &'a str>) -> Self {
        let bare = |tag: &str| {
            tag.trim()
                .trim_start_matches("W/")
                .trim_matches('"')
                .to_owned()
        };
        let tags = Vec::from_iter(tags.into_iter().map(bare));
        Self(Some(tags).filter(|tags| !tags.is_empty() && *tags != ["*"]))
    }

    pub fn check(&self, stored: &EventType) -> Result<(), Outdated> {
        let is_named = |tags: &Vec<String>| {
            let own = stored.entity_tag();
            tags.iter().any(|tag| tag == own.trim_matches('"'))
        };
        match self.0.as_ref().is_none_or(is_named) {
            true => Ok(()),
            false => Err(Outdated(stored.name.clone())),
        }
    }
}
