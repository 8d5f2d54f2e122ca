//! Event types, their schemas and partitions, and the low-level stream.

use std::collections::BTreeMap;

use reqwest::{Method, RequestBuilder, StatusCode};
use rioni_api::{EventTypeQuery, PartitionView, ShiftQuery, StreamParameters};
use rioni_model::replica::Abilities;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    Batches, Client, ClientError, Result, Warnings,
    error::unexpected,
    views::{EventType, Schema, StreamCursor, read},
};

const ROOT: &str = "event-types";
const SCHEMAS_PER_PAGE: usize = 100;

/// The operations on one event type, which need not exist.
#[derive(Clone)]
pub struct EventTypeClient {
    pub client: Client,
    pub name: String,
}

impl Client {
    pub fn event_type(&self, name: &str) -> EventTypeClient {
        EventTypeClient {
            client: self.clone(),
            name: name.to_owned(),
        }
    }

    pub async fn list_event_types(&self, query: &EventTypeQuery) -> Result<Vec<EventType>> {
        let request = self.request(Method::GET, &[ROOT]).query(query);
        Ok(read(&self.call(request).await?.body))
    }

    /// The event type as it would be created. A Nakadi has no dry runs.
    pub async fn try_event_type(&self, definition: &EventType) -> Result<(EventType, Warnings)> {
        self.require("a dry run").await?;
        let request = self.request(Method::POST, &[ROOT]).json(definition);
        let reply = self.call(request.query(&[("dry_run", true)])).await?;
        Ok((read(&reply.body["event_type"]), reply.warnings))
    }

    /// For a Nakadi, [`Self::adapt`] the definition first.
    pub async fn create_event_type(&self, definition: &EventType) -> Result<Warnings> {
        Ok(self.send(Method::POST, &[ROOT], definition).await?.warnings)
    }
}

impl EventTypeClient {
    pub async fn get(&self) -> Result<EventType> {
        Ok(read(&self.client.get(&[ROOT, &self.name]).await?))
    }

    /// `None` if it does not exist.
    pub async fn find(&self) -> Result<Option<EventType>> {
        self.optional(&[]).await
    }

    /// Only a dry run returns the definition, as it would be. A Nakadi has no dry runs.
    pub async fn update(
        &self,
        definition: &EventType,
        dry_run: bool,
    ) -> Result<(EventType, Warnings)> {
        let request = self.request(Method::PUT, &[]).json(definition);
        let request = request.query(&[("dry_run", dry_run.then_some(true))]);
        let reply = self.client.call(request).await?;
        Ok((read(&reply.body["event_type"]), reply.warnings))
    }

    pub async fn delete(&self) -> Result<()> {
        let request = self.request(Method::DELETE, &[]);
        self.client.call(request).await.map(drop)
    }

    /// Oldest first.
    pub async fn schemas(&self) -> Result<Vec<Schema>> {
        let mut all = Vec::new();
        loop {
            let query = [("offset", all.len()), ("limit", SCHEMAS_PER_PAGE)];
            let request = self.request(Method::GET, &["schemas"]).query(&query);
            let page: Vec<Schema> = read(&self.client.fetch(request).await?["items"]);
            let is_last = page.len() < SCHEMAS_PER_PAGE;
            all.extend(page);
            if is_last {
                all.reverse();
                return Ok(all);
            }
        }
    }

    /// A Rioni keeps the schema's draft and version, if it has them.
    pub async fn add_schema(&self, schema: &Schema) -> Result<()> {
        let mut body = json!({"type": schema.kind(), "schema": schema.json["schema"]});
        if let Some(draft) = schema.draft() {
            body["draft"] = draft.into();
        }
        let request = self.request(Method::POST, &["schemas"]).json(&body);
        let request = request.query(&[("preferred_version", schema.version())]);
        self.client.call(request).await.map(drop)
    }

    pub async fn partitions(&self) -> Result<Vec<PartitionView>> {
        let all = self.client.get(&[ROOT, &self.name, "partitions"]).await?;
        serde_json::from_value(all).map_err(unexpected)
    }

    pub async fn partition(&self, number: u32) -> Result<PartitionView> {
        let request = self.request(Method::GET, &["partitions", &number.to_string()]);
        self.client.parse(request).await
    }

    /// The last offset of each partition, which never falls, by the partition's name. Nakadi has no offset `END`.
    pub async fn ends(&self) -> Result<BTreeMap<String, String>> {
        let request = self.request(Method::GET, &["partitions"]);
        let request = request.query(&[("with_markers", true)]);
        let all: Vec<PartitionView> = self.client.parse(request).await?;
        let end = |it: PartitionView| (it.partition, it.newest_available_offset);
        Ok(all.into_iter().map(end).collect())
    }

    pub async fn repartition(&self, count: u32) -> Result<Warnings> {
        let path = [ROOT, &self.name, "partition-count"];
        let body = json!({"partition_count": count});
        Ok(self.client.send(Method::PUT, &path, body).await?.warnings)
    }

    /// A Nakadi cuts the number to its own maximum without a word.
    pub async fn confirm_partitions(&self, wanted: u64) -> Result<()> {
        if self.client.is_rioni().await? {
            return Ok(());
        }
        match self.ends().await?.len() as u64 {
            found if found == wanted => Ok(()),
            found => Err(ClientError::Unusable(format!(
                "{} has been created, but the server gave it {found} partitions instead of {wanted}",
                self.name
            ))),
        }
    }

    /// A shift of 0 turns `BEGIN` or a time into a fixed offset.
    pub async fn shift_cursors(&self, shifts: &[ShiftQuery]) -> Result<Vec<StreamCursor>> {
        let path = [ROOT, &self.name, "shifted-cursors"];
        let reply = self.client.send(Method::POST, &path, shifts).await?;
        Ok(read(&reply.body))
    }

    /// Reads the cursors' partitions, after the cursors.
    pub async fn stream(
        &self,
        cursors: &[impl Serialize],
        parameters: StreamParameters,
        filter: Option<&str>,
    ) -> Result<Batches> {
        let request = (self.request(Method::GET, &["events"]))
            .query(&parameters)
            .query(&[("filter", filter)])
            .header("x-nakadi-cursors", json!(cursors).to_string());
        self.client.stream(request).await
    }

    /// `None` from a Nakadi, and for an event type that does not exist.
    pub async fn abilities(&self) -> Result<Option<Abilities>> {
        self.optional(&["replica"]).await
    }

    async fn optional<T: DeserializeOwned>(&self, rest: &[&str]) -> Result<Option<T>> {
        match self.client.parse(self.request(Method::GET, rest)).await {
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => Ok(None),
            found => found.map(Some),
        }
    }

    /// `rest` follows the event type's own path.
    pub(crate) fn request(&self, method: Method, rest: &[&str]) -> RequestBuilder {
        let path = [&[ROOT, &self.name], rest].concat();
        self.client.request(method, &path)
    }
}
