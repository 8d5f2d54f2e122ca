//! The form in which a reader that asks for tombstones gets them.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use rioni_model::{subscription::PartitionKey, timestamp::Timestamp};
use serde_json::json;

pub(super) fn as_event(of: &PartitionKey, record_key: &[u8], appended_at_ms: i64) -> Bytes {
    let (member, key) = match str::from_utf8(record_key) {
        Ok(text) => ("partition_compaction_key", text.to_owned()),
        Err(_) => (
            "partition_compaction_key_base64",
            BASE64_STANDARD.encode(record_key),
        ),
    };
    let event = json!({"metadata": {
        "is_tombstone": true,
        member: key,
        "event_type": of.event_type,
        "partition": of.partition.to_string(),
        "received_at": Timestamp::from_millis(appended_at_ms),
    }});
    event.to_string().into()
}
