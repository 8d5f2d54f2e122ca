//! The items of a reply that holds events. They are written a piece at a time, as the client reads.

use bytes::{BufMut, Bytes, BytesMut};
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
    /// The last member of `object` is null, and `event` takes its place. Items that are made in one
    /// `buffer` share its allocation.
    pub(super) fn new(object: &impl Serialize, event: Text, buffer: &mut BytesMut) -> Self {
        const END: &[u8] = b"null}";
        serde_json::to_writer(buffer.writer(), object).expect("it has only string keys");
        debug_assert!(buffer.ends_with(END));
        buffer.truncate(buffer.len() - END.len());
        Self {
            opening: buffer.split().freeze(),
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
