//! An event's key and time.

use std::sync::Arc;

use rioni_model::{partitioning::KeyPath, timestamp::Timestamp};
use rioni_payload::cloud_events::members::{each_member, is_key};

use super::{
    feed::Event,
    monitor::{LATEST_TIME, Observation},
};

#[derive(Clone)]
pub enum KeyField {
    OfRecord,
    Member(KeyPath),
}

pub struct Fields {
    pub key: KeyField,
    /// `None` for the append time.
    pub time: Option<KeyPath>,
}

impl Fields {
    pub fn need_value(&self) -> bool {
        matches!(self.key, KeyField::Member(_)) || self.time.is_some()
    }

    /// `json` is the event's value.
    pub fn observe(&self, event: &Event, json: &str) -> Result<Observation, String> {
        let key = match &self.key {
            KeyField::OfRecord => event.key.as_deref().ok_or("it has no record key")?.into(),
            KeyField::Member(path) => read(json, path, key, "a string or a number")?,
        };
        let time = match &self.time {
            None => event.appended_at.ok_or("it has no append time")?,
            Some(path) => read(json, path, time, "a time in epoch milliseconds or RFC 3339")?,
        };
        Ok(Observation {
            key,
            time,
            appended_at: event.appended_at.unwrap_or(time),
        })
    }
}

/// When a Nakadi took an event, which it says only if the event type enriches events.
pub fn received_at(json: &str) -> Option<i64> {
    time(find(json, &["metadata", "received_at"]).ok()??)
}

pub fn plausible(time: i64) -> Option<i64> {
    (0..=LATEST_TIME).contains(&time).then_some(time)
}

fn read<T>(
    json: &str,
    path: &KeyPath,
    convert: fn(&str) -> Option<T>,
    expected: &str,
) -> Result<T, String> {
    let name = || path.segments().join(".");
    let found = find(json, path.segments()).map_err(|_| "it is not a JSON object")?;
    let text = found.ok_or_else(|| format!("it has no member {}", name()))?;
    convert(text).ok_or_else(|| format!("its member {} is not {expected}", name()))
}

/// The value as it was written, so that no number is rounded.
fn find<'a>(json: &'a str, path: &[impl AsRef<str>]) -> serde_json::Result<Option<&'a str>> {
    let mut text = json.trim_start_matches('\u{feff}');
    for (depth, segment) in path.iter().enumerate() {
        let mut found = None;
        let walked = each_member(text, |name, value| {
            if is_key(name, segment.as_ref()) {
                found = Some(value.get());
            }
        });
        if depth == 0 {
            walked?;
        }
        let Some(value) = found else { return Ok(None) };
        text = value;
    }
    Ok(Some(text))
}

fn key(text: &str) -> Option<Arc<[u8]>> {
    match text.as_bytes().first()? {
        b'"' => Some(serde_json::from_str::<String>(text).ok()?.as_bytes().into()),
        b'-' | b'0'..=b'9' => Some(text.as_bytes().into()),
        _ => None,
    }
}

fn time(text: &str) -> Option<i64> {
    let string = serde_json::from_str::<String>(text);
    let text = string.as_deref().unwrap_or(text);
    // Every plausible time is exact as a float, and some writers give it a fraction.
    let number = text.parse::<f64>().ok().filter(|time| time.is_finite());
    let millis = number.map(|time| time.floor() as i64);
    plausible(millis.or_else(|| Some(Timestamp::parse(text)?.millis()))?)
}
