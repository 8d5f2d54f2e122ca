//! The command line.

mod serve;

use std::{process::ExitCode, time::Duration};

use clap::{Parser, Subcommand};

/// A REST event bus: validated events over plain HTTP, on Kafka or an embedded store.
#[derive(Parser)]
#[command(name = "rioni", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the bus: on its embedded store, or with --kafka-brokers and --database-url on those
    Serve(serve::Flags),
}

pub fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Serve(flags) => serve::run(flags).await,
        }
    });
    // A blocking call to an unreachable broker must not keep the process alive.
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome
}
