//! `rioni export`: writes the definitions that `rioni apply` reads.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::Args;
use rioni_api::EventTypeQuery;
use rioni_client::views::{EventType, Subscription};
use rioni_model::{sha256_hex, system_types::SystemType, wording::count};
use rioni_terminal::{connection::Connection, output};
use serde_json::{Map, Value, json};

use super::definition;

const READ_ONLY: [&str; 4] = ["id", "version", "created_at", "updated_at"];
/// Leaves room for the rest of a file's name within 255 bytes.
const MAX_STEM_BYTES: usize = 200;

#[derive(Args)]
pub struct Arguments {
    /// The folder. Files of an earlier export are overwritten, and none is removed
    directory: PathBuf,
    /// Only those of this owning application
    #[arg(long, value_name = "APPLICATION")]
    owner: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(
    Arguments {
        directory,
        owner,
        connection,
    }: Arguments,
) -> anyhow::Result<()> {
    let client = connection.client()?;
    let mut subscriptions = client.list_subscriptions(owner.as_deref(), None).await?;
    // A relay makes its own, and keeps its progress in their annotations.
    subscriptions.retain(|it| {
        let mut keys = it.json["annotations"]
            .as_object()
            .into_iter()
            .flat_map(Map::keys);
        !keys.any(|key| key.starts_with("rioni-relay/"))
    });
    let query = EventTypeQuery {
        owning_application: owner,
        writer: None,
    };
    let mut event_types = client.list_event_types(&query).await?;
    event_types.retain(|it| {
        it.name()
            .parse()
            .is_ok_and(|name| SystemType::named(&name).is_none())
    });
    let counts = (event_types.len(), subscriptions.len());
    for event_type in event_types {
        let name = event_type.name().to_owned();
        write(
            &directory.join("event-types"),
            &name,
            &name,
            of_event_type(event_type),
        )?;
    }
    for subscription in subscriptions {
        let (stem, identity) = names_of(&subscription);
        write(
            &directory.join("subscriptions"),
            &stem,
            &identity,
            subscription.json,
        )?;
    }
    let text = format!(
        "Wrote {} and {} to {}",
        count(counts.0 as i64, "event type"),
        count(counts.1 as i64, "subscription"),
        directory.display()
    );
    output::json_or_line(
        connection.json,
        json!({"event_types": counts.0, "subscriptions": counts.1}),
        &text,
    )
}

fn of_event_type(mut event_type: EventType) -> Value {
    event_type.set("schema", event_type.schema().for_another_bus());
    let mut json = definition::with_parsed_schema(event_type).json;
    tidy(&mut json["schema"]);
    if let Some(rule) = json
        .as_object_mut()
        .and_then(|members| members.shift_remove("compatibility_rule"))
    {
        json["compatibility_mode"] = rule;
    }
    json
}

fn names_of(subscription: &Subscription) -> (String, String) {
    let parts = [
        subscription.owning_application(),
        subscription.consumer_group(),
    ];
    let parts = [&parts[..], &subscription.event_types()].concat();
    (parts.join("."), json!(parts).to_string())
}

fn tidy(definition: &mut Value) {
    if let Value::Object(members) = definition {
        let is_empty =
            |value: &Value| value.is_null() || *value == json!([]) || *value == json!({});
        members.retain(|name, value| {
            name == "schema" || !READ_ONLY.contains(&name.as_str()) && !is_empty(value)
        });
    }
}

/// A name that is not its whole identity, in lower case, gets a hash of that, so that no two share a file.
fn write(folder: &Path, name: &str, identity: &str, mut definition: Value) -> anyhow::Result<()> {
    let plain = name.to_lowercase().replace(
        |it: char| !it.is_ascii_alphanumeric() && !"-_.".contains(it),
        "_",
    );
    let mut stem = String::from_iter(plain.trim_start_matches('.').chars().take(MAX_STEM_BYTES));
    if stem != identity {
        stem += &format!(".{}", &sha256_hex(identity)[..8]);
    }
    tidy(&mut definition);
    let file = folder.join(format!("{stem}.json"));
    let written =
        fs::create_dir_all(folder).and_then(|()| fs::write(&file, format!("{definition:#}\n")));
    written.with_context(|| format!("cannot write {}", file.display()))
}
