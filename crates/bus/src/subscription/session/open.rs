//! Admitting a stream to a subscription.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use rioni_api::{EventFormat, FlowParameters, PartitionDraft, StreamParameters, Until};
use rioni_model::{
    cursor::partition_number,
    errors::{FieldErrors, Invalid},
    id::{StreamId, SubscriptionId},
    quoted,
    rights::Rights,
    subscription::{
        OnFilterFailure, PartitionKey, Subscription,
        assignment::{AdmissionError, Member, admit},
        dead_letter::Policy,
    },
};
use rioni_payload::{PayloadFormat, filter::Filter, schema::avro::Rendering};
use rioni_store::AssignmentTx;
use tokio::time::Instant;

use super::{
    MAX_UNATTENDED_GRACE, Session, Sessions,
    ends::Goal,
    schedule::{Schedule, StreamRules},
    sources::Sources,
};
use crate::{
    stream::{
        encoder::Encoder,
        ends::Ends,
        pace::{Pace, positive},
        sink::Framing,
        viewer::Viewer,
    },
    subscription::{OpenError, Operation, Result, SubscriptionError, begin_assignment},
};

const DEFAULT_UNCOMMITTED: i32 = 10;
/// A stream remembers the position of each uncommitted event.
const MAX_UNCOMMITTED: i32 = 1_000_000;
const DEFAULT_COMMIT_SECONDS: u32 = 60;
const MAX_COMMIT_SECONDS: u32 = 3600;

/// A stream whose request is in order, and that has no slot yet.
pub struct CheckedStream {
    subscription: Subscription,
    viewer: Viewer,
    rules: StreamRules,
    member: Member,
    until: Option<Until>,
}

impl CheckedStream {
    fn new(
        subscription: Subscription,
        (rights, payload, format): (Rights, PayloadFormat, EventFormat),
        rules: StreamRules,
        claims: Vec<PartitionKey>,
    ) -> Result<Self> {
        let filter = subscription.filter.as_deref().map(Filter::compile);
        let filter =
            (filter.transpose()).map_err(|rule| Invalid(format!("Field \"filter\" {rule}")))?;
        let encoder = Encoder::choose(payload, format, filter.is_some(), &rights)?;
        let viewer = Viewer {
            rights,
            subscription: Some(subscription.id),
            filter,
            parks_failures: subscription.on_filter_failure == OnFilterFailure::Park,
            takes_any_record: subscription.delivery.is_some(),
            shows_tombstones: false,
            encoder,
            rendering: Rendering::asked(subscription.logical_types),
        };
        let id = StreamId::random();
        Ok(Self {
            subscription,
            viewer,
            rules,
            member: Member { id, claims },
            until: None,
        })
    }

    fn fits(&self, assignment: &AssignmentTx<'_>) -> Result<(), OpenError> {
        if assignment.reset.is_some() {
            return Err(SubscriptionError::Resetting.into());
        }
        if self.subscription.delivery.is_some() && !assignment.members.is_empty() {
            return Err(OpenError::Admission(AdmissionError::Full(1)));
        }
        let admit = |members: &[Member]| admit(members, &assignment.ownerships, &self.member);
        let Err(refusal) = admit(&assignment.members) else {
            return Ok(());
        };
        let (closing, staying): (Vec<_>, Vec<_>) = (assignment.members.iter().cloned())
            .partition(|member| assignment.closing.contains(&member.id));
        let is_in_the_way = |member: &&Member| match &refusal {
            AdmissionError::Claimed(key) => member.claims.contains(key),
            AdmissionError::Full(_) => true,
        };
        let in_grace = closing.iter().find(is_in_the_way);
        Err(match in_grace.filter(|_| admit(&staying).is_ok()) {
            Some(member) => OpenError::InGrace {
                refusal,
                subscription: self.subscription.id,
                stream: member.id,
            },
            None => OpenError::Admission(refusal),
        })
    }
}

impl Sessions {
    /// Checks the parameters and the rights, and changes nothing.
    pub async fn check(
        &self,
        id: SubscriptionId,
        rights: Rights,
        (pacing, framing): (StreamParameters, Framing),
        flow: FlowParameters,
        claims: Vec<PartitionDraft>,
    ) -> Result<CheckedStream> {
        let mut rules = rules(flow, pacing, self.streams.buffer_bytes)?;
        let subscription = self.access.get_for(id, &rights, Operation::Stream).await?;
        // A replica stream sends records, which cannot be parked.
        rules.policy = Policy::of(&subscription.annotations)
            .ok()
            .flatten()
            .filter(|_| !rules.is_eager);
        let payload = framing.payload();
        for name in subscription
            .event_types
            .iter()
            .filter(|_| !payload.is_json())
        {
            if self
                .streams
                .registry
                .load(name)
                .await?
                .event_type
                .schema
                .kind
                != payload.schema_type()
            {
                return Err(Invalid(format!(
                    "EventType \"{name}\" has no {payload:?} schema, so it can only be read as JSON."
                ))
                .into());
            }
        }
        let claims = self.claims(&subscription, claims).await?;
        let reader = (rights, payload, pacing.format());
        let mut checked = CheckedStream::new(subscription, reader, rules, claims)?;
        if let Some(logical_types) = pacing.logical_types {
            checked.viewer.rendering = Rendering::asked(logical_types);
        }
        checked.viewer.shows_tombstones = pacing.tombstones == Some(true);
        checked.until = pacing.until;
        Ok(checked)
    }

    /// Refuses what [`Self::open`] would, but takes no slot and leaves the start unfixed.
    pub async fn check_room(&self, checked: &CheckedStream) -> Result<(), OpenError> {
        self.require_within_log(&checked.subscription).await?;
        let assignment = begin_assignment(&self.store, checked.subscription.id).await?;
        match assignment.ownerships.is_empty() {
            true => Ok(()),
            false => checked.fits(&assignment),
        }
    }

    /// The one stream of a queue or a webhook, which reads with its principal's rights.
    pub(in crate::subscription) async fn open_for_delivery(
        self: &Arc<Self>,
        subscription: Subscription,
        rights: Rights,
        max_uncommitted: usize,
    ) -> Result<Session, OpenError> {
        let rules = StreamRules {
            pace: Pace::unhurried(max_uncommitted),
            max_uncommitted,
            commit_timeout: Duration::ZERO,
            grace: Duration::ZERO,
            timespan_ms: None,
            policy: None,
            buffer_bytes: self.streams.buffer_bytes,
            is_eager: false,
        };
        let reader = (rights, PayloadFormat::Json, EventFormat::Plain);
        let has_time = (subscription.delivery.iter())
            .any(|delivery| delivery.scheduling().not_before.is_some());
        let mut checked = CheckedStream::new(subscription, reader, rules, Vec::new())?;
        // The window reads a time from this form. Each event is converted again when it is leased.
        if has_time {
            checked.viewer.rendering = Rendering::Readable;
        }
        self.open(checked).await
    }

    /// Takes the stream's slot.
    pub async fn open(self: &Arc<Self>, checked: CheckedStream) -> Result<Session, OpenError> {
        let id = checked.subscription.id;
        let stream = checked.member.id;
        self.cursors.fix_start(&checked.subscription).await?;
        self.require_within_log(&checked.subscription).await?;
        let goal = match checked.until {
            Some(until) => Some(Box::pin(self.goal(&checked, until)).await?),
            None => None,
        };

        let term = self.streams.registry.membership.stream_term().ok_or(
            SubscriptionError::Unavailable("This node has lost touch with the store"),
        )?;
        // Before the row exists: the poll ends every stream of this node that has no mailbox.
        let inbox = self.mailboxes.open(id, stream);
        if self.is_leaving.load(Ordering::SeqCst) {
            return Err(SubscriptionError::Unavailable("This node is stopping").into());
        }
        let mut assignment = begin_assignment(&self.store, id).await?;
        checked.fits(&assignment)?;
        let CheckedStream {
            subscription,
            viewer,
            rules,
            member,
            ..
        } = checked;
        let node = self.streams.registry.membership.node();
        let batch_limit = rules.pace.batch_limit.min(rules.max_uncommitted);
        assignment
            .add_member(member, node, (batch_limit, rules.pace.flush_interval()))
            .await?;
        assignment.save().await?;
        let names = subscription.event_types.iter();
        let counted = names.filter_map(|name| self.streams.registry.count_consumer(name));
        Ok(Session {
            sessions: self.clone(),
            subscription: id,
            id: stream,
            inbox,
            term,
            viewer: Arc::new(viewer),
            schedule: Schedule::new(rules, Instant::now()),
            sources: Sources::new(),
            goal,
            revision: 0,
            heartbeats: 0,
            rights_checked_at: None,
            closing: None,
            next_skip_at: Instant::now(),
            omissions: Vec::new(),
            _counted: counted.collect(),
            definition: Box::new(subscription),
        })
    }

    async fn goal(&self, checked: &CheckedStream, until: Until) -> Result<Goal> {
        // With the type of replayed events, if there have been any.
        let progress = self.store.progress(checked.subscription.id).await?;
        let names = BTreeSet::from_iter(progress.into_iter().map(|row| row.key.event_type));
        Ok(Goal {
            ends: Ends::of(&self.streams, Vec::from_iter(names), until).await?,
            claims: checked.member.claims.clone(),
        })
    }

    async fn claims(
        &self,
        subscription: &Subscription,
        drafts: Vec<PartitionDraft>,
    ) -> Result<Vec<PartitionKey>> {
        let refuse = |rule: String| Invalid(format!("Field \"partitions\" {rule}"));
        let mut keys = BTreeSet::new();
        for PartitionDraft {
            event_type,
            partition,
        } in drafts
        {
            let (name, partition) = event_type.zip(partition).ok_or_else(|| {
                refuse("needs event_type and partition in every entry".to_owned())
            })?;
            let name = subscription.event_type(&name).ok_or_else(|| {
                refuse(format!(
                    "names {}, which is not part of the subscription",
                    quoted(&name)
                ))
            })?;
            let loaded = self
                .streams
                .registry
                .load_covering(name, partition.parse().unwrap_or(0))
                .await?;
            let key = PartitionKey {
                event_type: name.clone(),
                partition: partition_number(&partition, loaded.event_type.partition_count)?,
            };
            if let Some(key) = keys.replace(key) {
                return Err(refuse(format!("lists {key} twice")).into());
            }
        }
        Ok(keys.into_iter().collect())
    }

    /// Only a log that has lost data, or a store restored from a backup, can fail this.
    async fn require_within_log(&self, subscription: &Subscription) -> Result<(), OpenError> {
        for row in self.store.progress(subscription.id).await? {
            let (name, partition) = (&row.key.event_type, row.key.partition);
            let loaded = self.streams.registry.load_covering(name, partition).await?;
            if loaded.known_to_reach(partition, row.committed) {
                continue;
            }
            let extents = self.streams.all_extents(&loaded).await?;
            if extents
                .extent(&partition.to_string())?
                .reached(row.committed)
                .is_err()
            {
                return Err(OpenError::AheadOfLog(row.key));
            }
        }
        Ok(())
    }
}

fn rules(
    flow: FlowParameters,
    pacing: StreamParameters,
    buffer_bytes: usize,
) -> Result<StreamRules, Invalid> {
    let mut errors = FieldErrors::default();
    let pace = Pace::new(pacing, &mut errors);
    let max_uncommitted = flow.max_uncommitted_events.unwrap_or(DEFAULT_UNCOMMITTED);
    errors.require(
        max_uncommitted >= 1,
        "max_uncommitted_events",
        "must be at least 1",
    );
    let commit_seconds = positive("commit_timeout", flow.commit_timeout, &mut errors)
        .unwrap_or(DEFAULT_COMMIT_SECONDS);
    errors.require(
        commit_seconds <= MAX_COMMIT_SECONDS,
        "commit_timeout",
        format_args!("must be at most {MAX_COMMIT_SECONDS} seconds"),
    );
    let timespan_ms = positive("batch_timespan", flow.batch_timespan, &mut errors)
        .map(|seconds| i64::from(seconds) * 1000);
    let grace = flow
        .grace_seconds
        .map_or(Some(MAX_UNATTENDED_GRACE), |seconds| {
            let asked = Duration::from_secs(u64::try_from(seconds).ok()?);
            (asked <= MAX_UNATTENDED_GRACE).then_some(asked)
        });
    errors.require(
        grace.is_some(),
        "grace_seconds",
        format_args!("must be from 0 to {}", MAX_UNATTENDED_GRACE.as_secs()),
    );
    errors.finish_with(Some(StreamRules {
        grace: grace.unwrap_or_default(),
        pace,
        max_uncommitted: max_uncommitted.min(MAX_UNCOMMITTED).unsigned_abs() as usize,
        commit_timeout: Duration::from_secs(commit_seconds.into()),
        timespan_ms,
        policy: None,
        buffer_bytes,
        is_eager: pacing.format() == EventFormat::Replica,
    }))
}
