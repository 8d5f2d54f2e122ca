//! The benchmark's driver for queues and webhooks, where Python would be the limit.

mod endpoint;
mod jetstream;
mod tally;
mod workers;

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use clap::{Args, Parser, Subcommand};

use self::tally::Tally;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Takes numbered events, and prints in JSON how fast they came and whether each came once.
#[derive(Parser)]
struct Flags {
    /// How many deliveries to expect
    #[arg(long)]
    events: usize,
    #[command(subcommand)]
    role: Role,
}

#[derive(Subcommand)]
enum Role {
    /// Receive from a queue, and accept
    Workers {
        /// Of the subscription
        url: String,
        #[command(flatten)]
        crew: Crew,
    },
    /// Accept the requests of webhooks, each of which has its number as its path
    Endpoint {
        address: SocketAddr,
        #[arg(long, default_value_t = 1)]
        webhooks: usize,
    },
    /// Fill a stream of a NATS server, then pull from it with explicit acks
    Jetstream {
        address: SocketAddr,
        /// With an event on each line
        file: PathBuf,
        #[command(flatten)]
        crew: Crew,
    },
}

#[derive(Args, Clone, Copy)]
struct Crew {
    #[arg(long)]
    workers: usize,
    /// Events that a worker asks for at a time
    #[arg(long)]
    take: usize,
    /// Ask for the next events without waiting for the acks to be confirmed
    #[arg(long)]
    overlap: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Flags { events, role } = Flags::parse();
    let tally = Arc::new(Tally::new(events));
    let work = async {
        match role {
            Role::Workers { url, crew } => workers::run(&url, crew, &tally).await,
            Role::Endpoint { address, webhooks } => {
                endpoint::run(address, events / webhooks, tally.clone()).await
            }
            Role::Jetstream {
                address,
                file,
                crew,
            } => jetstream::run(address, &std::fs::read(file)?, crew, &tally).await,
        }
    };
    tokio::select! {
        failed = work => failed?,
        () = tally.completed() => {}
    }
    endpoint::linger().await;
    tally.report();
    Ok(())
}
