//! CloudEvents 1.0: an event's `metadata` is the attributes, and the rest of the event is the data.

mod attributes;
mod data;
mod headers;
mod incoming;
pub mod members;
mod metadata;
mod outgoing;
#[cfg(test)]
mod tests;
mod usual;

pub use self::{
    incoming::{CloudEventError, Form, to_batch},
    outgoing::{Origin, binary, named_type, structured},
    usual::usual_batch,
};

pub const STRUCTURED_MEDIA_TYPE: &str = "application/cloudevents+json";
pub const BATCH_MEDIA_TYPE: &str = "application/cloudevents-batch+json";
/// What the binary form puts before an attribute's name.
pub const HEADER_PREFIX: &str = "ce-";
/// The member of `metadata` with the attributes that no other member holds.
pub const KEPT: &str = "cloudevent";
