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
}

impl SystemType {
    pub fn text(self) -> &'static str {
        match self {
            Self::DeadLetterQueue => "nakadi.dead.letter.queue",
            Self::Redrive => "nakadi.dead.letter.redrive",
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
        };
        let enrichment = if category == "undefined" {
            json!([])
        } else {
            json!(["metadata_enrichment"])
        };
        let draft: Value = json!({
            "name": self.text(),
            "owning_application": "rioni",
            "category": category,
            "enrichment_strategies": enrichment,
            "partition_count": 1,
            "options": {"retention_time": days * DAY_MS},
            "schema": {"type": "json_schema", "schema": schema.to_string()},
        });
        serde_json::from_str(&draft.to_string()).expect("a valid draft")
    }
}
