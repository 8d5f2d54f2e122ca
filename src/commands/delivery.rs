//! What `rioni subscription` has for queues and webhooks.

use std::time::Duration;

use clap::{Args, Subcommand};
use reqwest::Method;
use rioni_client::Client;
use rioni_terminal::{
    output::{self, cell},
    subscribing::ROOT,
    values,
};
use serde_json::{Value, json};

use super::subscription::partitions;

#[derive(Args)]
#[command(next_help_heading = "Queues and webhooks")]
pub struct DeliveryFlags {
    /// Make it a work queue, whose workers lease single events
    #[arg(long, group = "mode")]
    queue: bool,
    /// Make it a webhook, which posts events to this URL
    #[arg(long, group = "mode", value_name = "URL")]
    webhook: Option<String>,
    /// A member of `delivery`, such as max_attempts=3 or ordering=none; may be repeated
    #[arg(long = "set", requires = "mode", value_parser = setting, value_name = "MEMBER=VALUE")]
    settings: Vec<(String, Value)>,
}

#[derive(Subcommand)]
pub enum Action {
    /// Stop a webhook's requests
    Pause {
        #[arg(value_parser = values::name)]
        id: String,
    },
    /// Let a paused webhook go on
    Resume {
        #[arg(value_parser = values::name)]
        id: String,
        /// From now on, it delivers with your rights
        #[arg(long)]
        take_over: bool,
    },
    /// Give a webhook a new secret, and print it
    RotateSecret {
        #[arg(value_parser = values::name)]
        id: String,
        /// For how long the older secrets sign too
        #[arg(long, value_parser = values::duration, default_value = "24h", value_name = "TIME")]
        overlap: Duration,
    },
}

impl DeliveryFlags {
    pub fn wanted(self) -> Option<Value> {
        let mut delivery = match self.webhook {
            Some(url) => json!({"mode": "webhook", "url": url}),
            None => self.queue.then(|| json!({"mode": "queue"}))?,
        };
        for (member, value) in self.settings {
            delivery[member] = value;
        }
        Some(delivery)
    }
}

fn setting(text: &str) -> Result<(String, Value), &'static str> {
    let (member, value) = text.split_once('=').ok_or("expected MEMBER=VALUE")?;
    Ok((
        member.to_owned(),
        value
            .parse::<i64>()
            .map_or_else(|_| value.into(), Value::from),
    ))
}

pub async fn run(client: &Client, action: Action, json: bool) -> anyhow::Result<()> {
    let post = |id: &str, route| client.request(Method::POST, &[ROOT, id, "webhook", route]);
    let (result, text) = match action {
        Action::Pause { id } => {
            client.call(post(&id, "pause")).await?;
            (json!({"paused": id}), format!("Paused {id}"))
        }
        Action::Resume { id, take_over } => {
            client
                .call(post(&id, "resume").query(&[("take_over", take_over)]))
                .await?;
            (json!({"resumed": id}), format!("Resumed {id}"))
        }
        Action::RotateSecret { id, overlap } => {
            let request = post(&id, "secret").json(&json!({"overlap_seconds": overlap.as_secs()}));
            let reply = client.call(request).await?.body;
            let secret = cell(&reply["secret"]);
            (reply, secret)
        }
    };
    if json {
        output::json(&result)
    } else {
        output::line(&text)
    }
}

/// What the stats say beyond their table.
pub fn describe(stats: &Value) -> Vec<String> {
    let (delivery, mut lines) = (&stats["delivery"], Vec::new());
    if !delivery.is_null() {
        let [open, leased] = ["open_events", "leased_events"].map(|member| cell(&delivery[member]));
        lines.push(format!("Open events: {open}, of which leased: {leased}"));
    }
    if !delivery["paused"].is_null() {
        lines.push(format!("Paused: {}", cell(&delivery["paused"])));
    }
    if let failure @ Value::Object(_) = &delivery["last_failure"] {
        let [at, attempt, cause] = ["at", "attempt", "cause"].map(|member| cell(&failure[member]));
        lines.push(format!("Last failure: {at}, attempt {attempt}: {cause}"));
    }
    for (event_type, found) in partitions(stats) {
        if !found["filter_failures"].is_null() {
            let [partition, count, last] = ["partition", "filter_failures", "last_filter_failure"]
                .map(|member| cell(&found[member]));
            lines.push(format!("Filter failures in partition {partition} of {event_type}: {count}, the last at {last}"));
        }
    }
    lines
}
