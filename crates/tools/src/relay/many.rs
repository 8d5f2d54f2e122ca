//! Copies the selected event types of one bus to another, and picks up new ones. Each is copied as by a
//! relay of its own, with the same position, and its failure stops no other.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use rioni_client::Start;
use rioni_terminal::exit::{BadInput, Conflict};
use serde_json::Value;
use tokio::{
    sync::Semaphore,
    task::{AbortHandle, JoinSet},
    time::{Instant, interval_at, sleep},
};
use tracing::Instrument;

use super::{
    Signals,
    arguments::{End, Side, Site},
    connect::{Connector, missing, patiently},
    metrics::{Board, Metrics},
    peer::is_transient,
    scheduler,
    selection::Selection,
};

/// Each has a stream, and makes a few requests a second.
const MAX_EVENT_TYPES: usize = 500;
const CONNECTING_AT_ONCE: usize = 8;
const LIST_INTERVAL: Duration = Duration::from_secs(5);
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
const OUTAGE_PAUSE: Duration = Duration::from_secs(2);
const FAILURE_PAUSE: Duration = Duration::from_secs(15);

/// By name, with the time of creation, which tells one that was made again.
type Listing = BTreeMap<String, Value>;

struct Shared {
    connector: Connector,
    connecting: Semaphore,
}

struct Supervisor {
    shared: Arc<Shared>,
    sites: [Site; 2],
    selection: Selection,
    board: Arc<Board>,
    signals: Signals,
    running: BTreeMap<String, (Value, AbortHandle)>,
    tasks: JoinSet<anyhow::Result<()>>,
}

pub async fn run(
    connector: Connector,
    sites: [Site; 2],
    selection: Selection,
    board: Arc<Board>,
) -> anyhow::Result<()> {
    let (start, once) = (connector.arguments.start, connector.arguments.once);
    let first = patiently(|| list(&sites[0], Side::From)).await?;
    check_selection(&selection, &first, once)?;
    // A wrong address or token should end the relay, and not fail each event type for ever.
    patiently(|| list(&sites[1], Side::To)).await?;
    patiently(|| connector.parking()).await?;
    let mut signals = Signals::listen()?;
    let mut supervisor = Supervisor {
        shared: Arc::new(Shared {
            connector,
            connecting: Semaphore::new(CONNECTING_AT_ONCE),
        }),
        sites,
        selection,
        board,
        signals: signals.clone(),
        running: BTreeMap::new(),
        tasks: JoinSet::new(),
    };
    supervisor.follow(first, start);
    if !once {
        tokio::select! {
            Err(error) = supervisor.keep_following() => return Err(error),
            () = signals.next() => {}
        }
    }
    let mut outcome = Ok(());
    while let Some(ended) = supervisor.tasks.join_next().await {
        outcome = outcome.and(ended.or_else(|error| match error.is_cancelled() {
            true => Ok(Ok(())),
            false => Err(error),
        })?);
    }
    outcome
}

async fn list(site: &Site, side: Side) -> anyhow::Result<Listing> {
    let client = site.client.with_timeout(LIST_TIMEOUT);
    let all = client.list_event_types(&Default::default()).await;
    let all = all.with_context(|| side.at(&site.base.origin().ascii_serialization()))?;
    Ok(all
        .iter()
        .map(|it| (it.name().to_owned(), it.json["created_at"].clone()))
        .collect())
}

fn check_selection(selection: &Selection, found: &Listing, once: bool) -> anyhow::Result<()> {
    let names = Vec::from_iter(found.keys().map(String::as_str));
    for (text, is_name) in selection.unmatched(&names) {
        if is_name {
            bail!(missing(&format!("the source has no event type {text}")));
        }
        tracing::warn!(pattern = text, "no event type of the source matches yet");
    }
    let count = names.iter().filter(|name| selection.has(name)).count();
    ensure!(
        count > 0 || !once,
        missing("no event type of the source is selected")
    );
    ensure!(
        count <= MAX_EVENT_TYPES,
        BadInput(format!(
            "{count} event types are selected, and one relay takes {MAX_EVENT_TYPES}: share them among several"
        ))
    );
    Ok(())
}

impl Supervisor {
    async fn keep_following(&mut self) -> anyhow::Result<()> {
        let mut due = interval_at(Instant::now() + LIST_INTERVAL, LIST_INTERVAL);
        due.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            due.tick().await;
            while let Some(ended) = self.tasks.try_join_next() {
                if let Err(error) = ended
                    && error.is_panic()
                {
                    return Err(error.into());
                }
            }
            match list(&self.sites[0], Side::From).await {
                // All events of a new event type came after the relay's start.
                Ok(found) => self.follow(found, Start::Begin),
                // The event types' own streams tell of it.
                Err(error) if is_transient(&error) => {}
                Err(error) => tracing::error!(
                    cause = format!("{error:#}"),
                    "cannot look for new event types"
                ),
            }
        }
    }

    fn follow(&mut self, found: Listing, start: Start) {
        self.running.retain(|name, (created_at, task)| {
            let is_there = found.get(name) == Some(created_at);
            if !is_there {
                tracing::info!(
                    event_type = name,
                    "the source no longer has it, and its copy stays"
                );
                task.abort();
                self.board.forget(name);
            }
            is_there
        });
        for (name, created_at) in found {
            if !self.selection.has(&name) || self.running.contains_key(&name) {
                continue;
            }
            let metrics = self.board.of(Some(&name));
            if self.running.len() >= MAX_EVENT_TYPES {
                if !metrics.is_stopped.swap(true, Relaxed) {
                    tracing::error!(
                        event_type = name,
                        "not copied, since one relay takes {MAX_EVENT_TYPES} event types"
                    );
                }
                continue;
            }
            let ends = self.sites.each_ref().map(|site| site.end(&name));
            let copying = keep_copying(
                self.shared.clone(),
                ends,
                start,
                metrics,
                self.signals.clone(),
            );
            let span = tracing::error_span!("relay", event_type = name);
            self.running.insert(
                name,
                (created_at, self.tasks.spawn(copying.instrument(span))),
            );
        }
    }
}

/// Only with `--once` does it end before a signal.
async fn keep_copying(
    shared: Arc<Shared>,
    ends: [End; 2],
    start: Start,
    metrics: Arc<Metrics>,
    mut signals: Signals,
) -> anyhow::Result<()> {
    let once = shared.connector.arguments.once;
    let mut reported = String::new();
    loop {
        let connect = || async {
            let _turn = shared.connecting.acquire().await;
            shared.connector.connect(&ends, start, &metrics).await
        };
        let connected = tokio::select! {
            biased;
            () = signals.next() => return Ok(()),
            connected = patiently(connect) => connected,
        };
        let outcome = async {
            let route = connected?;
            if reported.is_empty() {
                tracing::info!("relaying");
            }
            metrics.is_stopped.store(false, Relaxed);
            scheduler::run(route, signals.clone(), once).await
        };
        let Err(error) = outcome.await else {
            tracing::info!("{}", metrics.summary());
            return Ok(());
        };
        metrics.is_stopped.store(true, Relaxed);
        let cause = format!("{error:#}");
        if cause != reported {
            tracing::error!(cause, "this event type is not being copied");
            reported = cause;
        }
        if once {
            return Err(error.context(format!("event type {}", ends[0].address.name())));
        }
        let pause = if is_transient(&error) {
            OUTAGE_PAUSE
        } else {
            FAILURE_PAUSE
        };
        tokio::select! {
            () = signals.next() => return Ok(()),
            // A new start may not notice the lost events again.
            () = sleep(pause), if !error.is::<Conflict>() => {}
        }
    }
}
