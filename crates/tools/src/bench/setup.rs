//! The event types and the subscription of a run.

use reqwest::{Method, StatusCode};
use rioni_client::Client;
use rioni_terminal::{
    items,
    output::{self, cell},
    user_name,
};
use serde_json::{Value, json};

use super::{Arguments, Read};

const SCHEMA: &str = include_str!("../../../../bench/order-schema.json");

pub struct Stage {
    pub event_types: Vec<String>,
    /// For each event type, the cursors of its end before the run.
    pub ends: Vec<Vec<Value>>,
    pub subscription: Option<String>,
}

/// The collection and the name of each thing that this run has created.
#[derive(Default)]
pub struct Made(Vec<(&'static str, String)>);

pub async fn prepare(
    client: &Client,
    arguments: &Arguments,
    made: &mut Made,
) -> anyhow::Result<Stage> {
    let unique = format!("rioni-bench.{:012x}", fastrand::u64(..1 << 48));
    let name = arguments.name.as_ref().unwrap_or(&unique);
    let event_types: Vec<_> = match arguments.event_types {
        1 => vec![name.clone()],
        count => (0..count).map(|n| format!("{name}.{n}")).collect(),
    };
    let mut ends = Vec::new();
    for name in &event_types {
        let path = ["event-types", name, "partitions"];
        let partitions = match client.get(&path, &[]).await {
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => {
                let mut definition = definition(name, arguments.plan.partitions);
                client.adapt(&mut definition).await?;
                client
                    .send(Method::POST, &["event-types"], &definition)
                    .await?;
                made.0.push(("event-types", name.clone()));
                client
                    .confirm_partitions(name, arguments.plan.partitions.into())
                    .await?;
                client.get(&path, &[]).await?
            }
            found => found?,
        };
        let end = |found: &Value| json!({"partition": found["partition"], "offset": found["newest_available_offset"]});
        ends.push(items(&partitions).map(end).collect());
    }
    let mut subscription = None;
    if arguments.read == Read::Subscription {
        let wanted = json!({
            "owning_application": user_name(),
            "event_types": event_types,
            "consumer_group": unique.replace('.', "-"),
        });
        let created = client
            .send(Method::POST, &["subscriptions"], &wanted)
            .await?;
        let id = cell(&created.body["id"]);
        made.0.push(("subscriptions", id.clone()));
        // Fixes the start at the present end.
        let path = ["subscriptions", &id, "cursors"];
        client
            .send(Method::PATCH, &path, &json!({"items": []}))
            .await?;
        subscription = Some(id);
    }
    Ok(Stage {
        event_types,
        ends,
        subscription,
    })
}

fn definition(name: &str, partitions: u32) -> Value {
    json!({
        "name": name,
        "owning_application": user_name(),
        "category": "business",
        "enrichment_strategies": ["metadata_enrichment"],
        "partition_strategy": "random",
        "partition_count": partitions,
        "schema": {"type": "json_schema", "schema": SCHEMA},
    })
}

impl Made {
    /// Last first, as an event type cannot go before its subscription.
    pub async fn remove(&mut self, client: &Client) {
        while let Some((collection, name)) = self.0.last() {
            let request = client.request(Method::DELETE, &[collection, name]);
            match client.call(request).await {
                Err(error) if error.status() != Some(StatusCode::NOT_FOUND) => {
                    return output::warn(&format!("cannot clean up: {error}"));
                }
                _ => self.0.pop(),
            };
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = String> {
        (self.0.iter()).map(|(collection, name)| format!("/{collection}/{name}"))
    }
}
