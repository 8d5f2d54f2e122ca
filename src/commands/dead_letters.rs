//! `rioni dead-letters`.

use clap::{Args, Subcommand};
use rioni_api::LetterSelection;
use rioni_client::{Start, SubscriptionClient, views::LetterFacts};
use rioni_model::timestamp::Timestamp;
use rioni_terminal::{
    connection::Connection,
    exit::BadInput,
    output::{self, cell},
    values,
};
use serde_json::json;

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// List a subscription's dead letters, oldest first. With --json, one on each line, with its event
    List {
        #[arg(value_parser = values::name)]
        subscription: String,
        #[command(flatten)]
        selection: SelectionFlags,
    },
    /// Hand parked events to their subscription again: by default, those not yet replayed
    Replay {
        #[command(flatten)]
        target: Target,
    },
    /// Delete dead letters
    Discard {
        #[command(flatten)]
        target: Target,
        /// Do not ask, even on a terminal
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Args)]
struct Target {
    #[arg(value_parser = values::name)]
    subscription: String,
    /// The ids of single letters
    #[arg(value_parser = values::name, value_name = "LETTER", conflicts_with_all = ["all", "SelectionFlags"])]
    letters: Vec<String>,
    /// All of them
    #[arg(long, conflicts_with = "SelectionFlags")]
    all: bool,
    #[command(flatten)]
    selection: SelectionFlags,
}

#[derive(Args)]
struct SelectionFlags {
    /// Only those that have not been replayed
    #[arg(long, conflicts_with = "replayed")]
    unreplayed: bool,
    /// Only those that have been replayed
    #[arg(long)]
    replayed: bool,
    /// Only those parked at or after a time in RFC 3339, or within an age such as 10m
    #[arg(long, value_parser = time, value_name = "TIME")]
    from: Option<Timestamp>,
    /// Only those parked before a time, or longer ago than an age
    #[arg(long, value_parser = time, value_name = "TIME")]
    before: Option<Timestamp>,
    /// A CEL expression, such as 'event.customer == "c-17"'
    #[arg(long, value_parser = expression, value_name = "EXPRESSION")]
    filter: Option<String>,
}

impl From<SelectionFlags> for LetterSelection {
    fn from(flags: SelectionFlags) -> Self {
        Self {
            replayed: (flags.replayed || flags.unreplayed).then_some(flags.replayed),
            parked_from: flags.from,
            parked_before: flags.before,
            filter: flags.filter,
        }
    }
}

impl Target {
    /// The subscription, and either single letters or a selection.
    fn selection(self) -> Result<(String, Vec<String>, Option<LetterSelection>), BadInput> {
        let selection = LetterSelection::from(self.selection);
        let is_selected = self.all || selection != LetterSelection::default();
        if !is_selected && self.letters.is_empty() {
            return Err(BadInput(
                "name letters, or give --all, --from, --before or --filter".to_owned(),
            ));
        }
        Ok((
            self.subscription,
            self.letters,
            is_selected.then_some(selection),
        ))
    }
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    match values::start(text) {
        Ok(Start::Time(time)) => Ok(time),
        _ => {
            Err("expected a time with its zone such as 2026-01-15T09:00:00Z, or an age such as 10m")
        }
    }
}

/// An empty one, as from a variable that is not set, must not select all.
fn expression(text: &str) -> Result<String, &'static str> {
    Some(text.to_owned())
        .filter(|text| !text.trim().is_empty())
        .ok_or("expected an expression")
}

pub async fn run(Arguments { action, connection }: Arguments) -> anyhow::Result<()> {
    let client = connection.client()?;
    let json = connection.json;
    match action {
        Action::List {
            subscription,
            selection,
        } => list(&client.subscription(&subscription), &selection.into(), json).await,
        Action::Replay { target } => {
            let (id, letters, selection) = target.selection()?;
            let subscription = client.subscription(&id);
            let Some(selection) = selection else {
                for letter in &letters {
                    subscription.replay_dead_letter(letter).await?;
                }
                return output::json_or_line(
                    json,
                    json!({"replayed": letters.len()}),
                    &format!("Replayed {}", letters.len()),
                );
            };
            let outcome = subscription.replay_dead_letters(&selection).await?;
            output::json_or_line(json, &outcome, &format!("Replayed {}", outcome.replayed()))?;
            warn_of_failures(outcome.filter_failures());
            for passed_over in outcome.reasons() {
                output::warn(&format!(
                    "{}: {}",
                    cell(passed_over.id()),
                    cell(passed_over.reason())
                ));
            }
            anyhow::ensure!(
                outcome.passed_over() == 0,
                "{} could not be replayed",
                outcome.passed_over()
            );
            Ok(())
        }
        Action::Discard { target, yes } => {
            let (id, letters, selection) = target.selection()?;
            output::confirm(&format!("Delete these dead letters of {id} for good?"), yes)?;
            let subscription = client.subscription(&id);
            let Some(selection) = selection else {
                for letter in &letters {
                    subscription.discard_dead_letter(letter).await?;
                }
                return output::json_or_line(
                    json,
                    json!({"discarded": letters.len()}),
                    &format!("Discarded {}", letters.len()),
                );
            };
            let outcome = subscription.discard_dead_letters(&selection).await?;
            warn_of_failures(outcome.filter_failures());
            output::json_or_line(
                json,
                &outcome,
                &format!("Discarded {}", outcome.discarded()),
            )
        }
    }
}

fn warn_of_failures(count: u64) {
    if count > 0 {
        output::warn(&format!(
            "the filter failed on {count} letter(s), which are left out; has() tests for a member"
        ));
    }
}

async fn list(
    subscription: &SubscriptionClient,
    selection: &LetterSelection,
    json: bool,
) -> anyhow::Result<()> {
    let (mut rows, mut after, mut failures) = (Vec::new(), None, 0);
    loop {
        let page = subscription
            .dead_letters(selection, after.as_deref())
            .await?;
        for letter in page.letters {
            if json {
                // In JSON a line can break only between tokens.
                output::line(&letter.get().replace(['\n', '\r'], ""))?;
                continue;
            }
            let facts: LetterFacts = serde_json::from_str(letter.get()).unwrap_or_default();
            rows.push(
                [
                    facts.id(),
                    facts.parked_at(),
                    facts.event_type(),
                    facts.partition(),
                    facts.offset(),
                    facts.replayed_at(),
                    facts.reason(),
                ]
                .map(cell),
            );
        }
        failures += page.filter_failures;
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    warn_of_failures(failures);
    match json {
        true => Ok(()),
        false => output::table(
            [
                "ID",
                "PARKED",
                "EVENT TYPE",
                "PARTITION",
                "OFFSET",
                "REPLAYED",
                "REASON",
            ],
            rows,
        ),
    }
}
