//! What a copy needs when its source has had compaction turned on.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rioni_client::views::EventType;
use rioni_model::replica::{Blob, Record};
use rioni_payload::schema::avro::{Envelope, is_single_object};
use serde_json::Value;

use super::peer::Peer;

#[derive(Default)]
pub struct Compaction {
    /// The target is a compacted topic, and the source may have events from before it was compacted.
    needs_keys: AtomicBool,
    has_warned: AtomicBool,
}

impl Compaction {
    pub async fn compare(&self, source: &EventType, target: &Peer) -> anyhow::Result<()> {
        if source.cleanup_policy() != "compact_and_delete" {
            return Ok(());
        }
        let policy = match target {
            Peer::Bus(bus, _) => (bus.find().await?).map(|it| it.cleanup_policy().to_owned()),
            // A caller may write to a topic whose settings it may not read.
            Peer::Topic(topic) => match topic.policy().await {
                Ok(mut settings) => settings.remove("cleanup.policy"),
                Err(_) => return Ok(()),
            },
        };
        let compacts = policy.is_some_and(|policy| policy.contains("compact"));
        let is_topic = matches!(target, Peer::Topic(_));
        self.needs_keys.store(compacts && is_topic, Relaxed);
        if !compacts && !self.has_warned.swap(true, Relaxed) {
            tracing::warn!(
                "the source is compacted and the target is not, so the target keeps events that have been replaced or deleted; turn its compaction on"
            );
        }
        Ok(())
    }

    /// Kafka would refuse an event without a compaction key, or compact it by its partition key.
    /// Under a key that no other has, it stays until its retention ends, as it does at the source.
    pub fn give_keys(&self, records: &mut [Record]) {
        if !self.needs_keys.load(Relaxed) {
            return;
        }
        for record in records {
            if (record.value.as_ref()).is_some_and(|value| !has_compaction_key(&value.0)) {
                record.key = Some(Blob(uuid::Uuid::new_v4().to_string().into()));
            }
        }
    }
}

fn has_compaction_key(event: &[u8]) -> bool {
    if is_single_object(event) {
        let envelope = Envelope::read(event);
        return envelope.is_ok_and(|it| it.metadata.partition_compaction_key.is_some());
    }
    serde_json::from_slice::<Value>(event)
        .is_ok_and(|event| event["metadata"]["partition_compaction_key"].is_string())
}
