//! The journey with nakadion. Prints the steps that passed.

mod consumer;

use std::error::Error;

use futures::TryStreamExt;
use nakadion::{
    api::{ApiClient, MonitoringApi, PublishError, SchemaRegistryApi, SubscriptionApi},
    auth::NoAuthAccessTokenProvider,
    nakadi_types::{
        RandomFlowId as Flow,
        event_type::{EventTypeInput, EventTypeName},
        publishing::PublishingStatus,
        subscription::{EventTypeNames, ReadFrom, SubscriptionId, SubscriptionInput},
    },
    publisher::{Publisher, PublishesEvents},
};
use serde_json::{Value, from_value, json};

use self::consumer::consume;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main]
async fn main() -> Result<()> {
    let api = ApiClient::default_builder()
        .nakadi_base_url(std::env::var("RIONI_URL")?.parse()?)
        .finish(NoAuthAccessTokenProvider)?;
    let name = EventTypeName::new("order.placed");
    let mut steps = Vec::new();

    api.create_event_type(&definition(&name)?, Flow).await?;
    assert!(is_listed(&api, &name).await?);
    steps.push("create");

    let mut event_type = api.get_event_type(&name, Flow).await?;
    event_type.owning_application = from_value(json!("checkout"))?;
    api.update_event_type(&name, &event_type, Flow).await?;
    let updated = api.get_event_type(&name, Flow).await?;
    assert_eq!(updated.owning_application, event_type.owning_application);
    steps.push("update");

    let publisher = Publisher::new(api.clone());
    let events: Vec<_> = (0..6).map(|n| event(n, json!(n))).collect();
    publisher.publish_events(&name, &events, Flow).await?;
    assert_eq!(api.get_event_type_partitions(&name, Flow).await?.len(), 1);
    steps.push("publish");

    let events = [event(6, json!(6)), event(7, json!("seven"))];
    match publisher.publish_events(&name, &events, Flow).await {
        Err(PublishError::SubmissionFailed(refusal)) => {
            let statuses = refusal.failure.iter().map(|item| item.publishing_status);
            assert!(refusal.is_unprocessable());
            assert!(matches!(
                statuses.collect::<Vec<_>>()[..],
                [PublishingStatus::Aborted, PublishingStatus::Failed]
            ));
        }
        other => panic!("wanted a refusal, got {other:?}"),
    }
    steps.push("refused publish");

    let id = api
        .create_subscription(&subscription(&name)?, Flow)
        .await?
        .id;
    let listing = api.list_subscriptions(Some(&name), None, None, None, true, Flow);
    assert_eq!(
        listing
            .map_ok(|each| each.id)
            .try_collect::<Vec<_>>()
            .await?,
        [id]
    );
    steps.push("subscribe");

    assert_eq!(consume(&api, id, 4).await?, [0, 1, 2, 3]);
    steps.push("stream");
    assert_eq!(unconsumed(&api, id).await?, Some(2));
    steps.extend(["commit", "stats"]);
    assert_eq!(consume(&api, id, 2).await?, [4, 5]);
    assert_eq!(unconsumed(&api, id).await?, Some(0));
    steps.push("reconnect");

    let cursor = api.get_subscription_cursors(id, Flow).await?.remove(0);
    let begin = [cursor.into_event_type_cursor_begin()];
    api.reset_subscription_cursors(id, &begin, Flow).await?;
    assert_eq!(unconsumed(&api, id).await?, Some(6));
    steps.push("reset");

    api.delete_subscription(id, Flow).await?;
    api.delete_event_type(&name, Flow).await?;
    let gone = api.get_subscription(id, Flow).await.unwrap_err();
    assert_eq!(gone.status().map(u16::from), Some(404));
    assert!(!is_listed(&api, &name).await?);
    steps.push("delete");

    println!("{}", steps.join(", "));
    Ok(())
}

async fn is_listed(api: &ApiClient, name: &EventTypeName) -> Result<bool> {
    let all = api.list_event_types(Flow).await?;
    Ok(all.iter().any(|each| each.name == *name))
}

async fn unconsumed(api: &ApiClient, id: SubscriptionId) -> Result<Option<usize>> {
    let stats = api.get_subscription_stats(id, true, Flow).await?;
    Ok(stats.unconsumed_events())
}

fn definition(name: &EventTypeName) -> Result<EventTypeInput> {
    let schema = json!({"properties": {"n": {"type": "integer"}}, "required": ["n"]});
    Ok(from_value(json!({
        "name": name,
        "owning_application": "shop",
        "category": "business",
        "enrichment_strategies": ["metadata_enrichment"],
        "partition_strategy": "random",
        "compatibility_mode": "forward",
        "cleanup_policy": "delete",
        "schema": {"type": "json_schema", "schema": schema.to_string()},
    }))?)
}

fn subscription(name: &EventTypeName) -> Result<SubscriptionInput> {
    let anyone = json!([{"data_type": "*", "value": "*"}]);
    Ok(SubscriptionInput {
        id: None,
        owning_application: from_value(json!("billing"))?,
        event_types: EventTypeNames::new([name.clone()]),
        consumer_group: None,
        read_from: ReadFrom::Begin,
        initial_cursors: None,
        authorization: from_value(json!({"admins": anyone, "readers": anyone}))?,
    })
}

fn event(number: u32, n: Value) -> Value {
    let eid = format!("00000000-0000-4000-8000-{number:012}");
    json!({"metadata": {"eid": eid, "occurred_at": "2024-05-06T07:08:09Z"}, "n": n})
}
