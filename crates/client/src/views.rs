//! Replies as the server sent them, with typed access to their members.
//!
//! A Nakadi, or a Rioni of another release, may lack a member, add one, or use an enum value that is
//! unknown here. So a view keeps the whole JSON, and a member that is absent or of another type
//! reads as empty.

use rioni_api::PublishingStatus;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) fn read<'a, T: Deserialize<'a> + Default>(json: &'a Value) -> T {
    T::deserialize(json).unwrap_or_default()
}

macro_rules! views {
    ($($(#[$doc:meta])* $name:ident { $($member:ident: $kind:ty = $([$key:literal])+,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name {
            pub json: Value,
        }

        impl $name {
            $(pub fn $member(&self) -> $kind {
                read(&self.json$([$key])+)
            })*
        }
    )*};
}

views! {
    /// An event type's definition. It can be edited and sent back without losing a member.
    EventType {
        name: &str = ["name"],
        owning_application: &str = ["owning_application"],
        category: Option<&str> = ["category"],
        schema: Schema = ["schema"],
        partition_count: Option<u64> = ["partition_count"],
        partition_strategy: Option<&str> = ["partition_strategy"],
        partition_key_fields: Vec<Value> = ["partition_key_fields"],
        partition_hash: Option<&str> = ["partition_hash"],
        source_topic: Option<&str> = ["source"]["topic"],
        read_parallelism: Option<u64> = ["default_statistic"]["read_parallelism"],
        write_parallelism: Option<u64> = ["default_statistic"]["write_parallelism"],
        cleanup_policy: &str = ["cleanup_policy"],
        compatibility_mode: Option<&str> = ["compatibility_mode"],
        compatibility_rule: Option<&str> = ["compatibility_rule"],
        retention_ms: Option<i64> = ["options"]["retention_time"],
        created_at: Option<&str> = ["created_at"],
    }
    /// One version of an event type's schema.
    Schema {
        kind: &str = ["type"],
        version: Option<&str> = ["version"],
        text: &str = ["schema"],
        draft: Option<&str> = ["draft"],
    }
    /// What became of one event of a batch.
    EventOutcome {
        status: Option<PublishingStatus> = ["publishing_status"],
        detail: Option<&str> = ["detail"],
    }
    /// A cursor that the server gave, and that goes back to it unchanged.
    StreamCursor {
        event_type: &str = ["event_type"],
        partition: &str = ["partition"],
        offset: &str = ["offset"],
    }
    /// A subscription's definition. Only a webhook that has just been created shows its secret.
    Subscription {
        id: &str = ["id"],
        owning_application: &str = ["owning_application"],
        consumer_group: &str = ["consumer_group"],
        event_types: Vec<&str> = ["event_types"],
        delivery_mode: Option<&str> = ["delivery"]["mode"],
        secret: Option<&str> = ["secret"],
        created_at: &str = ["created_at"],
        health: Health = ["health"],
    }
    /// How a subscription is doing. It is empty unless a listing was asked for it, and the server can tell.
    Health {
        state: Option<&str> = ["state"],
        cause: Option<&str> = ["cause"],
        unconsumed_events: Option<i64> = ["unconsumed_events"],
        oldest_waiting_seconds: Option<i64> = ["oldest_waiting_seconds"],
        dead_letters: Option<i64> = ["dead_letters"],
        last_commit_at: Option<&str> = ["last_commit_at"],
        last_asked_at: Option<&str> = ["last_asked_at"],
    }
    /// What a reset would do. Unless it is exact, the numbers are upper bounds.
    ResetPlan {
        replayed: i64 = ["replayed"],
        skipped: i64 = ["skipped"],
        is_exact: bool = ["exact"],
        moves: Vec<PlannedMove> = ["items"],
    }
    PlannedMove {
        cursor: StreamCursor = ["cursor"],
        replayed: i64 = ["replayed"],
        skipped: i64 = ["skipped"],
    }
    WebhookSecret {
        secret: &str = ["secret"],
    }
    /// A subscription's stats. Only a queue or a webhook has `delivery`.
    Stats {
        event_types: Vec<EventTypeStats> = ["items"],
        delivery: Option<DeliveryStats> = ["delivery"],
    }
    EventTypeStats {
        event_type: &str = ["event_type"],
        partitions: Vec<PartitionStats> = ["partitions"],
    }
    PartitionStats {
        partition: &str = ["partition"],
        state: &str = ["state"],
        stream_id: &str = ["stream_id"],
        unconsumed_events: Option<i64> = ["unconsumed_events"],
        consumer_lag_seconds: Option<i64> = ["consumer_lag_seconds"],
        lost_events: Option<i64> = ["lost_events"],
        filter_failures: Option<i64> = ["filter_failures"],
        last_filter_failure: &str = ["last_filter_failure"],
        invalid_records: Option<i64> = ["invalid_records"],
        last_invalid_record: &str = ["last_invalid_record"],
    }
    DeliveryStats {
        open_events: Option<u64> = ["open_events"],
        leased_events: Option<u64> = ["leased_events"],
        waiting_events: Option<u64> = ["waiting_events"],
        secrets_encrypted: Option<bool> = ["secrets_encrypted"],
        paused: Option<&str> = ["paused"],
        held_up: Option<&str> = ["held_up"],
        last_failure: Option<DeliveryFailure> = ["last_failure"],
    }
    WebhookAttempt {
        at: &str = ["at"],
        accepted: bool = ["accepted"],
        status: Option<u16> = ["status"],
        duration_ms: Option<u32> = ["duration_ms"],
        cause: &str = ["cause"],
        events: Option<u32> = ["events"],
        attempt: Option<u32> = ["attempt"],
        cursor: StreamCursor = ["cursor"],
    }
    /// What a replay of dead letters has done.
    Replayed {
        replayed: u64 = ["replayed"],
        passed_over: u64 = ["passed_over"],
        reasons: Vec<PassedOver> = ["reasons"],
        filter_failures: u64 = ["filter_failures"],
    }
    PassedOver {
        id: &str = ["id"],
        reason: &str = ["reason"],
    }
    Discarded {
        discarded: u64 = ["discarded"],
        filter_failures: u64 = ["filter_failures"],
    }
    /// A dead letter without its event.
    LetterFacts {
        id: &str = ["id"],
        event_type: &str = ["event_type"],
        partition: &str = ["partition"],
        offset: &str = ["offset"],
        reason: &str = ["reason"],
        parked_at: &str = ["parked_at"],
        replayed_at: &str = ["replayed_at"],
    }
    DeliveryFailure {
        at: &str = ["at"],
        attempt: Option<u32> = ["attempt"],
        cause: &str = ["cause"],
    }
}

impl EventType {
    pub fn set(&mut self, member: &str, value: impl Serialize) {
        self.json[member] = json!(value);
    }

    pub fn is_compacted(&self) -> bool {
        let policy = self.cleanup_policy().to_ascii_lowercase();
        policy.starts_with("compact")
    }
}

impl Schema {
    /// A stored version, in the form in which another bus reads it as this one does.
    pub fn for_another_bus(mut self) -> Self {
        if self.kind() == "json_schema" && self.draft().is_none() {
            self.json["draft"] = "nakadi".into();
        }
        self
    }
}

impl Subscription {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.json["annotations"][key].as_str()
    }
}

impl Stats {
    /// Each partition with its event type's name, in numeric order.
    pub fn partitions(&self) -> Vec<(String, PartitionStats)> {
        let mut all = Vec::new();
        for of in self.event_types() {
            all.extend(std::iter::repeat(of.event_type().to_owned()).zip(of.partitions()));
        }
        all.sort_by_key(|(name, stats)| (name.clone(), stats.partition().parse::<u32>().ok()));
        all
    }
}

impl StreamCursor {
    pub(crate) fn partition_key(&self) -> (String, String) {
        (self.event_type().to_owned(), self.partition().to_owned())
    }
}

impl std::fmt::Display for StreamCursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (event_type, partition) = self.partition_key();
        write!(f, "{event_type}/{partition}/{}", self.offset())
    }
}
