//! The items of a reply that holds events. They are written a piece at a time, as the client reads.

use bytes::Bytes;
use rioni_payload::Text;
use serde::Serialize;

use super::budget::Reservation;

/// A JSON object whose last member is an event.
pub struct Item {
    opening: Bytes,
    event: Text,
}

/// Items, with the memory that they take.
#[derive(Default)]
pub struct Items {
    pub items: Vec<Item>,
    pub reservation: Option<Reservation>,
}

impl Item {
    /// The last member of `object` is null, and `event` takes its place.
    pub(super) fn new(object: &impl Serialize, event: Text) -> Self {
        const END: &[u8] = b"null}";
        const USUAL_BYTES: usize = 256;
        let mut opening = Vec::with_capacity(USUAL_BYTES);
        serde_json::to_writer(&mut opening, object).expect("it has only string keys");
        debug_assert!(opening.ends_with(END));
        opening.truncate(opening.len() - END.len());
        Self {
            opening: opening.into(),
            event,
        }
    }

    pub fn bytes(&self) -> usize {
        self.opening.len() + self.event.len() + 1
    }

    pub fn into_pieces(self) -> impl Iterator<Item = Bytes> + Send {
        let pieces = [self.opening].into_iter().chain(self.event.pieces());
        pieces.chain([Bytes::from_static(b"}")])
    }
}
