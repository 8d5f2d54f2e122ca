//! Subscriptions, with their cursors, streams, queues and webhooks.

use std::{collections::HashSet, fmt, time::Duration};

use reqwest::{Method, RequestBuilder, StatusCode, header};
use rioni_api::{
    Ack, Acks, CursorReset, FlowParameters, ReceiveRequest, ResetQuery, StandbyReport,
    StreamParameters,
};
use rioni_model::{subscription::TypedCursor, timestamp::Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use crate::{
    Batches, Client, MAX_REASON_CHARS, Result, Retry, Warnings,
    stream::STREAM_ID,
    views::{ResetPlan, Stats, StreamCursor, Subscription, WebhookAttempt, WebhookSecret, read},
};

const ROOT: &str = "subscriptions";

/// Which subscriptions to list. The default is all.
#[derive(Clone, Debug, Default)]
pub struct SubscriptionSearch {
    pub owner: Option<String>,
    pub event_type: Option<String>,
    /// Each is part of the id, the owner, the group or an event type, in any case.
    pub words: Option<String>,
    /// States of health, such as `stalled`. Empty for all.
    pub states: Vec<String>,
    pub worst_first: bool,
}

/// The operations on one subscription.
#[derive(Clone)]
pub struct SubscriptionClient {
    pub client: Client,
    pub id: String,
}

/// Where reading starts. It is written as the API takes it, both as an offset and in `read_from`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Begin,
    End,
    Time(Timestamp),
}

impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Begin => f.write_str("begin"),
            Self::End => f.write_str("end"),
            Self::Time(time) => time.fmt(f),
        }
    }
}

#[derive(Default, Serialize)]
pub struct NewSubscription {
    pub owning_application: String,
    pub event_types: Vec<String>,
    pub consumer_group: String,
    /// By default, the end.
    #[serde(skip)]
    pub read_from: Option<Start>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// Makes it a queue or a webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Value>,
    #[serde(skip)]
    pub parks_filter_failures: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub logical_types: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letter_lifetime_seconds: Option<u64>,
    /// With `admins` and `readers`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorization: Option<Value>,
}

impl NewSubscription {
    /// In the consumer group `default`, from the end.
    pub fn new(owner: &str, event_types: &[&str]) -> Self {
        Self {
            owning_application: owner.to_owned(),
            event_types: event_types.iter().map(|name| (*name).to_owned()).collect(),
            consumer_group: "default".to_owned(),
            ..Self::default()
        }
    }

    /// If it is new, it also gets the events that are there already.
    pub fn from_begin(self) -> Self {
        Self {
            read_from: Some(Start::Begin),
            ..self
        }
    }
}

/// A queue's event, with the receipt that acknowledges it.
#[derive(Deserialize)]
pub struct Lease {
    pub receipt: String,
    /// From 1.
    pub attempt: u32,
    pub cursor: StreamCursor,
    pub event: Box<RawValue>,
}

/// Keeps `RawValue`s as they are, which `json!` and `Value` would not.
#[derive(Serialize, Deserialize)]
struct Items<T> {
    items: T,
}

impl Client {
    pub fn subscription(&self, id: &str) -> SubscriptionClient {
        SubscriptionClient {
            client: self.clone(),
            id: id.to_owned(),
        }
    }

    /// Goes through all pages.
    pub async fn list_subscriptions(
        &self,
        owner: Option<&str>,
        event_type: Option<&str>,
    ) -> Result<Vec<Subscription>> {
        let conditions = [("owning_application", owner), ("event_type", event_type)];
        self.walk_subscriptions(&conditions, ("token", "new")).await
    }

    /// Each has its health, if the server can tell.
    pub async fn find_subscriptions(
        &self,
        wanted: &SubscriptionSearch,
    ) -> Result<Vec<Subscription>> {
        let states = Some(wanted.states.join(",")).filter(|list| !list.is_empty());
        let by_health = [
            ("search", wanted.words.as_deref()),
            ("state", states.as_deref()),
            ("sort", wanted.worst_first.then_some("health")),
        ];
        let mut first = ("token", "new");
        if by_health.iter().any(|(_, value)| value.is_some()) {
            self.require("a search of subscriptions").await?;
            self.require_member("SubscriptionPage", "states").await?;
            first = ("offset", "0");
        }
        let others = [
            ("owning_application", wanted.owner.as_deref()),
            ("event_type", wanted.event_type.as_deref()),
            ("show_health", Some("true")),
        ];
        let mut all = self
            .walk_subscriptions(&[by_health, others].concat(), first)
            .await?;
        // One whose health changes between two pages may be on both.
        let mut seen = HashSet::new();
        all.retain(|one| seen.insert(one.id().to_owned()));
        Ok(all)
    }

    /// `paging` is the parameter that names a page, with its value for the first.
    async fn walk_subscriptions(
        &self,
        conditions: &[(&str, Option<&str>)],
        (paging, first): (&str, &str),
    ) -> Result<Vec<Subscription>> {
        let mut all = Vec::new();
        let mut next_page = Some(first.to_owned());
        while let Some(from) = next_page {
            let request = (self.request(Method::GET, &[ROOT]))
                .query(conditions)
                .query(&[("limit", "1000"), (paging, &from)]);
            let page = self.call(request).await?.body;
            all.extend(read::<Vec<Subscription>>(&page["items"]));
            let next: &str = read(&page["_links"]["next"]["href"]);
            let (_, query) = next.split_once('?').unwrap_or_default();
            next_page = form_urlencoded::parse(query.as_bytes())
                .find(|(name, _)| name == paging)
                .map(|(_, value)| value.into_owned());
        }
        Ok(all)
    }

    /// Creates the subscription or finds it, and says whether it is new.
    /// A new one that starts at the end does so at its first read; [`Self::subscribe`] does not wait.
    pub async fn create_subscription(
        &self,
        wanted: &NewSubscription,
        warn: impl Fn(&str),
    ) -> Result<(Subscription, bool)> {
        let mut body = json!(wanted);
        if let Some(start) = wanted.read_from {
            body["read_from"] = start.to_string().into();
        }
        if let Some(Start::Time(_)) = wanted.read_from {
            self.require("starting at a time").await?;
        }
        for member in ["filter", "delivery"] {
            if !body[member].is_null() {
                self.require(&format!("a subscription's {member}")).await?;
            }
        }
        if wanted.parks_filter_failures {
            let member = "on_filter_failure";
            self.require_member("SubscriptionInput", member).await?;
            body[member] = "park".into();
        }
        if wanted.dead_letter_lifetime_seconds.is_some() {
            self.require_member("SubscriptionInput", "dead_letter_lifetime_seconds")
                .await?;
        }
        if wanted.logical_types {
            self.require_logical_types().await?;
        }
        self.post_subscription(body, warn).await
    }

    pub async fn require_logical_types(&self) -> Result<()> {
        self.require("reading logical types").await?;
        self.require_member("SubscriptionInput", "logical_types")
            .await
    }

    /// For a definition in the API's own form, which is sent as it is.
    pub async fn post_subscription(
        &self,
        definition: impl Serialize,
        warn: impl Fn(&str),
    ) -> Result<(Subscription, bool)> {
        let reply = self.send(Method::POST, &[ROOT], definition).await?;
        reply.warnings.iter().for_each(|text| warn(text));
        Ok((read(&reply.body), reply.status == StatusCode::CREATED))
    }

    /// Like [`Self::create_subscription`], and fixes a new one's start, so that no later event is missed.
    pub async fn subscribe(
        &self,
        wanted: &NewSubscription,
        warn: impl Fn(&str),
    ) -> Result<(Subscription, bool)> {
        let (found, is_new) = self.create_subscription(wanted, warn).await?;
        if is_new {
            self.fix_start(&found).await?;
        }
        Ok((found, is_new))
    }

    /// Waits for a bus that is down, as when a service starts before it.
    pub(crate) async fn subscribe_patiently(
        &self,
        wanted: &NewSubscription,
    ) -> Result<SubscriptionClient> {
        let client = self.with_timeout(Duration::from_secs(30));
        let subscribe = async || {
            let warn = |text: &str| tracing::warn!("{text}");
            let (found, _) = client.create_subscription(wanted, warn).await?;
            // Also one that is not new: the reply that said so may have been lost.
            match client.fix_start(&found).await {
                // Only its admins may. For another's subscription, the first stream does it.
                Err(error) if error.status() == Some(StatusCode::FORBIDDEN) => {}
                fixed => fixed?,
            }
            Ok(self.subscription(found.id()))
        };
        let mut retry = Retry::patient(Duration::from_secs(120));
        loop {
            match subscribe().await {
                Err(error) => retry.after(error).await?,
                subscribed => return subscribed,
            }
        }
    }

    /// For a new subscription. A queue or a webhook has its start already.
    pub async fn fix_start(&self, new: &Subscription) -> Result<()> {
        match new.delivery_mode() {
            None => self.subscription(new.id()).reset(Vec::new()).await,
            Some(_) => Ok(()),
        }
    }
}

impl SubscriptionClient {
    /// For a relay. The request has the form of [`rioni_api::StandbyRequest`].
    pub async fn keep_standby(&self, request: &Value) -> Result<StandbyReport> {
        let path = [ROOT, &self.id, "standby"];
        self.client
            .parse(self.client.request(Method::PUT, &path).json(request))
            .await
    }

    pub async fn get(&self) -> Result<Subscription> {
        Ok(read(&self.client.get(&[ROOT, &self.id]).await?))
    }

    pub async fn update(&self, definition: &Subscription) -> Result<Warnings> {
        let request = self.request(Method::PUT, &[]).json(definition);
        Ok(self.client.call(request).await?.warnings)
    }

    pub async fn delete(&self) -> Result<()> {
        self.run(self.request(Method::DELETE, &[])).await
    }

    pub async fn stats(&self, show_time_lag: bool) -> Result<Stats> {
        let request = self.request(Method::GET, &["stats"]);
        let request = request.query(&[("show_time_lag", show_time_lag.then_some(true))]);
        Ok(read(&self.client.fetch(request).await?))
    }

    /// The committed ones.
    pub async fn cursors(&self) -> Result<Vec<StreamCursor>> {
        let reply = self.client.get(&[ROOT, &self.id, "cursors"]).await?;
        Ok(read(&reply["items"]))
    }

    /// Without cursors, it only fixes the start of a new subscription.
    pub async fn reset(&self, items: Vec<TypedCursor>) -> Result<()> {
        let request = self.request(Method::PATCH, &["cursors"]);
        self.run(request.json(&CursorReset { items })).await
    }

    /// Also drops the events up to those positions that wait for their time.
    pub async fn reset_dropping_waiting(&self, items: Vec<TypedCursor>) -> Result<()> {
        let request = self.request(Method::PATCH, &["cursors"]);
        let request = request.query(&ResetQuery { drop_waiting: true });
        self.run(request.json(&CursorReset { items })).await
    }

    /// What a reset would do now. It changes nothing.
    pub async fn plan_reset(
        &self,
        items: Vec<TypedCursor>,
        drop_waiting: bool,
    ) -> Result<ResetPlan> {
        // Another server would ignore the parameter, and reset.
        self.client.require("a dry run of a reset").await?;
        self.client.require_member("ResetPlan", "replayed").await?;
        let request = self.request(Method::PATCH, &["cursors"]);
        let request = request
            .query(&ResetQuery { drop_waiting })
            .query(&[("dry_run", true)]);
        Ok(read(
            &self
                .client
                .call(request.json(&CursorReset { items }))
                .await?
                .body,
        ))
    }

    pub async fn stream(
        &self,
        parameters: StreamParameters,
        flow: FlowParameters,
    ) -> Result<Batches> {
        self.open_stream(self.request(Method::GET, &["events"]), parameters, flow)
            .await
    }

    /// A stream of Avro's `ConsumptionBatch`es, to be read with [`Batches::next_bytes`].
    pub async fn stream_avro(
        &self,
        parameters: StreamParameters,
        flow: FlowParameters,
    ) -> Result<Batches> {
        let request = self.request(Method::GET, &["events"]);
        self.open_stream(
            request.header(header::ACCEPT, "application/avro-binary"),
            parameters,
            flow,
        )
        .await
    }

    async fn open_stream(
        &self,
        mut request: reqwest::RequestBuilder,
        parameters: StreamParameters,
        flow: FlowParameters,
    ) -> Result<Batches> {
        if self.client.gzip {
            request = request.header(header::ACCEPT_ENCODING, "gzip");
        }
        let request = request.query(&parameters).query(&flow);
        self.client.stream(request).await
    }

    pub async fn commit(&self, stream_id: &str, cursors: &[impl Serialize]) -> Result<()> {
        let request = self.request(Method::POST, &["cursors"]);
        let request = request.json(&Items { items: cursors });
        self.run(request.header(STREAM_ID, stream_id)).await
    }

    /// Keeps a stream that does not commit from timing out. A Nakadi has no heartbeats.
    pub async fn heartbeat(&self, stream_id: &str) -> Result<()> {
        let request = self.request(Method::POST, &["heartbeat"]);
        self.run(request.header(STREAM_ID, stream_id)).await
    }

    /// Parks one event of the cursor's batch, by default the last, and commits up to it. Returns the letter's id.
    pub async fn reject(
        &self,
        stream_id: &str,
        cursor: &StreamCursor,
        eid: Option<&str>,
        reason: &str,
    ) -> Result<String> {
        self.client.require("rejecting an event").await?;
        let reason = String::from_iter(reason.chars().take(MAX_REASON_CHARS));
        let request = self
            .request(Method::POST, &["reject"])
            .header(STREAM_ID, stream_id);
        let request = request.json(&json!({"cursor": cursor, "eid": eid, "reason": reason}));
        Ok(read(&self.client.fetch(request).await?["dead_letter_id"]))
    }

    /// Frees the stream's partitions at once.
    pub async fn end_stream(&self, stream_id: &str) -> Result<()> {
        self.run(self.request(Method::DELETE, &["streams", stream_id]))
            .await
    }

    pub async fn receive(&self, wanted: ReceiveRequest) -> Result<Vec<Lease>> {
        let request = self.request(Method::POST, &["receive"]).json(&wanted);
        Ok(self.client.parse::<Items<_>>(request).await?.items)
    }

    /// Returns each item's result, such as `done` or `stale`.
    pub async fn acknowledge(&self, items: Vec<Ack>) -> Result<Vec<String>> {
        let request = self.request(Method::POST, &["acks"]).json(&Acks { items });
        let outcomes: Vec<Value> = read(&self.client.fetch(request).await?["items"]);
        Ok(outcomes.iter().map(|it| read(&it["result"])).collect())
    }

    pub async fn pause_webhook(&self) -> Result<()> {
        let request = self.request(Method::POST, &["webhook", "pause"]);
        self.run(request).await
    }

    /// With `take_over`, it delivers with this caller's rights from now on.
    pub async fn resume_webhook(&self, take_over: bool) -> Result<()> {
        let request = self.request(Method::POST, &["webhook", "resume"]);
        self.run(request.query(&[("take_over", take_over)])).await
    }

    /// The older secrets sign too during the `overlap`.
    pub async fn rotate_secret(&self, overlap: Duration) -> Result<WebhookSecret> {
        let request = self.request(Method::POST, &["webhook", "secret"]);
        let request = request.json(&json!({"overlap_seconds": overlap.as_secs()}));
        Ok(read(&self.client.call(request).await?.body))
    }

    /// Newest first.
    pub async fn webhook_attempts(&self) -> Result<Vec<WebhookAttempt>> {
        let reply = self
            .client
            .get(&[ROOT, &self.id, "webhook", "attempts"])
            .await?;
        Ok(read(&reply["items"]))
    }

    /// An endpoint that fails is no error here: the attempt says so.
    pub async fn test_webhook(&self) -> Result<WebhookAttempt> {
        let request = self.request(Method::POST, &["webhook", "test"]);
        Ok(read(&self.client.call(request).await?.body))
    }

    /// `rest` follows the subscription's own path.
    pub(crate) fn request(&self, method: Method, rest: &[&str]) -> RequestBuilder {
        let path = [&[ROOT, &self.id], rest].concat();
        self.client.request(method, &path)
    }

    async fn run(&self, request: RequestBuilder) -> Result<()> {
        self.client.call(request).await.map(drop)
    }
}
