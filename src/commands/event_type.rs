//! `rioni event-type`.

use anyhow::ensure;
use clap::{Args, Subcommand};
use rioni_api::EventTypeQuery;
use rioni_client::{Client, EventTypeClient, views::EventType};
use rioni_terminal::{
    connection::Connection,
    exit::Usage,
    output::{self, cell},
    values,
};
use serde_json::{Value, json};

use super::definition::{self, Definition};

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
    let json = connection.json;
    let (verb, event_type) = match action {
        Action::List { owner } => return list(&client, owner, json).await,
        Action::Get { name } => return show(&client.event_type(&name).get().await?, json),
        Action::Delete { name, yes } => {
            output::confirm(&format!("Delete {name} with all its events?"), yes)?;
            client.event_type(&name).delete().await?;
            let text = format!("Deleted {name}");
            return output::json_or_line(json, json!({"deleted": name}), &text);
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
            let question = format!(
                "Give {name} {count} partitions? That cannot be undone, and breaks the order of keys."
            );
            output::confirm(&question, yes)?;
            let event_type = client.event_type(&name);
            output::warn_all(&event_type.repartition(count).await?);
            ("Repartitioned", event_type.get().await?)
        }
    };
    let name = cell(event_type.name());
    let version = cell(event_type.schema().version());
    let partitions = cell(event_type.partition_count());
    let text = format!("{verb} {name} (schema: {version}, partitions: {partitions})");
    output::json_or_line(json, event_type, &text)
}

async fn create(client: &Client, definition: &Definition) -> anyhow::Result<EventType> {
    let (name, file) = definition.read()?;
    let event_type = client.event_type(&name);
    let names_strategy = definition.names_strategy(file.as_ref());
    let mut sent = definition.applied_to(file.unwrap_or_else(definition::blank), &name)?;
    if sent.is_compacted() && !names_strategy {
        let partitions = definition::partitions(&sent);
        definition::keep_keys_together(client, &mut sent, partitions).await?;
    }
    let count = sent.partition_count();
    client.adapt(&mut sent).await?;
    output::warn_all(&client.create_event_type(&sent).await?);
    if let Some(count) = count {
        event_type.confirm_partitions(count).await?;
    }
    Ok(current(&event_type, sent).await)
}

async fn update(
    client: &Client,
    definition: &Definition,
    dry_run: bool,
) -> anyhow::Result<EventType> {
    const KEEPS_PARTITIONS: Usage =
        Usage("an update keeps the partitions; `rioni event-type repartition` adds some");
    let (name, file) = definition.read()?;
    let event_type = client.event_type(&name);
    if dry_run {
        client.require("a dry run").await?;
    }
    let names_strategy = definition.names_strategy(file.as_ref());
    let base = match file {
        Some(base) => base,
        None => event_type.get().await?.json,
    };
    ensure!(base.is_object(), "the server's reply is not an event type");
    let partitions = base["partition_count"].clone();
    let mut sent = definition.applied_to(base, &name)?;
    let is_kept = partitions.is_null() || sent.json["partition_count"] == partitions;
    ensure!(is_kept, KEEPS_PARTITIONS);
    if sent.is_compacted() && !names_strategy {
        let stored = event_type.get().await?;
        if !stored.is_compacted() && stored.partition_strategy() == Some("random") {
            let partitions = event_type.ends().await?.len() as u64;
            definition::keep_keys_together(client, &mut sent, partitions).await?;
        } else if sent.partition_strategy().is_none() {
            // A Nakadi would go back to `random`, and so refuse the file that made the type.
            for member in ["partition_strategy", "partition_key_fields"] {
                if sent.json[member].is_null() {
                    sent.set(member, &stored.json[member]);
                }
            }
        }
    }
    // A Nakadi would ignore another number.
    if !client.is_rioni().await?
        && let Some(count) = sent.json.get_mut("partition_count")
        && let Some(count) = count.take().as_u64()
    {
        let found = event_type.ends().await?.len() as u64;
        ensure!(found == count, KEEPS_PARTITIONS);
    }
    client.adapt(&mut sent).await?;
    let (planned, warnings) = event_type.update(&sent, dry_run).await?;
    output::warn_all(&warnings);
    Ok(match dry_run {
        true => planned,
        false => current(&event_type, sent).await,
    })
}

/// The change has been made, so it is no failure if its author may not view the result.
async fn current(event_type: &EventTypeClient, sent: EventType) -> EventType {
    event_type.get().await.unwrap_or(sent)
}

async fn list(client: &Client, owner: Option<String>, json: bool) -> anyhow::Result<()> {
    let query = EventTypeQuery {
        owning_application: owner,
        writer: None,
    };
    let all = client.list_event_types(&query).await?;
    if json {
        return output::json(all);
    }
    let row = |found: &EventType| {
        [
            cell(found.name()),
            cell(found.owning_application()),
            cell(found.category()),
            cell(found.partition_count()),
            cell(found.schema().version()),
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
        all.iter().map(row),
    )
}

fn show(event_type: &EventType, json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(event_type);
    }
    let is_empty = |value: &Value| value.is_null() || *value == json!([]) || *value == json!({});
    let members = event_type.json.as_object().into_iter().flatten();
    let members = members.filter(|(_, value)| !is_empty(value));
    let row = |(member, value): (&String, &Value)| match member.as_str() {
        "schema" => ["schema version".to_owned(), cell(&value["version"])],
        "options" => ["retention".to_owned(), retention(event_type)],
        _ => [member.replace('_', " "), cell(value)],
    };
    output::table(["FIELD", "VALUE"], members.map(row))?;
    let schema = event_type.schema();
    match serde_json::from_str::<Value>(schema.text()) {
        Ok(parsed) => output::line(&format!("\n{parsed:#}")),
        Err(_) => output::line(&format!("\n{}", schema.text())),
    }
}

fn retention(event_type: &EventType) -> String {
    match event_type.retention_ms() {
        Some(millis) if event_type.cleanup_policy() != "compact" => {
            u64::try_from(millis).map_or("unlimited".to_owned(), values::show_duration)
        }
        _ => "-".to_owned(),
    }
}
