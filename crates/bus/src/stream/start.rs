//! Where a low-level stream starts.

use rioni_model::cursor::{Cursor, CursorError, Offset, Position};

use super::{StreamError, Streams, arithmetic::require_distinct, bookmark::Bookmark};
use crate::registry::Loaded;

pub enum Start {
    /// The same in every partition.
    All(Offset),
    /// So many offsets before the end of every partition.
    Last(u32),
    /// Only these partitions.
    Cursors(Vec<Cursor>),
    Resume(Bookmark),
}

impl Start {
    pub(super) fn covers_all_partitions(&self) -> bool {
        match self {
            Self::All(_) | Self::Last(_) => true,
            Self::Cursors(_) => false,
            Self::Resume(bookmark) => bookmark.subject.all_partitions,
        }
    }
}

type Starts = Result<Vec<(u32, Position)>, StreamError>;

impl Streams {
    pub(super) async fn starts(&self, loaded: &Loaded, start: Start) -> Starts {
        let event_type = &loaded.event_type;
        match start {
            Start::All(offset) => {
                let extents = self.all_extents(loaded).await?;
                let mut starts = Vec::new();
                for extent in extents.iter() {
                    starts.push((extent.partition, extent.resolve(offset).await?));
                }
                Ok(starts)
            }
            Start::Last(offsets) => {
                let extents = self.all_extents(loaded).await?;
                let mut starts = Vec::new();
                for extent in extents.iter() {
                    let (partition, begin) = (extent.partition, extent.begin());
                    let passed = (extent.lag(begin)? - i64::from(offsets)).max(0);
                    starts.push((partition, loaded.timelines.shifted(partition, begin, passed)?));
                }
                Ok(starts)
            }
            Start::Cursors(cursors) => self.starts_at(loaded, &cursors).await,
            Start::Resume(bookmark) if bookmark.is_of(event_type) => {
                let cursors = bookmark.cursors(event_type.partition_count);
                self.starts_at(loaded, &cursors).await
            }
            Start::Resume(_) => Err(CursorError::Invalid(
                "the last event id comes from another event type, or from a deleted one of this name"
                    .to_owned(),
            )
            .into()),
        }
    }

    async fn starts_at(&self, loaded: &Loaded, cursors: &[Cursor]) -> Starts {
        if cursors.is_empty() {
            return Err(CursorError::Invalid("the list of cursors is empty".to_owned()).into());
        }
        require_distinct(cursors)?;
        let extents = self
            .extents_of(loaded, cursors, |cursor| &cursor.partition)
            .await?;
        let mut starts = Vec::new();
        for cursor in cursors {
            let (extent, position) = extents.locate(&cursor.partition, &cursor.offset).await?;
            starts.push((extent.partition, extent.readable(position)?));
        }
        Ok(starts)
    }
}
