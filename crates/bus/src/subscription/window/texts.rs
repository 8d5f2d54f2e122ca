//! The JSON forms of leased events.

use std::sync::Arc;

use bytes::Bytes;
use rioni_log::LogError;
use rioni_model::{
    storage::OWN_STORAGE,
    subscription::{PartitionKey, event_copy::as_json},
};
use rioni_payload::{PayloadFormat, Text, schema::avro::Rendering};
use rioni_runtime::blocking::off_thread_if_large;

use super::Leased;
use crate::{registry::Registry, stream::decoder::JsonDecoder};

/// It may have to ask the store for a schema.
pub async fn texts_of(
    leased: &[Leased],
    rendering: Rendering,
    registry: &Arc<Registry>,
) -> Result<Vec<Text>, LogError> {
    let mut texts = Vec::with_capacity(leased.len());
    for run in Vec::from_iter(leased.chunk_by(|a, b| a.entry.key == b.entry.key)) {
        let is_json = |one: &Leased| PayloadFormat::of_stored(&one.value).is_json();
        if run.iter().all(is_json) && has_only_own_records(&run[0].entry.key, registry).await {
            texts.extend(run.iter().map(|one| Text::Whole(one.value.clone())));
            continue;
        }
        let values = Vec::from_iter(run.iter().map(|one| one.value.clone()));
        let decoder =
            JsonDecoder::of(values.clone(), run[0].entry.key.clone(), registry.clone()).await?;
        let bytes = run.iter().map(|one| one.entry.size_bytes).sum();
        let converted = off_thread_if_large(bytes, move || {
            let text = |value: &Bytes| match PayloadFormat::of_stored(value) {
                PayloadFormat::Json => Ok(Text::Whole(as_json(value))),
                PayloadFormat::Avro => decoder.to_text(value, rendering),
            };
            values.iter().map(text).collect::<Result<Vec<_>, _>>()
        });
        texts.extend(converted.await?);
    }
    Ok(texts)
}

/// Nobody else can write to the embedded log, so what it holds as JSON has been checked.
async fn has_only_own_records(key: &PartitionKey, registry: &Registry) -> bool {
    if registry.logs.settings.own_brokers.is_some() || key.is_redrive() {
        return false;
    }
    let loaded = registry.load(&key.event_type).await;
    loaded.is_ok_and(|loaded| {
        loaded
            .timelines
            .all()
            .all(|timeline| timeline.storage == OWN_STORAGE)
    })
}
