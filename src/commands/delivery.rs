//! What `rioni subscription` has for queues and webhooks.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand};
use rioni_client::{
    Client,
    views::{Stats, WebhookAttempt},
};
use rioni_runtime::secret_file;
use rioni_terminal::{
    exit::BadInput,
    output::{self, cell},
    values,
};
use serde_json::{Value, json};

#[derive(Args)]
#[command(next_help_heading = "Queues and webhooks")]
pub struct DeliveryFlags {
    /// Make it a work queue, whose workers lease single events
    #[arg(long, group = "mode")]
    queue: bool,
    /// Make it a webhook, which posts events to this URL
    #[arg(long, group = "mode", value_name = "URL")]
    webhook: Option<String>,
    /// A member of `delivery`, such as max_attempts=3, ordering=key, fields=id,total or oauth2.client_id=shop; may be repeated
    #[arg(long = "set", requires = "mode", value_parser = setting, value_name = "MEMBER=VALUE")]
    settings: Vec<(String, Value)>,
    /// A file with further headers of a webhook's requests, one `Name: value` on each line
    #[arg(long, requires = "webhook", value_name = "FILE")]
    webhook_headers_file: Option<PathBuf>,
    /// A file with the webhook's oauth2.client_secret
    #[arg(long, requires = "webhook", value_name = "FILE")]
    webhook_client_secret_file: Option<PathBuf>,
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
    /// Show a webhook's last requests, newest first
    Attempts {
        #[arg(value_parser = values::name)]
        id: String,
    },
    /// Send a test event to a webhook's endpoint, and fail unless it is accepted
    Test {
        #[arg(value_parser = values::name)]
        id: String,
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
    pub fn wanted(self) -> Result<Option<Value>, BadInput> {
        let mut delivery = match self.webhook {
            Some(url) => json!({"mode": "webhook", "url": url}),
            None if self.queue => json!({"mode": "queue"}),
            None => return Ok(None),
        };
        let read = |flag: &str, file: PathBuf| {
            secret_file::read_value(&file)
                .map_err(|error| BadInput(format!("cannot read {flag}: {error}")))
        };
        let mut settings = self.settings;
        if let Some(file) = self.webhook_headers_file {
            settings.extend(header_settings(&read("--webhook-headers-file", file)?)?);
        }
        if let Some(file) = self.webhook_client_secret_file {
            let secret = read("--webhook-client-secret-file", file)?;
            settings.push(("oauth2.client_secret".to_owned(), secret.into()));
        }
        for (member, value) in settings {
            match member.split_once('.') {
                Some((outer, inner)) if delivery[outer].is_object() => {
                    delivery[outer][inner] = value
                }
                Some((outer, inner)) => delivery[outer] = json!({inner: value}),
                None => delivery[member] = value,
            }
        }
        Ok(Some(delivery))
    }
}

fn header_settings(text: &str) -> Result<Vec<(String, Value)>, BadInput> {
    let mut settings = Vec::<(String, Value)>::new();
    for (line, number) in text
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty())
    {
        let bad = |fault| BadInput(format!("line {number} of --webhook-headers-file {fault}"));
        let (name, value) = line
            .split_once(':')
            .ok_or_else(|| bad("is not `Name: value`"))?;
        let member = format!("headers.{}", name.trim());
        if settings
            .iter()
            .any(|(earlier, _)| earlier.eq_ignore_ascii_case(&member))
        {
            return Err(bad("repeats a header"));
        }
        settings.push((member, value.trim().into()));
    }
    match settings.is_empty() {
        true => Err(BadInput("--webhook-headers-file is empty".to_owned())),
        false => Ok(settings),
    }
}

fn setting(text: &str) -> Result<(String, Value), &'static str> {
    let (member, value) = text.split_once('=').ok_or("expected MEMBER=VALUE")?;
    let value = match member {
        "fields" => value.split(',').map(str::trim).collect(),
        _ if member.contains('.') => value.into(),
        _ => value.parse::<i64>().map_or(value.into(), Value::from),
    };
    Ok((member.to_owned(), value))
}

pub async fn run(client: &Client, action: Action, json: bool) -> anyhow::Result<()> {
    match action {
        Action::Pause { id } => {
            client.subscription(&id).pause_webhook().await?;
            output::json_or_line(json, json!({"paused": id}), &format!("Paused {id}"))
        }
        Action::Resume { id, take_over } => {
            client.subscription(&id).resume_webhook(take_over).await?;
            output::json_or_line(json, json!({"resumed": id}), &format!("Resumed {id}"))
        }
        Action::Attempts { id } => {
            show_attempts(&client.subscription(&id).webhook_attempts().await?, json)
        }
        Action::Test { id } => {
            let attempt = client.subscription(&id).test_webhook().await?;
            let text = format!(
                "Accepted with {} in {} ms",
                cell(attempt.status()),
                cell(attempt.duration_ms())
            );
            if json || attempt.accepted() {
                output::json_or_line(json, &attempt, &text)?;
            }
            anyhow::ensure!(
                attempt.accepted(),
                "the test event was not accepted: {}",
                cell(attempt.cause())
            );
            Ok(())
        }
        Action::RotateSecret { id, overlap } => {
            let reply = client.subscription(&id).rotate_secret(overlap).await?;
            output::json_or_line(json, &reply, &cell(reply.secret()))
        }
    }
}

fn show_attempts(attempts: &[WebhookAttempt], json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(attempts);
    }
    let row = |attempt: &WebhookAttempt| {
        let cursor = attempt.cursor();
        [
            cell(attempt.at()),
            cell(attempt.status()),
            cell(attempt.duration_ms()),
            cell(attempt.events()),
            cell(cursor.partition()),
            cell(cursor.offset()),
            cell(attempt.attempt()),
            cell(attempt.cause()),
        ]
    };
    let head = [
        "AT",
        "STATUS",
        "MS",
        "EVENTS",
        "PARTITION",
        "OFFSET",
        "ATTEMPT",
        "CAUSE",
    ];
    output::table(head, attempts.iter().map(row))
}

/// What the stats say beyond their table.
pub fn describe(stats: &Stats) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(delivery) = stats.delivery() {
        let [open, leased] = [delivery.open_events(), delivery.leased_events()].map(cell);
        let waiting = delivery.waiting_events().filter(|count| *count > 0);
        let waiting = waiting.map_or_else(String::new, |count| format!(", waiting: {count}"));
        lines.push(format!(
            "Open events: {open}, of which leased: {leased}{waiting}"
        ));
        if let Some(reason) = delivery.paused() {
            lines.push(format!("Paused: {}", cell(reason)));
        }
        if let Some(reason) = delivery.held_up() {
            lines.push(format!("Held up: {}", cell(reason)));
        }
        if let Some(failure) = delivery.last_failure() {
            let [at, cause] = [failure.at(), failure.cause()].map(cell);
            let attempt = cell(failure.attempt());
            lines.push(format!("Last failure: {at}, attempt {attempt}: {cause}"));
        }
    }
    for (event_type, found) in stats.partitions() {
        if let Some(count) = found.invalid_records() {
            let [partition, last] = [found.partition(), found.last_invalid_record()].map(cell);
            lines.push(format!("Invalid records in partition {partition} of {event_type}: {count}, the last at {last}"));
        }
        if let Some(count) = found.filter_failures() {
            let [partition, last] = [found.partition(), found.last_filter_failure()].map(cell);
            lines.push(format!("Filter failures in partition {partition} of {event_type}: {count}, the last at {last}"));
        }
    }
    lines
}
