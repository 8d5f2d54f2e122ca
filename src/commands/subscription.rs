//! `rioni subscription`.

use std::time::Duration;

use clap::{Args, Subcommand};
use rioni_client::{
    Client, NewSubscription, Start, SubscriptionClient, SubscriptionSearch,
    views::{PartitionStats, Subscription},
};
use rioni_model::subscription::health::HealthState;
use rioni_terminal::{
    connection::Connection,
    exit::Conflict,
    output::{self, cell},
    user_name, values,
};
use serde_json::{Value, json};

use super::{
    delivery::{self, DeliveryFlags},
    reset::{self, ResetFlags},
};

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
    /// List subscriptions with their health
    List {
        /// Only those of this owning application
        #[arg(long, value_name = "APPLICATION")]
        owner: Option<String>,
        /// Only those that have this event type
        #[arg(long, value_name = "NAME")]
        event_type: Option<String>,
        /// Only those with each of these words in their id, owner, group or event types, in any case
        #[arg(long, value_name = "WORDS")]
        search: Option<String>,
        /// Only those in one of these states, such as failing,stalled
        #[arg(long, value_delimiter = ',', value_parser = str::parse::<HealthState>)]
        state: Vec<HealthState>,
        /// Sort by health, and not by age
        #[arg(long)]
        worst_first: bool,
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
        #[command(flatten)]
        flags: ResetFlags,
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
        Action::List {
            owner,
            event_type,
            search,
            state,
            worst_first,
        } => {
            let wanted = SubscriptionSearch {
                owner,
                event_type,
                words: search,
                states: state.iter().map(HealthState::to_string).collect(),
                worst_first,
            };
            let mut all = client.find_subscriptions(&wanted).await?;
            if !worst_first {
                all.sort_by(|one, other| one.created_at().cmp(other.created_at()));
            }
            list(&all, json)
        }
        Action::Stats { id } => stats(&client.subscription(&id), json).await,
        Action::Reset { id, flags } => reset::run(&client.subscription(&id), flags, json).await,
        Action::Delete { id, yes } => {
            let question = format!("Delete the subscription {id} with its positions?");
            output::confirm(&question, yes)?;
            client.subscription(&id).delete().await?;
            output::json_or_line(json, json!({"deleted": id}), &format!("Deleted {id}"))
        }
    }
}

fn list(all: &[Subscription], json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(all);
    }
    let row = |found: &Subscription| {
        let health = found.health();
        [
            cell(found.id()),
            cell(found.owning_application()),
            cell(found.consumer_group()),
            cell(found.event_types()),
            cell(found.created_at()),
            cell(health.state()),
            cell(health.unconsumed_events()),
            cell(health.oldest_waiting_seconds()),
            cell(health.dead_letters()),
            cell(health.last_commit_at()),
            cell(health.cause()),
        ]
    };
    let head = [
        "ID",
        "OWNER",
        "GROUP",
        "EVENT TYPES",
        "CREATED",
        "STATE",
        "UNCONSUMED",
        "LAG (S)",
        "LETTERS",
        "LAST COMMIT",
        "CAUSE",
    ];
    output::table(head, all.iter().map(row))
}

pub async fn stats(subscription: &SubscriptionClient, json: bool) -> anyhow::Result<()> {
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
