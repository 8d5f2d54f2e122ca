//! `rioni subscription`.

use std::{collections::BTreeMap, time::Duration};

use clap::{Args, Subcommand};
use rioni_client::{
    Client, NewSubscription, Start, SubscriptionClient,
    views::{PartitionStats, Subscription},
};
use rioni_model::subscription::TypedCursor;
use rioni_terminal::{
    connection::Connection,
    exit::{BadInput, Conflict},
    output::{self, cell},
    user_name, values,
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
        subscription_flags: SubscriptionFlags,
        #[command(flatten)]
        delivery: Box<DeliveryFlags>,
        /// Deliver Avro's decimals, times and UUIDs as people write them
        #[arg(long)]
        logical_types: bool,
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
        /// Of a queue or a webhook: also drop the earlier events that wait for their time
        #[arg(long)]
        drop_waiting: bool,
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

/// With its event types, what identifies a subscription, and where a new one starts.
#[derive(Args)]
pub struct SubscriptionFlags {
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
    /// Delete each dead letter so long after it was parked, such as 30d; 0s is never [default: never]
    #[arg(long, value_parser = values::duration, value_name = "TIME")]
    dead_letter_lifetime: Option<Duration>,
    #[command(flatten)]
    authorization: super::authorization::AuthorizationFlags,
}

impl SubscriptionFlags {
    pub async fn subscribe(
        self,
        client: &Client,
        event_types: Vec<String>,
        delivery: Option<Value>,
        logical_types: bool,
    ) -> anyhow::Result<Subscription> {
        let wanted = NewSubscription {
            owning_application: self.owner.unwrap_or_else(user_name),
            event_types,
            consumer_group: self.group,
            read_from: self.from.or(Some(Start::End)),
            filter: self.filter,
            delivery,
            parks_filter_failures: self.park_filter_failures,
            logical_types,
            dead_letter_lifetime_seconds: self
                .dead_letter_lifetime
                .map(|time| time.as_millis().div_ceil(1000) as u64),
            authorization: self.authorization.applied_to(&Value::Null, &[]),
        };
        let (subscription, is_new) = client.subscribe(&wanted, output::warn).await?;
        if !is_new
            && !self
                .authorization
                .are_in(&json!(subscription)["authorization"])
        {
            let id = subscription.id();
            return Err(Conflict(format!(
                "the subscription {id} exists with other admins or readers; change them with PUT /subscriptions/{id}, or use another --group"
            )).into());
        }
        if !is_new && self.from.is_some() {
            output::tell_subscription_exists();
        }
        Ok(subscription)
    }
}

pub async fn run(Arguments { action, connection }: Arguments) -> anyhow::Result<()> {
    let client = connection.client()?;
    let json = connection.json;
    match action {
        Action::Create {
            event_types,
            subscription_flags,
            delivery,
            logical_types,
        } => {
            let subscription = subscription_flags
                .subscribe(&client, event_types, delivery.wanted()?, logical_types)
                .await?;
            output::json_or_line(json, &subscription, &cell(subscription.id()))?;
            let secret = subscription.secret().filter(|_| !json);
            secret.map_or(Ok(()), output::line)
        }
        Action::Webhook(action) => delivery::run(&client, action, json).await,
        Action::List { owner, event_type } => {
            let all = client.list_subscriptions(owner.as_deref(), event_type.as_deref());
            list(all.await?, json)
        }
        Action::Stats { id } => stats(&client.subscription(&id), json).await,
        Action::Reset {
            id,
            to,
            event_type,
            partition,
            drop_waiting,
        } => {
            let subscription = client.subscription(&id);
            let cursors = cursors_at(&subscription, to, event_type, partition).await?;
            match drop_waiting {
                true => subscription.reset_dropping_waiting(cursors).await?,
                false => subscription.reset(cursors).await?,
            }
            stats(&subscription, json).await
        }
        Action::Delete { id, yes } => {
            let question = format!("Delete the subscription {id} with its positions?");
            output::confirm(&question, yes)?;
            client.subscription(&id).delete().await?;
            output::json_or_line(json, json!({"deleted": id}), &format!("Deleted {id}"))
        }
    }
}

fn list(mut all: Vec<Subscription>, json: bool) -> anyhow::Result<()> {
    all.sort_by(|one, other| one.created_at().cmp(other.created_at()));
    if json {
        return output::json(all);
    }
    let row = |found: &Subscription| {
        [
            cell(found.id()),
            cell(found.owning_application()),
            cell(found.consumer_group()),
            cell(found.event_types()),
            cell(found.created_at()),
        ]
    };
    let head = ["ID", "OWNER", "GROUP", "EVENT TYPES", "CREATED"];
    output::table(head, all.iter().map(row))
}

async fn stats(subscription: &SubscriptionClient, json: bool) -> anyhow::Result<()> {
    let stats = subscription.stats(true).await?;
    if json {
        return output::json(stats);
    }
    let row = |(event_type, found): (String, PartitionStats)| {
        [
            cell(event_type),
            cell(found.partition()),
            cell(found.state()),
            cell(found.unconsumed_events()),
            cell(found.consumer_lag_seconds()),
            cell(found.lost_events()),
            cell(found.stream_id()),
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
        stats.partitions().into_iter().map(row),
    )?;
    delivery::describe(&stats)
        .iter()
        .try_for_each(|line| output::line(line))
}

async fn cursors_at(
    subscription: &SubscriptionClient,
    to: Start,
    event_type: Option<String>,
    partition: Option<String>,
) -> anyhow::Result<Vec<TypedCursor>> {
    let client = &subscription.client;
    let definition = subscription.get().await?;
    let mut chosen = subscription.stats(false).await?.partitions();
    chosen.retain(|(name, found)| {
        definition.event_types().contains(&name.as_str())
            && event_type.as_ref().is_none_or(|only| only == name)
            && (partition.as_ref()).is_none_or(|only| only == found.partition())
    });
    if let Start::Time(_) = to {
        client.require("a reset to a time").await?;
    }
    let mut ends = BTreeMap::new();
    if to == Start::End && !client.is_rioni().await? {
        for name in definition.event_types() {
            ends.insert(name.to_owned(), client.event_type(name).ends().await?);
        }
    }
    let cursor = |(event_type, found): (String, PartitionStats)| {
        let partition = found.partition().to_owned();
        let end = ends.get(&event_type).and_then(|all| all.get(&partition));
        let offset = end.cloned().unwrap_or_else(|| to.to_string());
        TypedCursor {
            partition,
            offset,
            event_type,
        }
    };
    let cursors = Vec::from_iter(chosen.into_iter().map(cursor));
    if cursors.is_empty() {
        let text = "the subscription has no such event type or partition";
        return Err(BadInput(text.to_owned()).into());
    }
    Ok(cursors)
}
