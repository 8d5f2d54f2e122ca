//! `rioni apply`: makes the bus match the definitions in some files.

mod difference;
mod event_type;
mod files;
mod members;
mod subscription;

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use rioni_terminal::{connection::Connection, output};
use serde::Serialize;

use self::{difference::Difference, files::Definitions};

#[derive(Args)]
pub struct Arguments {
    /// A file, or a folder of them, with event types and subscriptions in JSON or YAML
    path: PathBuf,
    /// Print the difference, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

/// What applying does to one event type or subscription.
#[derive(Serialize)]
struct Change {
    resource: &'static str,
    name: String,
    action: Action,
    differences: Vec<Difference>,
    /// Of a webhook that has just been created.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Create,
    Update,
    None,
}

impl Change {
    /// `differences` is `None` for what does not exist.
    fn new(resource: &'static str, name: String, differences: Option<Vec<Difference>>) -> Self {
        let action = match &differences {
            None => Action::Create,
            Some(found) if found.is_empty() => Action::None,
            Some(_) => Action::Update,
        };
        let differences = differences.unwrap_or_default();
        Self {
            resource,
            name,
            action,
            differences,
            secret: None,
        }
    }

    fn print(&self, dry_run: bool) -> anyhow::Result<()> {
        let verb = match (self.action, dry_run) {
            (Action::None, _) => return Ok(()),
            (Action::Create, true) => "Would create",
            (Action::Create, false) => "Created",
            (Action::Update, true) => "Would update",
            (Action::Update, false) => "Updated",
        };
        output::line(&format!("{verb} {} {}", self.resource, self.name))?;
        let secret = self.secret.iter().map(|secret| format!("secret: {secret}"));
        let mut lines = self
            .differences
            .iter()
            .map(Difference::to_string)
            .chain(secret);
        lines.try_for_each(|line| output::line(&format!("  {line}")))
    }
}

pub async fn run(
    Arguments {
        path,
        dry_run,
        connection,
    }: Arguments,
) -> anyhow::Result<()> {
    let Definitions {
        event_types,
        subscriptions,
    } = files::read(&path)?;
    let client = connection.client()?;
    client.require("apply").await?;
    let api = client.get(&["openapi.json"]).await?;
    let place = |file: &PathBuf| file.display().to_string();

    // Everything is tried first, so that a mistake in one file changes nothing.
    let mut type_plans = Vec::new();
    for (file, wanted) in &event_types {
        members::check(&wanted.json, "EventType", &api).with_context(|| place(file))?;
        type_plans.push(
            event_type::plan(&client, wanted.clone())
                .await
                .with_context(|| place(file))?,
        );
    }
    let mut subscription_plans = Vec::new();
    for (file, wanted) in &subscriptions {
        members::check(&wanted.json, "Subscription", &api).with_context(|| place(file))?;
        let plan = subscription::plan(&client, wanted.clone(), &type_plans);
        subscription_plans.push(plan.await.with_context(|| place(file))?);
    }

    let mut changes = Vec::new();
    let mut note = |change: Change| {
        let printed = if connection.json {
            Ok(())
        } else {
            change.print(dry_run)
        };
        changes.push(change);
        printed
    };
    let applied: anyhow::Result<()> = async {
        for (plan, (file, _)) in type_plans.into_iter().zip(&event_types) {
            note(
                plan.carry_out(&client, dry_run)
                    .await
                    .with_context(|| place(file))?,
            )?;
        }
        for (plan, (file, _)) in subscription_plans.into_iter().zip(&subscriptions) {
            note(
                plan.carry_out(&client, dry_run)
                    .await
                    .with_context(|| place(file))?,
            )?;
        }
        Ok(())
    }
    .await;
    // Also after a failure, since a new webhook's secret is shown only once.
    if connection.json {
        output::json(&changes)?;
    } else if applied.is_ok() && changes.iter().all(|change| change.action == Action::None) {
        output::line(&format!(
            "Nothing to change: the bus matches {}",
            path.display()
        ))?;
    }
    applied
}
