//! The flags that name a subscription, and its creation from them.

use clap::Args;
use reqwest::{Method, StatusCode};
use rioni_client::{Client, Reply};
use serde_json::{Value, json};

use crate::{
    output::{self, cell},
    user_name,
    values::{self, Start},
};

pub const ROOT: &str = "subscriptions";

/// With its event types, what identifies a subscription, and where a new one starts.
#[derive(Args)]
pub struct Membership {
    /// The owning application [default: your user name]
    #[arg(long, visible_alias = "owning-application", value_name = "APPLICATION")]
    owner: Option<String>,
    /// The consumer group
    #[arg(long, default_value = "default")]
    group: String,
    /// Where a new subscription starts: begin, end, a time in RFC 3339, or an age such as 10m [default: end]
    #[arg(long, value_parser = values::start, value_name = "START")]
    pub from: Option<Start>,
    /// A CEL expression, such as 'event.total > 100'. Only events for which it is true are delivered
    #[arg(long, value_name = "EXPRESSION")]
    pub filter: Option<String>,
    /// Keep the events on which the filter fails as dead letters, instead of skipping them
    #[arg(long, requires = "filter")]
    park_filter_failures: bool,
}

impl Membership {
    pub fn of(owner: &str, group: &str, from: Start) -> Self {
        Self {
            owner: Some(owner.to_owned()),
            group: group.to_owned(),
            from: Some(from),
            filter: None,
            park_filter_failures: false,
        }
    }
}

pub async fn create(
    client: &Client,
    event_types: &[String],
    Membership {
        owner,
        group,
        from,
        filter,
        park_filter_failures,
    }: Membership,
    delivery: Option<Value>,
) -> anyhow::Result<Value> {
    if let Some(Start::Time(_)) = from {
        client.require("starting at a time").await?;
    }
    let mut wanted = json!({
        "owning_application": owner.unwrap_or_else(user_name),
        "event_types": event_types,
        "consumer_group": group,
        "read_from": from.unwrap_or(Start::End).to_string(),
    });
    for (member, value) in [("filter", filter.map(Value::from)), ("delivery", delivery)] {
        if let Some(value) = value {
            client
                .require(&format!("a subscription's {member}"))
                .await?;
            wanted[member] = value;
        }
    }
    if park_filter_failures {
        client
            .require_member("SubscriptionInput", "on_filter_failure")
            .await?;
        wanted["on_filter_failure"] = "park".into();
    }
    let Reply {
        status,
        body,
        warnings,
    } = client.send(Method::POST, &[ROOT], &wanted).await?;
    warnings.iter().for_each(|text| output::warn(text));
    if status == StatusCode::CREATED && body["delivery"].is_null() {
        // Otherwise `end` would mean the end at the first read, and events until then would be missed.
        client
            .send(
                Method::PATCH,
                &[ROOT, &cell(&body["id"]), "cursors"],
                &json!({"items": []}),
            )
            .await?;
    } else if status != StatusCode::CREATED && from.is_some() {
        output::tell(
            "The subscription exists, and keeps its position. `rioni subscription reset` moves it.",
        );
    }
    Ok(body)
}
