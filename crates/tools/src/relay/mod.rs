//! `rioni relay`.

mod arguments;
mod checkpoint;
mod compaction;
mod connect;
mod continuity;
mod held;
mod many;
mod metrics;
mod mirror;
mod nakadi;
mod pace;
mod parking;
mod peer;
mod reader;
mod scheduler;
mod selection;
mod standby;
mod subscription;
mod target;
mod writer;

use std::sync::Arc;

use rioni_client::StopSignals;
use rioni_metrics::{ServeSheet, listen_for_scrapes};
use rioni_terminal::{
    logging::{LogFormat, start as start_logging},
    output,
};
use tokio::sync::watch;

pub use self::arguments::Arguments;
use self::{
    arguments::{End, Plan},
    connect::{Connector, patiently},
    metrics::Board,
};

/// The signals to stop. Each clone hears of them all.
#[derive(Clone)]
struct Signals(watch::Receiver<()>);

impl Signals {
    fn listen() -> std::io::Result<Self> {
        let (mut signals, (sender, receiver)) = (StopSignals::listen()?, watch::channel(()));
        tokio::spawn(async move {
            loop {
                signals.next().await;
                sender.send_replace(());
            }
        });
        Ok(Self(receiver))
    }

    async fn next(&mut self) {
        let _ = self.0.changed().await;
    }
}

pub async fn run(arguments: Arguments, serve_sheet: ServeSheet) -> anyhow::Result<()> {
    start_logging(LogFormat::Auto);
    let plan = arguments.plan()?;
    let board = Arc::new(Board::default());
    let listener = listen_for_scrapes(arguments.metrics_listen.as_deref()).await?;
    let shown = board.clone();
    let _server =
        listener.map(|port| serve_sheet(port, Box::new(move |sheet| shown.report(sheet))));
    let connector = Connector::new(arguments);
    match plan {
        Plan::One(ends) => run_one(&connector, &ends, &board).await,
        Plan::Many(sites, selection) => many::run(connector, *sites, selection, board).await,
    }
}

async fn run_one(connector: &Connector, ends: &[End; 2], board: &Board) -> anyhow::Result<()> {
    let (arguments, metrics) = (&connector.arguments, board.of(None));
    let route = patiently(|| connector.connect(ends, arguments.start, &metrics)).await?;
    if route.reader.is_resumed {
        output::tell_subscription_exists();
    }
    let signals = Signals::listen()?;
    tracing::info!(from = %ends[0].address, to = %ends[1].address, "relaying");
    let outcome = scheduler::run(route, signals, arguments.once).await;
    tracing::info!("{}", metrics.summary());
    outcome
}
