//! Keeps a standby at the target for each of the source's subscriptions to the event type.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use anyhow::{bail, ensure};
use futures_util::{StreamExt, stream};
use rioni_api::{SourceCursor, StandbyProgress, StandbyReport};
use rioni_client::{ClientError, EventTypeClient, views::Subscription};
use rioni_model::{replica::position, subscription::standby::STANDS_IN_FOR};
use rioni_terminal::exit::{Conflict, Usage};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{metrics::Metrics, peer::Peer, reader::APPLICATION};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const SUBSCRIPTIONS_AT_ONCE: usize = 8;
/// A standby whose original stands still is looked at in every so many rounds, in case it was deleted or read.
const IDLE_ROUNDS: u32 = 10;
const STATES: [&str; 5] = ["in_step", "catching_up", "held", "taken_over", "failed"];

pub struct Standbys {
    source: EventTypeClient,
    target: EventTypeClient,
    origin: String,
    position_name: String,
    interval: Duration,
    metrics: Arc<Metrics>,
    /// By id.
    known: BTreeMap<String, Standby>,
}

#[derive(Clone, Default)]
struct Standby {
    state: State,
    /// What was last sent, with where the target's search ended.
    definition: Value,
    cursors: Vec<SourceCursor>,
    /// Whether the same request would change nothing, even once more events are copied.
    is_settled: bool,
    idle_rounds: u32,
}

#[derive(Clone, Default, PartialEq)]
enum State {
    InStep,
    #[default]
    CatchingUp,
    Held,
    TakenOver,
    Failed(String),
}

impl State {
    fn name(&self) -> &'static str {
        STATES[match self {
            Self::InStep => 0,
            Self::CatchingUp => 1,
            Self::Held => 2,
            Self::TakenOver => 3,
            Self::Failed(_) => 4,
        }]
    }

    fn of(report: &StandbyReport) -> Self {
        let any = |progress| report.items.iter().any(|it| it.progress == progress);
        match () {
            () if report.taken_over => Self::TakenOver,
            () if any(StandbyProgress::Searching) => Self::CatchingUp,
            () if any(StandbyProgress::Held) => Self::Held,
            () => Self::InStep,
        }
    }

    fn tell(&self, id: &str) {
        match self {
            Self::InStep => tracing::info!(subscription = id, "its standby is in step"),
            Self::CatchingUp => {}
            Self::Held => tracing::warn!(
                subscription = id,
                "its standby stays before an event that did not come from the source, so a consumer that moves would repeat the later ones"
            ),
            Self::TakenOver => tracing::warn!(
                subscription = id,
                "it is in use at the target, and does not follow the source; delete it there to have it follow"
            ),
            Self::Failed(cause) => {
                tracing::warn!(subscription = id, cause, "its standby is not in step")
            }
        }
    }
}

impl Standbys {
    pub fn new(
        ends: [&Peer; 2],
        (origin, position_name): (&str, &str),
        interval: Duration,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Usage> {
        let [Peer::Bus(source, Some(_)), Peer::Bus(target, Some(_))] = ends else {
            return Err(Usage("--sync-subscriptions needs a Rioni at both ends"));
        };
        let limited = |end: &EventTypeClient| {
            end.client
                .with_timeout(REQUEST_TIMEOUT)
                .event_type(&end.name)
        };
        Ok(Self {
            source: limited(source),
            target: limited(target),
            origin: origin.to_owned(),
            position_name: position_name.to_owned(),
            interval,
            metrics,
            known: BTreeMap::new(),
        })
    }

    /// Its failures never stop the events, which matter more.
    pub async fn keep_in_step(&mut self) -> Infallible {
        loop {
            if let Err(error) = self.round().await {
                let failed = State::Failed(error.to_string());
                if self.known.values().any(|it| it.state != failed) {
                    tracing::warn!(%error, "cannot list the source's subscriptions");
                }
                self.known
                    .values_mut()
                    .for_each(|it| (it.state, it.is_settled) = (failed.clone(), false));
                self.count();
            }
            sleep(if self.is_catching_up() {
                Duration::ZERO
            } else {
                self.interval
            })
            .await;
        }
    }

    /// For `--once`, after the last event.
    pub async fn conclude(&mut self) -> anyhow::Result<()> {
        self.known.values_mut().for_each(|it| it.is_settled = false);
        self.round().await?;
        while self.is_catching_up() {
            self.round().await?;
        }
        for (id, standby) in &self.known {
            if let State::Failed(cause) = &standby.state {
                bail!(Conflict(format!(
                    "the events are copied, but the subscription {id} is not: {cause}"
                )));
            }
        }
        Ok(())
    }

    fn is_catching_up(&self) -> bool {
        self.known.values().any(|it| it.state == State::CatchingUp)
    }

    async fn round(&mut self) -> Result<(), ClientError> {
        let all = self
            .source
            .client
            .list_subscriptions(None, Some(&self.source.name))
            .await?;
        let mut steps = Vec::new();
        for original in all
            .iter()
            .filter(|it| it.owning_application() != APPLICATION)
        {
            steps.push(self.step(original));
        }
        self.known = stream::iter(steps)
            .buffer_unordered(SUBSCRIPTIONS_AT_ONCE)
            .collect()
            .await;
        self.count();
        Ok(())
    }

    fn count(&self) {
        let count = |name| {
            self.known
                .values()
                .filter(|it| it.state.name() == name)
                .count()
        };
        *self.metrics.standbys.lock() = STATES.map(|name| (name, count(name))).into();
    }

    async fn step(&self, original: &Subscription) -> (String, Standby) {
        let id = original.id();
        let before = self.known.get(id).cloned().unwrap_or_default();
        let now = self
            .follow(original, &before)
            .await
            .unwrap_or_else(|error| Standby {
                state: State::Failed(format!("{error:#}")),
                is_settled: false,
                ..before.clone()
            });
        if now.state != before.state {
            now.state.tell(id);
        }
        (id.to_owned(), now)
    }

    async fn follow(&self, original: &Subscription, before: &Standby) -> anyhow::Result<Standby> {
        let (definition, mut cursors) = (self.definition(original), self.cursors(original).await?);
        for cursor in &mut cursors {
            let earlier = before
                .cursors
                .iter()
                .find(|it| it.partition == cursor.partition);
            let earlier = earlier.filter(|it| position(&it.offset) <= position(&cursor.offset));
            cursor.searched = earlier.and_then(|it| it.searched.clone());
        }
        let is_idle = before.state == State::TakenOver
            || (definition == before.definition && cursors == before.cursors);
        if before.is_settled && is_idle && before.idle_rounds < IDLE_ROUNDS {
            return Ok(Standby {
                idle_rounds: before.idle_rounds + 1,
                ..before.clone()
            });
        }
        let request = json!({
            "subscription": definition, "created_at": original.created_at(), "event_type": self.target.name,
            "source": self.position_name, "origin": self.origin, "cursors": cursors,
        });
        let report = self
            .target
            .client
            .subscription(original.id())
            .keep_standby(&request)
            .await;
        let is_unknown = |error: &ClientError| error.status().is_some_and(|it| it == 404);
        ensure!(
            !report.as_ref().is_err_and(is_unknown),
            "the target lacks the event type, or is of a release that keeps no standbys"
        );
        let report = report?;
        for cursor in &mut cursors {
            let found = report
                .items
                .iter()
                .find(|it| it.partition == cursor.partition);
            cursor.searched = found.and_then(|it| it.searched.clone());
        }
        let is_final =
            |progress| matches!(progress, StandbyProgress::InStep | StandbyProgress::Held);
        Ok(Standby {
            state: State::of(&report),
            is_settled: report.items.iter().all(|it| is_final(it.progress)),
            definition,
            cursors,
            idle_rounds: 0,
        })
    }

    /// With the event type's name at the target, and as a stream.
    fn definition(&self, original: &Subscription) -> Value {
        let name_there = |name| {
            if name == self.source.name {
                &*self.target.name
            } else {
                name
            }
        };
        let mut annotations = original.json["annotations"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        if let Some(mode) = original.delivery_mode().filter(|mode| *mode != "stream") {
            annotations.insert(STANDS_IN_FOR.to_owned(), mode.into());
        }
        let mut definition = original.json.as_object().cloned().unwrap_or_default();
        definition.remove("delivery");
        definition.insert("annotations".to_owned(), annotations.into());
        definition.insert(
            "event_types".to_owned(),
            original.event_types().into_iter().map(name_there).collect(),
        );
        definition.into()
    }

    /// One that has not started yet has none, and gets those before which it will not start.
    async fn cursors(&self, original: &Subscription) -> Result<Vec<SourceCursor>, ClientError> {
        let subscription = self.source.client.subscription(original.id());
        let cursor = |partition: &str, offset: &str| SourceCursor {
            partition: partition.to_owned(),
            offset: offset.to_owned(),
            searched: None,
        };
        let mut committed = subscription.cursors().await?;
        if committed.is_empty() && original.json["read_from"] == "end" {
            let ends = self.source.ends().await?;
            // It may have started before those were the ends.
            committed = subscription.cursors().await?;
            if committed.is_empty() {
                return Ok(ends
                    .iter()
                    .map(|(partition, offset)| cursor(partition, offset))
                    .collect());
            }
        }
        if committed.is_empty() {
            committed = serde_json::from_value(original.json["initial_cursors"].clone())
                .unwrap_or_default();
            committed.retain(|it| position(it.offset()).is_some());
        }
        let own = committed
            .iter()
            .filter(|it| it.event_type() == self.source.name);
        Ok(own.map(|it| cursor(it.partition(), it.offset())).collect())
    }
}
