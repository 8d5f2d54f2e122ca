//! Rioni, a REST event bus: the flags, and the wiring of the crates. `docs/architecture.md` is the map.

mod commands;
mod serve;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use rioni_server::serve_sheet;
use rioni_terminal::{exit, output};
use rioni_tools::{bench, data, lag, outbox, relay};

use self::commands::{
    adopt, apply, consume, dead_letters, event_type, export, migrate, publish, schema,
    subscription, tail, token,
};

/// A REST event bus: validated events over plain HTTP, on Kafka or an embedded store.
#[derive(Parser)]
#[command(name = "rioni", version, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the bus: on its embedded store, or with --kafka-brokers and --database-url on those
    Serve(Box<serve::Flags>),
    /// Try all that `rioni serve` would need with the same flags, and say what to change
    Doctor(Box<serve::doctor::Arguments>),
    /// Create, inspect, change and delete event types
    EventType(Box<event_type::Arguments>),
    /// Check a change of schema, with no server
    #[command(subcommand)]
    Schema(schema::Action),
    /// Make the bus match the event types and subscriptions in a file or a folder
    Apply(apply::Arguments),
    /// Write the event types and subscriptions to a folder, for `rioni apply`
    Export(export::Arguments),
    /// Publish events from a file or a pipe
    Publish(publish::Arguments),
    /// Print an event type's events as they arrive, keeping no position
    Tail(tail::Arguments),
    /// Print a subscription's events, and commit those that have been written out
    Consume(consume::Arguments),
    /// Create, inspect, rewind and delete subscriptions
    Subscription(subscription::Arguments),
    /// List, replay and discard a subscription's parked events
    DeadLetters(dead_letters::Arguments),
    /// Issue, list and revoke tokens, for a team without an identity provider
    Token(token::Arguments),
    /// Copy an event type or a topic to another, continuously
    Relay(Box<relay::Arguments>),
    /// Publish the rows that a service inserts into a table of its own Postgres
    Outbox(Box<outbox::Arguments>),
    /// Measure how late a pipeline runs, by pairing the events of its two ends
    Lag(Box<lag::Arguments>),
    /// Load a server, measure it, and check that every event comes back
    Bench(Box<bench::Arguments>),
    /// Copy an embedded store, which may be running
    Backup {
        #[command(flatten)]
        from: DataDir,
        /// The directory to create for the backup
        target: PathBuf,
    },
    /// Make a data directory from a backup
    Restore {
        #[command(flatten)]
        to: DataDir,
        /// A directory that `rioni backup` made
        source: PathBuf,
    },
    /// Move a stopped embedded store to Kafka and Postgres, keeping every cursor
    Migrate(Box<migrate::Arguments>),
    /// Take over a Nakadi's event types, topics and subscriptions in place, or go back
    #[command(subcommand)]
    Adopt(adopt::Action),
    /// Print a script that completes these commands in a shell
    Completions { shell: Shell },
}

#[derive(Args)]
struct DataDir {
    /// Directory of the embedded store
    #[arg(
        long,
        env = "RIONI_DATA_DIR",
        default_value = "rioni-data",
        value_name = "DIR"
    )]
    data_dir: PathBuf,
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    rioni_runtime::memory::release_with(|| mimalloc::collect(true));
    exit::report(run(Cli::parse().command))
}

fn run(command: Command) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Serve(flags) => serve::run(*flags).await,
            Command::Doctor(arguments) => serve::doctor::run(*arguments).await,
            Command::Token(arguments) => token::run(arguments).await,
            Command::EventType(arguments) => event_type::run(*arguments).await,
            Command::Schema(action) => schema::run(action),
            Command::Apply(arguments) => apply::run(arguments).await,
            Command::Export(arguments) => export::run(arguments).await,
            Command::Publish(arguments) => publish::run(arguments).await,
            Command::Tail(arguments) => tail::run(arguments).await,
            Command::Consume(arguments) => consume::run(arguments).await,
            Command::Subscription(arguments) => subscription::run(arguments).await,
            Command::DeadLetters(arguments) => dead_letters::run(arguments).await,
            Command::Relay(arguments) => relay::run(*arguments, serve_sheet).await,
            Command::Outbox(arguments) => outbox::run(*arguments, serve_sheet).await,
            Command::Lag(arguments) => lag::run(*arguments, serve_sheet).await,
            Command::Bench(arguments) => bench::run(*arguments).await,
            Command::Backup { from, target } => data::backup(&from.data_dir, &target).await,
            Command::Restore { to, source } => data::restore(&source, &to.data_dir),
            Command::Migrate(arguments) => migrate::run(*arguments).await,
            Command::Adopt(action) => adopt::run(action).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "rioni", &mut script);
                output::write(&script)
            }
        }
    });
    // A blocking call to an unreachable broker must not keep the process alive.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}
