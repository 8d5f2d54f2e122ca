//! The event types and the subscription of a run.

use reqwest::StatusCode;
use rioni_api::PartitionView;
use rioni_client::{Client, EventTypeClient, NewSubscription, views::EventType};
use rioni_model::cursor::Cursor;
use rioni_terminal::{output, user_name};
use serde_json::json;

use super::{Arguments, Read};

const SCHEMA: &str = include_str!("../../../../bench/order-schema.json");

pub struct Setup {
    pub event_types: Vec<EventTypeClient>,
    /// For each event type, the cursors of its end before the run.
    pub ends: Vec<Vec<Cursor>>,
    pub subscription: Option<String>,
}

/// What this run has created on the server, in order.
#[derive(Default)]
pub struct Created(Vec<Resource>);

enum Resource {
    EventType(String),
    Subscription(String),
}

pub async fn prepare(
    client: &Client,
    arguments: &Arguments,
    created: &mut Created,
) -> anyhow::Result<Setup> {
    let unique = format!("rioni-bench.{:012x}", fastrand::u64(..1 << 48));
    let name = arguments.name.as_ref().unwrap_or(&unique);
    let names: Vec<_> = match arguments.event_types {
        1 => vec![name.clone()],
        count => (0..count).map(|n| format!("{name}.{n}")).collect(),
    };
    let event_types = Vec::from_iter(names.iter().map(|name| client.event_type(name)));
    let count = arguments.plan.partitions;
    let mut ends = Vec::new();
    for event_type in &event_types {
        let partitions = match event_type.partitions().await {
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => {
                let mut definition = definition(&event_type.name, count);
                client.adapt(&mut definition).await?;
                client.create_event_type(&definition).await?;
                created.0.push(Resource::EventType(event_type.name.clone()));
                event_type.confirm_partitions(count.into()).await?;
                event_type.partitions().await?
            }
            found => found?,
        };
        let end = |found: PartitionView| Cursor {
            partition: found.partition,
            offset: found.newest_available_offset,
        };
        ends.push(partitions.into_iter().map(end).collect());
    }
    let mut subscription = None;
    if arguments.read == Read::Subscription {
        let wanted = NewSubscription {
            owning_application: user_name(),
            event_types: names,
            consumer_group: unique.replace('.', "-"),
            ..Default::default()
        };
        let (found, _) = client.create_subscription(&wanted, |_| {}).await?;
        let id = found.id().to_owned();
        created.0.push(Resource::Subscription(id.clone()));
        // Fixes the start at the present end.
        client.subscription(&id).reset(Vec::new()).await?;
        subscription = Some(id);
    }
    Ok(Setup {
        event_types,
        ends,
        subscription,
    })
}

fn definition(name: &str, partitions: u32) -> EventType {
    let json = json!({
        "name": name,
        "owning_application": user_name(),
        "category": "business",
        "enrichment_strategies": ["metadata_enrichment"],
        "partition_strategy": "random",
        "partition_count": partitions,
        "schema": {"type": "json_schema", "schema": SCHEMA},
    });
    EventType { json }
}

impl Created {
    /// Last first, as an event type cannot go before its subscription.
    pub async fn remove(&mut self, client: &Client) {
        while let Some(resource) = self.0.last() {
            let deleted = match resource {
                Resource::EventType(name) => client.event_type(name).delete().await,
                Resource::Subscription(id) => client.subscription(id).delete().await,
            };
            match deleted {
                Err(error) if error.status() != Some(StatusCode::NOT_FOUND) => {
                    return output::warn(&format!("cannot clean up: {error}"));
                }
                _ => self.0.pop(),
            };
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|resource| match resource {
            Resource::EventType(name) => format!("/event-types/{name}"),
            Resource::Subscription(id) => format!("/subscriptions/{id}"),
        })
    }
}
