//! `rioni subscription reset`.

use std::collections::BTreeMap;

use clap::Args;
use rioni_client::{
    Start, SubscriptionClient,
    views::{PartitionStats, PlannedMove, ResetPlan},
};
use rioni_model::{subscription::TypedCursor, wording::count};
use rioni_runtime::clock;
use rioni_terminal::{
    exit::BadInput,
    output::{self, cell},
    values,
};

#[derive(Args)]
pub struct ResetFlags {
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
    /// Count the events that would come again or be skipped, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(
    subscription: &SubscriptionClient,
    flags: ResetFlags,
    json: bool,
) -> anyhow::Result<()> {
    if matches!(flags.to, Start::Time(time) if time > clock::now()) {
        output::warn(&format!(
            "{} is still to come, so it stands for the end",
            flags.to
        ));
    }
    let cursors = cursors_at(subscription, flags.to, flags.event_type, flags.partition).await?;
    let plan = subscription
        .plan_reset(cursors.clone(), flags.drop_waiting)
        .await;
    if flags.dry_run {
        return show(&plan?, json);
    }
    match flags.drop_waiting {
        true => subscription.reset_dropping_waiting(cursors).await?,
        false => subscription.reset(cursors).await?,
    }
    // A server that cannot count can still reset.
    if let Some(plan) = plan.ok().filter(|_| !json) {
        output::tell(&format!(
            "As counted just before, this {}.",
            effect(&plan, "replays", "skips")
        ));
    }
    super::subscription::stats(subscription, json).await
}

fn effect(plan: &ResetPlan, replay: &str, skip: &str) -> String {
    let amount = |events| match events {
        0 => "nothing".to_owned(),
        _ if plan.is_exact() => count(events, "event"),
        _ => format!("at most {}", count(events, "event")),
    };
    format!(
        "{replay} {} and {skip} {}",
        amount(plan.replayed()),
        amount(plan.skipped())
    )
}

fn show(plan: &ResetPlan, json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(plan);
    }
    let row = |one: PlannedMove| {
        let cursor = one.cursor();
        [
            cell(cursor.event_type()),
            cell(cursor.partition()),
            cell(cursor.offset()),
            cell(one.replayed()),
            cell(one.skipped()),
        ]
    };
    let head = ["EVENT TYPE", "PARTITION", "TO", "REPLAYED", "SKIPPED"];
    output::table(head, plan.moves().into_iter().map(row))?;
    output::line(&format!(
        "This would {}. Nothing was changed.",
        effect(plan, "replay", "skip")
    ))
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
