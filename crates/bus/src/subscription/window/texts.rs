//! The JSON forms of leased events.

use std::sync::Arc;

use bytes::Bytes;
use rioni_log::LogError;
use rioni_model::subscription::event_copy::as_json;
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
