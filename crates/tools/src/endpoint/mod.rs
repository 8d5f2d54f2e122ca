//! Where a command reads or writes: an event type, or a plain topic.

pub mod flags;
pub mod writer;

use anyhow::Context;
use reqwest::StatusCode;
use rioni_client::{EventTypeClient, views::EventType};
use rioni_log::KafkaSettings;
use rioni_model::cursor::Position;
use serde_json::json;

#[derive(Clone)]
pub enum Endpoint {
    /// On a Rioni or a Nakadi.
    Bus(EventTypeClient),
    Topic(TopicEndpoint),
}

#[derive(Clone)]
pub struct TopicEndpoint {
    pub settings: KafkaSettings,
    pub topic: String,
}

/// Of an event type that takes any object.
pub fn open_definition(name: &str) -> EventType {
    let json = json!({
        "name": name, "owning_application": "rioni", "category": "undefined",
        "schema": {"type": "json_schema", "schema": "{}"},
    });
    EventType { json }
}

/// False if another caller was first.
pub async fn create_event_type(
    bus: &EventTypeClient,
    definition: &EventType,
) -> anyhow::Result<bool> {
    match bus.client.create_event_type(definition).await {
        Ok(_) => Ok(true),
        Err(error) if error.status() == Some(StatusCode::CONFLICT) => Ok(false),
        Err(error) => Err(error).with_context(|| format!("cannot create {}", bus.name)),
    }
}

/// A plain topic has only one timeline.
pub fn position_before(offset: i64) -> Position {
    Position {
        timeline: 1,
        offset: offset - 1,
    }
}
