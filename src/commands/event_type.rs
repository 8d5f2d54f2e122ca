//! `rioni event-type`.

use clap::{Args, Subcommand};
use reqwest::Method;
use rioni_client::Client;
use rioni_terminal::{
    connection::Connection,
    exit::Usage,
    items,
    output::{self, cell},
    values,
};
use serde_json::{Value, json};

use super::definition::{self, Definition};

const ROOT: &str = "event-types";

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Create an event type, from flags or a file
    Create(Definition),
    /// List event types
    List {
        /// Only those of this owning application
        #[arg(long, value_name = "APPLICATION")]
        owner: Option<String>,
    },
    /// Show an event type with its schema
    Get {
        #[arg(value_parser = values::name)]
        name: String,
    },
    /// Change what the flags name, or replace the definition with a file's
    Update {
        #[command(flatten)]
        definition: Definition,
        /// Give the verdict, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Delete an event type with all its events
    Delete {
        #[arg(value_parser = values::name)]
        name: String,
        /// Do not ask, even on a terminal
        #[arg(short, long)]
        yes: bool,
    },
    /// Add partitions. Keys move, so a key's new events may be read before its old ones
    Repartition {
        #[arg(value_parser = values::name)]
        name: String,
        /// The new number of partitions
        count: u32,
        /// Do not ask, even on a terminal
        #[arg(short, long)]
        yes: bool,
    },
}

pub async fn run(Arguments { action, connection }: Arguments) -> anyhow::Result<()> {
    let client = connection.client()?;
    let (verb, event_type) = match action {
        Action::List { owner } => return list(&client, owner, connection.json).await,
        Action::Get { name } => {
            let event_type = client.get(&[ROOT, &name], &[]).await?;
            return if connection.json {
                output::json(&event_type)
            } else {
                show(&event_type)
            };
        }
        Action::Delete { name, yes } => {
            output::confirm(&format!("Delete {name} with all its events?"), yes)?;
            client
                .call(client.request(Method::DELETE, &[ROOT, &name]))
                .await?;
            return if connection.json {
                output::json(&json!({"deleted": name}))
            } else {
                output::line(&format!("Deleted {name}"))
            };
        }
        Action::Create(definition) => ("Created", create(&client, &definition).await?),
        Action::Update {
            definition,
            dry_run,
        } => (
            if dry_run { "Would update" } else { "Updated" },
            update(&client, &definition, dry_run).await?,
        ),
        Action::Repartition { name, count, yes } => {
            output::confirm(
                &format!(
                    "Give {name} {count} partitions? That cannot be undone, and breaks the order of keys."
                ),
                yes,
            )?;
            let reply = client
                .send(
                    Method::PUT,
                    &[ROOT, &name, "partition-count"],
                    &json!({"partition_count": count}),
                )
                .await?;
            reply.warnings.iter().for_each(|text| output::warn(text));
            ("Repartitioned", client.get(&[ROOT, &name], &[]).await?)
        }
    };
    if connection.json {
        return output::json(&event_type);
    }
    let [name, version, partitions] = [
        &event_type["name"],
        &event_type["schema"]["version"],
        &event_type["partition_count"],
    ]
    .map(cell);
    output::line(&format!(
        "{verb} {name} (schema: {version}, partitions: {partitions})"
    ))
}

async fn create(client: &Client, definition: &Definition) -> anyhow::Result<Value> {
    let (name, file) = definition.read()?;
    let names_strategy = definition.names_strategy(file.as_ref());
    let mut sent = definition.applied_to(file.unwrap_or_else(definition::blank), &name)?;
    if definition::compacts(&sent) && !names_strategy {
        let partitions = definition::partitions(&sent);
        definition::keep_keys_together(client, &mut sent, partitions).await?;
    }
    let count = sent["partition_count"].as_u64();
    client.adapt(&mut sent).await?;
    let reply = client.send(Method::POST, &[ROOT], &sent).await?;
    reply.warnings.iter().for_each(|text| output::warn(text));
    if let Some(count) = count {
        client.confirm_partitions(&name, count).await?;
    }
    Ok(current(client, &name, sent).await)
}

async fn update(client: &Client, definition: &Definition, dry_run: bool) -> anyhow::Result<Value> {
    const KEEPS_PARTITIONS: Usage =
        Usage("an update keeps the partitions; `rioni event-type repartition` adds some");
    let (name, file) = definition.read()?;
    if dry_run {
        client.require("a dry run").await?;
    }
    let names_strategy = definition.names_strategy(file.as_ref());
    let base = match file {
        Some(base) => base,
        None => client.get(&[ROOT, &name], &[]).await?,
    };
    anyhow::ensure!(base.is_object(), "the server's reply is not an event type");
    let partitions = base["partition_count"].clone();
    let mut sent = definition.applied_to(base, &name)?;
    anyhow::ensure!(
        partitions.is_null() || sent["partition_count"] == partitions,
        KEEPS_PARTITIONS
    );
    if definition::compacts(&sent) && !names_strategy {
        let stored = client.get(&[ROOT, &name], &[]).await?;
        if !definition::compacts(&stored) && stored["partition_strategy"] == "random" {
            let partitions = client.ends(&name).await?.len() as u64;
            definition::keep_keys_together(client, &mut sent, partitions).await?;
        } else if sent["partition_strategy"].is_null() {
            // A Nakadi would go back to `random`, and so refuse the file that made the type.
            for member in ["partition_strategy", "partition_key_fields"] {
                if sent[member].is_null() {
                    sent[member] = stored[member].clone();
                }
            }
        }
    }
    // A Nakadi would ignore another number.
    if !client.is_rioni().await?
        && let Some(count) = sent
            .get_mut("partition_count")
            .and_then(|count| count.take().as_u64())
    {
        anyhow::ensure!(
            client.ends(&name).await?.len() as u64 == count,
            KEEPS_PARTITIONS
        );
    }
    client.adapt(&mut sent).await?;
    let request = client
        .request(Method::PUT, &[ROOT, &name])
        .query(&[("dry_run", dry_run)])
        .json(&sent);
    let reply = client.call(request).await?;
    reply.warnings.iter().for_each(|text| output::warn(text));
    Ok(if dry_run {
        reply.body["event_type"].clone()
    } else {
        current(client, &name, sent).await
    })
}

/// The change has been made, so it is no failure if its author may not view the result.
async fn current(client: &Client, name: &str, sent: Value) -> Value {
    client.get(&[ROOT, name], &[]).await.unwrap_or(sent)
}

async fn list(client: &Client, owner: Option<String>, json: bool) -> anyhow::Result<()> {
    let all = client
        .get(
            &[ROOT],
            &Vec::from_iter(owner.as_deref().map(|owner| ("owning_application", owner))),
        )
        .await?;
    if json {
        return output::json(&all);
    }
    let row = |found: &Value| {
        let [name, owner, category, partitions] =
            ["name", "owning_application", "category", "partition_count"]
                .map(|member| cell(&found[member]));
        [
            name,
            owner,
            category,
            partitions,
            cell(&found["schema"]["version"]),
            retention(found),
        ]
    };
    output::table(
        [
            "NAME",
            "OWNER",
            "CATEGORY",
            "PARTITIONS",
            "SCHEMA",
            "RETENTION",
        ],
        items(&all).map(row),
    )
}

fn show(event_type: &Value) -> anyhow::Result<()> {
    let is_empty = |value: &Value| value.is_null() || *value == json!([]) || *value == json!({});
    let members = event_type
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !is_empty(value));
    let row = |(member, value): (&String, &Value)| match member.as_str() {
        "schema" => ["schema version".to_owned(), cell(&value["version"])],
        "options" => ["retention".to_owned(), retention(event_type)],
        _ => [member.replace('_', " "), cell(value)],
    };
    output::table(["FIELD", "VALUE"], members.map(row))?;
    let text = event_type["schema"]["schema"].as_str().unwrap_or_default();
    output::line(&format!(
        "\n{}",
        serde_json::from_str(text)
            .map_or_else(|_| text.to_owned(), |schema: Value| format!("{schema:#}"))
    ))
}

fn retention(event_type: &Value) -> String {
    match event_type["options"]["retention_time"].as_u64() {
        Some(millis) if event_type["cleanup_policy"] != "compact" => values::show_duration(millis),
        _ => "-".to_owned(),
    }
}
