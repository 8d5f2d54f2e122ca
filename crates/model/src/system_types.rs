//! The event types that the bus itself writes to. Their names are Nakadi's.

use serde_json::{Value, json};

use super::{draft::EventTypeDraft, name::EventTypeName};

const DAY_MS: i64 = 86_400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemType {
    /// Announces parked events.
    DeadLetterQueue,
    /// Carries replayed events, each addressed to one subscription.
    Redrive,
    AuditLog,
}

impl SystemType {
    pub fn named(name: &EventTypeName) -> Option<Self> {
        [Self::DeadLetterQueue, Self::Redrive, Self::AuditLog]
            .into_iter()
            .find(|known| known.is(name))
    }

    pub fn text(self) -> &'static str {
        match self {
            Self::DeadLetterQueue => "nakadi.dead.letter.queue",
            Self::Redrive => "nakadi.dead.letter.redrive",
            Self::AuditLog => "nakadi.audit.log",
        }
    }

    pub fn name(self) -> EventTypeName {
        self.text().parse().expect("a valid name")
    }

    pub fn is(self, name: &EventTypeName) -> bool {
        name.as_str() == self.text()
    }

    pub fn draft(self) -> EventTypeDraft {
        let text = json!({"type": "string"});
        let (category, days, schema) = match self {
            Self::DeadLetterQueue => (
                "business",
                1,
                json!({
                    "properties": {
                        "subscription_id": text, "event_type": text, "partition": text, "offset": text,
                        "error": {"type": "object", "properties": {"message": text}},
                        "event": {"type": "object"},
                    },
                    "required": ["subscription_id", "event_type", "partition", "offset", "error"],
                }),
            ),
            Self::Redrive => ("undefined", 4, json!({})),
            Self::AuditLog => (
                "data",
                4,
                json!({
                    "properties": {
                        "resource_type": text, "resource_id": text, "user": text, "user_hash": text,
                        "previous_object": {"type": "object"}, "previous_text": text,
                        "new_object": {"type": "object"}, "new_text": text,
                    },
                    "required": ["resource_type", "resource_id", "user", "user_hash"],
                }),
            ),
        };
        let enrichment = if category == "undefined" {
            json!([])
        } else {
            json!(["metadata_enrichment"])
        };
        let mut draft: Value = json!({
            "name": self.text(),
            "owning_application": "rioni",
            "category": category,
            "enrichment_strategies": enrichment,
            "partition_count": 1,
            "options": {"retention_time": days * DAY_MS},
            "schema": {"type": "json_schema", "schema": schema.to_string()},
        });
        if self == Self::AuditLog {
            draft["partition_strategy"] = json!("hash");
            draft["partition_key_fields"] = json!(["resource_id"]);
        }
        serde_json::from_str(&draft.to_string()).expect("a valid draft")
    }
}
