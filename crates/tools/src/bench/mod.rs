//! `rioni bench`.

mod publisher;
mod reader;
mod setup;

use anyhow::ensure;
use clap::{Args, ValueEnum, value_parser};
use rioni_terminal::{
    connection::{Connection, server_url},
    exit::{Interrupted, Usage},
    output, values,
};
use url::Url;

use self::{publisher::HttpPublisher, reader::HttpReader, setup::Created};
use crate::load::{self, Interrupt, Plan};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    plan: Plan,
    /// Read through a subscription, with commits, or through the low-level stream
    #[arg(long, value_enum, default_value_t = Read::Subscription, value_name = "HOW")]
    read: Read,
    /// Send no stream parameters, and commit each batch of one event
    #[arg(long)]
    default_stream: bool,
    /// Send commits to this node
    #[arg(long, value_parser = server_url, value_name = "URL")]
    commit_url: Option<Url>,
    /// The event type. One that exists is used as it is, and never deleted [default: a new name]
    #[arg(long, value_parser = values::name)]
    name: Option<String>,
    /// Spread the batches over this many event types, NAME.0 and up
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=20), value_name = "N")]
    event_types: u32,
    /// Do not delete the event types and the subscription that were made
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Read {
    Subscription,
    Stream,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    arguments.plan.check().map_err(Usage)?;
    ensure!(
        arguments.commit_url.is_none() || arguments.read == Read::Subscription,
        Usage("--commit-url is for a subscription; the low-level stream has no commits")
    );
    // On one thread, no wake-up between threads takes processor time from a server nearby.
    tokio::task::spawn_blocking(move || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().build()?.block_on(bench(&arguments))
    })
    .await?
}

async fn bench(arguments: &Arguments) -> anyhow::Result<()> {
    let Arguments {
        plan, connection, ..
    } = arguments;
    let client = connection.client()?;
    let commit_client = arguments.commit_url.as_ref();
    let commit_client = commit_client
        .map(|url| connection.client_at(url))
        .transpose()?;
    let interrupt = Interrupt::catch();
    let mut created = Created::default();
    let measure = async {
        let setup = interrupt.with_grace(setup::prepare(&client, arguments, &mut created));
        let setup = setup.await.ok_or(Interrupted)??;
        let publisher = HttpPublisher {
            event_types: &setup.event_types,
        };
        let reader = HttpReader {
            client: &client,
            commit_client: commit_client.as_ref().unwrap_or(&client),
            setup: &setup,
            arguments,
        };
        let run = load::run(*plan, connection.json, &publisher, &reader);
        interrupt.unless_caught(run).await.ok_or(Interrupted)?
    };
    let outcome: anyhow::Result<()> = measure.await;
    if !arguments.keep {
        interrupt.with_grace(created.remove(&client)).await;
    }
    for path in created.paths() {
        output::tell(&format!("Left on the server: {path}"));
    }
    outcome
}
