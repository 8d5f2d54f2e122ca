//! The record headers that say who an event is for. Their names are Nakadi's.

/// The event's owner: an attribute's type and its value.
pub const OWNER_TYPE: &str = "X-AuthParam-Name";
pub const OWNER_VALUE: &str = "X-AuthParam-Value";
/// The id of the only subscription that gets the event.
pub const ADDRESSEE: &str = "CONSUMER_SUBSCRIPTION_ID";
/// Rioni's own: which attempt of a fenced append wrote the record, and the event's place in its batch.
pub const ATTEMPT: &str = "RIONI_ATTEMPT";
/// Rioni's own: the logs that a relayed record has come through, separated by commas.
pub const ORIGIN: &str = "RIONI_ORIGIN";
/// Rioni's own: which source's replication wrote the record, and its position there.
pub const COPY: &str = "RIONI_COPY";
/// Rioni's own: marks a replayed event that has yet to pass its subscription's filter.
pub const UNFILTERED: &str = "RIONI_UNFILTERED";
/// Rioni's own: the hash of the key by which a replayed event was ordered.
pub const ORDERING_KEY: &str = "RIONI_ORDERING_KEY";
