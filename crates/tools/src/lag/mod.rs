//! `rioni lag`: reads both ends of a pipeline into the monitor, and writes out what it finds.

mod bus;
mod feed;
mod fields;
mod flags;
mod format;
mod monitor;
mod outputs;
mod side;

use std::time::Duration;

use anyhow::Context;
use rioni_client::StopSignals;
use rioni_metrics::ServeSheet;
use rioni_runtime::clock;
use rioni_terminal::exit::{Interrupted, Usage};
use tokio::{sync::mpsc, task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;

pub use self::flags::Arguments;
use self::{
    fields::Fields,
    format::Format,
    monitor::{Monitor, Side},
    outputs::Outputs,
    side::{Message, SideReader},
};
use crate::endpoint::Endpoint;

/// How long the last windows may take to reach their outputs after a signal.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn run(arguments: Arguments, serve_sheet: ServeSheet) -> anyhow::Result<()> {
    let mut signals = StopSignals::listen()?;
    let stop = CancellationToken::new();
    let signalled = async {
        signals.next().await;
        stop.cancel();
        sleep(LAST_WRITE_TIMEOUT).await;
    };
    tokio::select! {
        biased;
        () = signalled => Err(Interrupted.into()),
        outcome = watch(arguments, serve_sheet, &stop) => outcome,
    }
}

async fn watch(
    arguments: Arguments,
    serve_sheet: ServeSheet,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let settings = arguments.settings()?;
    let (announce, mut found) = mpsc::unbounded_channel();
    let mut sides = JoinSet::new();
    for side in [Side::Source, Side::Target] {
        let reader = open(side, &arguments).await?;
        let reading = reader.start(settings.first_time(), announce.clone());
        sides.spawn(reading.await?);
    }
    let mut outputs =
        Outputs::open(arguments.output, &arguments.output_access, serve_sheet).await?;
    let mut monitor = Monitor::new(settings);
    let mut partitions = Vec::new();
    let is_stopped = loop {
        while let Ok((side, messages)) = found.try_recv() {
            monitor.add_partition(side);
            partitions.push(messages);
        }
        outputs
            .write(monitor.step(clock::now().millis()), &monitor)
            .await?;
        let Some(partition) = monitor.furthest_behind() else {
            break false;
        };
        let message = tokio::select! {
            biased;
            () = stop.cancelled() => break true,
            Some(failure) = sides.join_next() => return Err(failure?),
            Some(message) = partitions[partition].recv() => message,
        };
        match message {
            Message::CaughtUp(at) => monitor.caught_up(partition, at),
            Message::Events {
                observed,
                unreadable,
            } => {
                let now = clock::now().millis();
                (observed.into_iter()).for_each(|event| monitor.observe(partition, event, now));
                (unreadable.into_iter()).for_each(|time| monitor.unreadable(time));
            }
        }
    };
    outputs.write(monitor.finish(), &monitor).await?;
    outputs.totals(monitor.totals())?;
    match is_stopped && settings.until.is_some() {
        true => Err(Interrupted.into()),
        false => Ok(()),
    }
}

async fn open(side: Side, flags: &Arguments) -> anyhow::Result<SideReader> {
    let avro = &flags.avro;
    let (name, endpoint, format, key, time) = match side {
        Side::Source => (
            format!("the source {}", flags.source),
            flags.source_access.endpoint(&flags.source)?,
            Format::new(
                avro.source_avro_schema.as_deref(),
                avro.source_schema_registry.as_ref(),
            )?,
            &flags.key,
            &flags.time,
        ),
        Side::Target => (
            format!("the target {}", flags.target),
            flags.target_access.endpoint(&flags.target)?,
            Format::new(
                avro.target_avro_schema.as_deref(),
                avro.target_schema_registry.as_ref(),
            )?,
            flags.target_key.as_ref().unwrap_or(&flags.key),
            &flags.target_time,
        ),
    };
    if matches!(endpoint, Endpoint::Bus(_)) && !matches!(format, Format::Json) {
        return Err(Usage(
            "an Avro schema or registry is only for a topic: an event type has its own",
        )
        .into());
    }
    Ok(SideReader {
        side,
        feed: feed::open(endpoint).await.context(name.clone())?,
        name,
        format,
        fields: Fields {
            key: key.clone(),
            time: time.clone(),
        },
        outages: Default::default(),
        unreadable: Default::default(),
    })
}
