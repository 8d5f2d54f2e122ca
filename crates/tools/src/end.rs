//! Where a command reads or writes: an event type, or a plain topic.

use reqwest::{Method, RequestBuilder, StatusCode};
use rioni_client::{Client, Result};
use rioni_log::KafkaSettings;
use rioni_model::replica::Abilities;

#[derive(Clone)]
pub enum End {
    Bus(BusEnd),
    Topic(TopicEnd),
}

/// An event type on a Rioni or a Nakadi.
#[derive(Clone)]
pub struct BusEnd {
    pub client: Client,
    pub name: String,
}

#[derive(Clone)]
pub struct TopicEnd {
    pub settings: KafkaSettings,
    pub topic: String,
}

impl BusEnd {
    /// `rest` follows the event type's own path.
    pub fn request(&self, method: Method, rest: &[&str]) -> RequestBuilder {
        self.client
            .request(method, &[&["event-types", &self.name], rest].concat())
    }

    /// `None` if the event type does not exist.
    pub async fn definition(&self) -> Result<Option<serde_json::Value>> {
        self.find(&[]).await
    }

    /// `None` from a Nakadi, and for an event type that does not exist.
    pub async fn abilities(&self) -> Result<Option<Abilities>> {
        self.find(&["replica"]).await
    }

    async fn find<T: serde::de::DeserializeOwned>(&self, rest: &[&str]) -> Result<Option<T>> {
        match self.client.parse(self.request(Method::GET, rest)).await {
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => Ok(None),
            found => found.map(Some),
        }
    }
}
