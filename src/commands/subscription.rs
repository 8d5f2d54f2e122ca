//! `rioni subscription`.

use std::collections::BTreeMap;

use clap::{Args, Subcommand};
use reqwest::{Method, StatusCode};
use rioni_client::{Client, Reply};
use rioni_terminal::{
    connection::Connection,
    exit::BadInput,
    items,
    output::{self, cell},
    subscribing::{Membership, ROOT, create},
    values::{self, Start},
};
use serde_json::{Value, json};

use super::delivery::{self, DeliveryFlags};

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Create a subscription, or find it, and print its id. A new webhook's secret follows on a second line
    Create {
        #[arg(required = true, value_name = "EVENT_TYPE")]
        event_types: Vec<String>,
        #[command(flatten)]
        membership: Membership,
        #[command(flatten)]
        delivery: DeliveryFlags,
    },
    #[command(flatten)]
    Webhook(delivery::Action),
    /// List subscriptions
    List {
        /// Only those of this owning application
        #[arg(long, value_name = "APPLICATION")]
        owner: Option<String>,
        /// Only those that have this event type
        #[arg(long, value_name = "NAME")]
        event_type: Option<String>,
    },
    /// Show each partition's lag and stream
    Stats {
        #[arg(value_parser = values::name)]
        id: String,
    },
    /// Rewind or skip. Open streams end first, which may take a minute
    Reset {
        #[arg(value_parser = values::name)]
        id: String,
        /// begin, end, a time in RFC 3339, or an age such as 10m
        #[arg(long, value_parser = values::start, value_name = "START")]
        to: Start,
        /// Only this event type
        #[arg(long, value_name = "NAME")]
        event_type: Option<String>,
        /// Only this partition
        #[arg(long)]
        partition: Option<String>,
    },
    /// Delete a subscription with its positions and dead letters
    Delete {
        #[arg(value_parser = values::name)]
        id: String,
        /// Do not ask, even on a terminal
        #[arg(short, long)]
        yes: bool,
    },
}

pub async fn run(Arguments { action, connection }: Arguments) -> anyhow::Result<()> {
    let (client, json) = (connection.client()?, connection.json);
    match action {
        Action::Create {
            event_types,
            membership,
            delivery,
        } => {
            let subscription = create(&client, &event_types, membership, delivery.wanted()).await?;
            if json {
                output::json(&subscription)
            } else {
                output::line(&cell(&subscription["id"]))?;
                subscription["secret"].as_str().map_or(Ok(()), output::line)
            }
        }
        Action::Webhook(action) => delivery::run(&client, action, json).await,
        Action::List { owner, event_type } => list(&client, owner, event_type, json).await,
        Action::Stats { id } => stats(&client, &id, json).await,
        Action::Reset {
            id,
            to,
            event_type,
            partition,
        } => {
            reset(&client, &id, to, event_type, partition).await?;
            stats(&client, &id, json).await
        }
        Action::Delete { id, yes } => {
            output::confirm(
                &format!("Delete the subscription {id} with its positions?"),
                yes,
            )?;
            client
                .call(client.request(Method::DELETE, &[ROOT, &id]))
                .await?;
            if json {
                output::json(&json!({"deleted": id}))
            } else {
                output::line(&format!("Deleted {id}"))
            }
        }
    }
}

async fn list(
    client: &Client,
    owner: Option<String>,
    event_type: Option<String>,
    json: bool,
) -> anyhow::Result<()> {
    let (mut all, mut token) = (Vec::new(), Some("new".to_owned()));
    while let Some(from) = token {
        let filters = [("owning_application", &owner), ("event_type", &event_type)];
        let mut query: Vec<_> = filters
            .iter()
            .filter_map(|(name, value)| Some((*name, value.as_deref()?)))
            .collect();
        query.extend([("limit", "1000"), ("token", &from)]);
        let page = client.get(&[ROOT], &query).await?;
        all.extend(items(&page["items"]).cloned());
        let next = page["_links"]["next"]["href"]
            .as_str()
            .and_then(|link| link.split_once('?'));
        token = next
            .and_then(|(_, query)| {
                form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "token")
            })
            .map(|(_, token)| token.into_owned());
    }
    all.sort_by_key(|subscription| cell(&subscription["created_at"]));
    if json {
        return output::json(&all.into());
    }
    let row = |found: &Value| {
        [
            "id",
            "owning_application",
            "consumer_group",
            "event_types",
            "created_at",
        ]
        .map(|member| cell(&found[member]))
    };
    output::table(
        ["ID", "OWNER", "GROUP", "EVENT TYPES", "CREATED"],
        all.iter().map(row),
    )
}

/// Each partition's stats, with its event type's name, in numeric order.
pub fn partitions(stats: &Value) -> Vec<(String, &Value)> {
    let mut all: Vec<_> = items(&stats["items"])
        .flat_map(|of| {
            items(&of["partitions"]).map(|partition| (cell(&of["event_type"]), partition))
        })
        .collect();
    all.sort_by_key(|(event_type, partition)| {
        (
            event_type.clone(),
            cell(&partition["partition"]).parse::<u32>().ok(),
        )
    });
    all
}

async fn stats(client: &Client, id: &str, json: bool) -> anyhow::Result<()> {
    let stats = client
        .get(&[ROOT, id, "stats"], &[("show_time_lag", "true")])
        .await?;
    if json {
        return output::json(&stats);
    }
    let row = |(event_type, found): (String, &Value)| {
        let members = [
            "partition",
            "state",
            "unconsumed_events",
            "consumer_lag_seconds",
            "lost_events",
            "stream_id",
        ];
        let [partition, state, unconsumed, seconds, lost, stream] =
            members.map(|member| cell(&found[member]));
        [
            event_type, partition, state, unconsumed, seconds, lost, stream,
        ]
    };
    output::table(
        [
            "EVENT TYPE",
            "PARTITION",
            "STATE",
            "UNCONSUMED",
            "LAG (S)",
            "LOST",
            "STREAM",
        ],
        partitions(&stats).into_iter().map(row),
    )?;
    delivery::describe(&stats)
        .iter()
        .try_for_each(|line| output::line(line))
}

async fn reset(
    client: &Client,
    id: &str,
    to: Start,
    event_type: Option<String>,
    partition: Option<String>,
) -> anyhow::Result<()> {
    let (subscription, stats) = (
        client.get(&[ROOT, id], &[]).await?,
        client.get(&[ROOT, id, "stats"], &[]).await?,
    );
    let chosen = partitions(&stats).into_iter().filter(|(name, found)| {
        items(&subscription["event_types"]).any(|own| own == name)
            && event_type.as_ref().is_none_or(|only| only == name)
            && partition
                .as_ref()
                .is_none_or(|only| found["partition"] == *only)
    });
    if let Start::Time(_) = to {
        client.require("a reset to a time").await?;
    }
    let mut ends = BTreeMap::new();
    if to == Start::End && !client.is_rioni().await? {
        for name in items(&subscription["event_types"]).map(cell) {
            ends.insert(name.clone(), client.ends(&name).await?);
        }
    }
    let cursor = |(name, found): (String, &Value)| {
        let end = ends
            .get(&name)
            .and_then(|all| all.get(&cell(&found["partition"])));
        let offset = end.cloned().unwrap_or_else(|| to.to_string());
        json!({"event_type": name, "partition": found["partition"], "offset": offset})
    };
    let cursors = Vec::from_iter(chosen.map(cursor));
    if cursors.is_empty() {
        return Err(
            BadInput("the subscription has no such event type or partition".to_owned()).into(),
        );
    }
    client
        .send(
            Method::PATCH,
            &[ROOT, id, "cursors"],
            &json!({"items": cursors}),
        )
        .await?;
    Ok(())
}
