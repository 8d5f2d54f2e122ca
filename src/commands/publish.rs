//! `rioni publish`.

use std::{
    collections::VecDeque,
    io::{self, IsTerminal, Read},
    path::PathBuf,
};

use clap::{Args, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use rioni_client::{BatchSender, EventTypeClient, Rejection, Retry, views::Schema};
use rioni_model::charset::Malformed;
use rioni_payload::splitter::{Event, Splitter};
use rioni_runtime::clock;
use rioni_terminal::{
    connection::{Connection, RetryFlags},
    exit::{BadInput, Interrupted},
    input::{self, Source},
    output, values,
};
use serde_json::json;
use tokio::{signal::ctrl_c, sync::mpsc};

const READ_BYTES: usize = 256 * 1024;
const READS_AHEAD: usize = 8;
const BATCH_BYTES: usize = 2 * 1024 * 1024;

/// What one read gave, or why reading stopped.
type Piece = Result<Vec<Event>, BadInput>;

#[derive(Args)]
pub struct Arguments {
    /// The event type
    #[arg(value_parser = values::name)]
    name: String,
    /// A JSON array, or objects one after another; may be compressed [default: standard input]
    file: Option<PathBuf>,
    /// Give events that lack them a random metadata.eid, and the present time as metadata.occurred_at
    #[arg(long)]
    fill_metadata: bool,
    /// Take events as `rioni tail` prints them, with the metadata that a bus has added
    #[arg(long)]
    as_delivered: bool,
    /// The most events in one request
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..), value_name = "N")]
    batch_size: u32,
    /// Check the events, and store none
    #[arg(long)]
    dry_run: bool,
    /// Send no Idempotency-Key, so that a retry may store events twice
    #[arg(long)]
    no_idempotency_key: bool,
    #[command(flatten)]
    retry: RetryFlags,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let event_type = arguments.connection.client()?.event_type(&arguments.name);
    let (source, size) = input::open(arguments.file.as_deref().unwrap_or("-".as_ref()))?;
    let typed = arguments.file.is_none() && io::stdin().is_terminal();
    if typed {
        output::tell("Type events as JSON, and end with Ctrl-D.");
    }
    let bar = if typed {
        ProgressBar::hidden()
    } else {
        progress_bar(size)
    };
    let (pieces, receiver) = mpsc::channel(READS_AHEAD);
    let counted = Box::new(bar.wrap_read(source));
    let edits = Edits {
        fills: arguments.fill_metadata,
        strips: arguments.as_delivered && refuses_enrichment(&event_type).await?,
    };
    // A thread of its own: a read from a pipe cannot be cancelled, and must not hold up the exit.
    std::thread::spawn(move || {
        read_events(counted, edits, &pieces).or_else(|error| pieces.blocking_send(Err(error)))
    });

    let quiet_bar = bar.clone();
    let retry = Retry::new(arguments.retry.retry_for, move |text| {
        quiet_bar.suspend(|| output::warn(text))
    });
    let mut producer = BatchSender::new(
        &event_type,
        arguments.dry_run,
        !arguments.no_idempotency_key,
        retry,
    );
    let outcome = tokio::select! {
        biased;
        Ok(()) = ctrl_c() => Err(Interrupted.into()),
        sent = send_all(&mut producer, receiver, arguments.batch_size as usize, &bar) => sent,
    };
    bar.finish_and_clear();
    let reported = summarise(&arguments, &producer, outcome.is_ok());
    outcome.and(reported)
}

/// What is done to each event's `metadata`.
#[derive(Clone, Copy)]
struct Edits {
    fills: bool,
    strips: bool,
}

/// The `metadata` of an `undefined` event is its own, and JSON that becomes Avro may keep all of it.
async fn refuses_enrichment(event_type: &EventTypeClient) -> anyhow::Result<bool> {
    let definition = event_type.get().await?;
    let is_json = |schema: &Schema| schema.kind() == "json_schema";
    Ok(definition.category() != Some("undefined")
        && (is_json(&definition.schema()) || event_type.schemas().await?.iter().any(is_json)))
}

fn read_events(source: Source, edits: Edits, pieces: &mpsc::Sender<Piece>) -> Result<(), BadInput> {
    let unreadable = |error: io::Error| BadInput(format!("cannot read the input: {error}"));
    let (mut source, mut decoder) = input::unpack(source).map_err(unreadable)?;
    let (mut splitter, mut buffer) = (Splitter::default(), vec![0; READ_BYTES]);
    loop {
        let count = source.read(&mut buffer).map_err(unreadable)?;
        let (mut text, mut events) = (String::new(), Vec::new());
        let decoded = decoder.feed(&buffer[..count], count == 0, &mut text);
        let fed = splitter.feed(text.as_bytes(), &mut events).and_then(|()| {
            decoded.map_err(|Malformed { charset, .. }| {
                splitter.here(&format!(
                    "the text is not valid {charset}; save the file as UTF-8"
                ))
            })
        });
        for event in &mut events {
            if edits.strips
                && let Some(stripped) = input::strip_enrichment(&event.text)
            {
                event.text = stripped;
            }
            if edits.fills
                && let Some(filled) = rioni_client::fill_metadata(&event.text, clock::now())
            {
                event.text = filled;
            }
        }
        if pieces.blocking_send(Ok(events)).is_err() {
            return Ok(());
        }
        fed.map_err(|error| BadInput(error.to_string()))?;
        if count == 0 {
            return splitter
                .finish()
                .map_err(|error| BadInput(error.to_string()));
        }
    }
}

/// One request at a time, which keeps the order. A slow pipe's events go out as they come.
async fn send_all(
    producer: &mut BatchSender<'_>,
    mut pieces: mpsc::Receiver<Piece>,
    batch_size: usize,
    bar: &ProgressBar,
) -> anyhow::Result<()> {
    let (mut waiting, mut error) = (VecDeque::<Event>::new(), None);
    loop {
        let bytes: usize = waiting
            .iter()
            .take(batch_size)
            .map(|event| event.text.len())
            .sum();
        let piece = match waiting.len() {
            0 => pieces.recv().await,
            count if count < batch_size && bytes < BATCH_BYTES => pieces.try_recv().ok(),
            _ => None,
        };
        match piece {
            Some(Ok(events)) => waiting.extend(events),
            Some(Err(unreadable)) => error = Some(unreadable),
            None if waiting.is_empty() => return error.map_or(Ok(()), |error| Err(error.into())),
            None => {
                let batch: Vec<_> = waiting.drain(..batch_size.min(waiting.len())).collect();
                let texts: Vec<_> = batch.iter().map(|event| event.text.as_str()).collect();
                if let Some(Rejection { index, cause }) = producer.send(&texts).await? {
                    let lacks_metadata = [
                        "\"metadata\" is a required",
                        "\"eid\" is a required",
                        "\"occurred_at\" is a required",
                    ];
                    let hint = if lacks_metadata.iter().any(|text| cause.contains(text)) {
                        "\nhint: --fill-metadata adds it"
                    } else if cause.contains("#/metadata") && cause.contains("'received_at'") {
                        "\nhint: --as-delivered takes events as `rioni tail` prints them"
                    } else {
                        ""
                    };
                    return Err(BadInput(format!(
                        "line {}: the event was refused: {cause}{hint}",
                        batch[index].line
                    ))
                    .into());
                }
                bar.set_message(format!("{} events", producer.stored));
            }
        }
    }
}

fn summarise(arguments: &Arguments, producer: &BatchSender, complete: bool) -> anyhow::Result<()> {
    let (count, name) = (producer.stored, &arguments.name);
    if let Some(doubt) = producer.doubt() {
        output::warn(&doubt);
    }
    if arguments.connection.json {
        let counted = if arguments.dry_run { "valid" } else { "stored" };
        return output::json(
            json!({"event_type": name, counted: count, "in_doubt": producer.in_doubt, "complete": complete}),
        );
    }
    let events = if count == 1 {
        "1 event".to_owned()
    } else {
        format!("{count} events")
    };
    let summary = if arguments.dry_run {
        format!("{events} valid for {name}; nothing stored")
    } else {
        format!("{events} stored in {name}")
    };
    if complete {
        return output::line(&summary);
    }
    output::tell(&format!("{summary}, and then:"));
    Ok(())
}

/// It draws only on a terminal.
fn progress_bar(size: Option<u64>) -> ProgressBar {
    let (bar, template) = match size {
        Some(size) => (
            ProgressBar::new(size),
            "{wide_bar} {percent}%  {msg}  {eta} left",
        ),
        None => (ProgressBar::new_spinner(), "{spinner} {bytes}  {msg}"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("a valid template"))
}
