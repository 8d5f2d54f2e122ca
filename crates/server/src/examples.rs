//! Examples of replies for the API document, by the name of their schema.

use rioni_payload::schema::avro::Message;
use serde_json::{Value, json};

const TIME: &str = "2024-03-15T09:41:27.000Z";
const OFFSET: &str = "001-0001-000000000000000004";
const SUBSCRIPTION: &str = "038fc871-1d2c-4e2e-aa29-1579e8f2e71f";
const RECEIPT: &str = "17-2b5c91e07a4d3f68";
const EID: &str = "d765de34-09c0-4bbb-8b1e-7160a33a0791";

pub fn of(schema: &str) -> Option<Value> {
    let team = json!([{"data_type": "team", "value": "platform"}]);
    Some(match schema {
        "EventType" => json!({
            "name": "order.placed", "owning_application": "shop", "category": "business",
            "enrichment_strategies": ["metadata_enrichment"],
            "partition_strategy": "random", "partition_key_fields": [], "partition_count": 1,
            "cleanup_policy": "delete", "ordering_key_fields": [], "ordering_instance_ids": [],
            "schema": of("SchemaVersion"), "options": {"retention_time": 172_800_000},
            "compatibility_mode": "forward", "annotations": {}, "labels": {},
            "created_at": TIME, "updated_at": TIME,
        }),
        "SchemaVersion" => json!({
            "type": "json_schema", "schema": r#"{"properties":{"total":{"type":"number"}}}"#,
            "draft": "draft-04", "version": "1.0.0", "created_at": TIME,
        }),
        "Impact" => json!({
            "events_checked": 1000, "events_refused": 1,
            "refused_events": [of("RefusedEvent")], "broken_filters": [of("BrokenFilter")],
        }),
        "RefusedEvent" => {
            json!({"partition": "0", "offset": OFFSET, "detail": "#: \"total\" is a required property (required)"})
        }
        "BrokenFilter" => json!({"subscription_id": EID, "paths": ["event.total"]}),
        "SchemaPage" => json!({"items": [of("SchemaVersion")], "_links": {}}),
        "BatchSchema" => json!({"avro_schema": Message::PublishingBatch.schema(1), "version": "1"}),
        "BatchSchemas" => json!({"items": [of("BatchSchema")]}),
        "Compatibility" => json!({
            "compatible": true, "compatibility_mode": "forward", "validated_against_version": "1.0.0",
        }),

        "PublishItem" => json!({
            "eid": EID, "publishing_status": "failed", "step": "validating",
            "detail": "#/total: value is less than the minimum of 0 (minimum)", "partition": null,
        }),
        "ParkedEvent" => json!({"dead_letter_id": EID}),
        "Cursor" => json!({"partition": "0", "offset": OFFSET}),
        "Batch" => json!({"cursor": of("Cursor"), "events": [event()]}),
        "Partition" => json!({
            "partition": "0", "oldest_available_offset": "001-0001-000000000000000000",
            "newest_available_offset": OFFSET,
        }),
        "Distance" => json!({
            "initial_cursor": {"partition": "0", "offset": "001-0001-000000000000000001"},
            "final_cursor": of("Cursor"), "distance": 3,
        }),

        "Subscription" => json!({
            "id": SUBSCRIPTION, "owning_application": "billing", "event_types": ["order.placed"],
            "consumer_group": "default", "read_from": "begin", "initial_cursors": [],
            "annotations": {}, "labels": {}, "created_at": TIME, "updated_at": TIME,
        }),
        "SubscriptionPage" => json!({"items": [of("Subscription")], "_links": {}}),
        "SubscriptionCursor" => json!({
            "event_type": "order.placed", "partition": "0", "offset": OFFSET,
            "cursor_token": "b75c3102-98a4-4385-a5fd-b96f1d7872f2",
        }),
        "SubscriptionCursors" => json!({"items": [of("SubscriptionCursor")]}),
        "SubscriptionBatch" => json!({"cursor": of("SubscriptionCursor"), "events": [event()]}),
        "CommitResults" => {
            json!({"items": [{"cursor": of("SubscriptionCursor"), "result": "outdated"}]})
        }
        "SubscriptionStats" => json!({"items": [{
            "event_type": "order.placed",
            "partitions": [{"partition": "0", "state": "unassigned", "unconsumed_events": 5, "stream_id": ""}],
        }]}),
        "HealthReport" => json!({
            "health": {
                "state": "stalled", "measured_at": TIME, "unconsumed_events": 5, "oldest_waiting_seconds": 190, "dead_letters": 0,
                "cause": "A consumer is connected, but has not committed partition 0 for 3 min 10 s. 5 events are waiting, the oldest for 3 min 10 s. It probably hangs, or fails on the next batch.",
                "partitions": [{"event_type": "order.placed", "partition": "0"}],
            },
            "partitions": [{"event_type": "order.placed", "partition": "0", "batch_limit": 10}],
            "history": [{"at": TIME, "unconsumed_events": 5}],
        }),
        "Permissions" => {
            json!({"allowed": ["view"], "refused": {"delete": "This is refused while the feature disable_event_type_deletion is on."}})
        }
        "Publishers" => {
            json!({"items": [{"event_type": "order.placed", "name": "shop", "last_published_at": TIME}]})
        }
        "SearchResult" => json!({
            "items": [{"partition": "0", "offset": OFFSET, "appended_at": TIME, "event": event()}],
            "searched": 5, "remaining": 0, "rest": [], "filter_failures": 0,
        }),
        "DeadLetterPage" => json!({"_links": {}, "items": [{
            "id": "5c1f7a30-2b8e-4d69-a4c7-93e0d6b1f825", "subscription_id": SUBSCRIPTION,
            "event_type": "order.placed", "partition": "0", "offset": OFFSET,
            "reason": "Sent on its own 3 times and never committed", "parked_at": TIME, "event": event(),
        }]}),
        "Replayed" => json!({"replayed": 1}),
        "Discarded" => json!({"discarded": 1}),
        "WebhookAttempt" => webhook_attempt(),
        "WebhookAttempts" => json!({"items": [webhook_attempt()]}),
        "LeasedEvents" => json!({"items": [{
            "receipt": RECEIPT, "attempt": 1, "event": event(),
            "cursor": {"event_type": "order.placed", "partition": "0", "offset": OFFSET},
        }]}),
        "AckOutcomes" => json!({"items": [{"receipt": RECEIPT, "result": "done"}]}),
        "WebhookSecret" => json!({"secret": "whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}),

        "Authorization" => json!({"admins": team, "readers": team, "writers": team}),
        "IssuedTokens" => json!({"items": []}),
        "NewToken" => json!({
            "token": "rioni_0123", "id": "9f86d081884c", "name": "billing", "attributes": team,
            "created_at": "2026-01-02T03:04:05.000Z",
            "sha256": "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
        }),
        "Blacklist" => json!({
            "consumers": {"event_types": [], "apps": ["billing"]},
            "producers": {"event_types": ["order.placed"], "apps": []},
        }),
        "Storage" => json!({
            "id": "east", "storage_type": "kafka", "default": false,
            "kafka_configuration": {
                "bootstrap_servers": "kafka-1:9093", "secrets": {"sasl.password": "east-password"},
                "options": {"security.protocol": "sasl_ssl", "sasl.mechanism": "SCRAM-SHA-512", "sasl.username": "rioni"},
            },
        }),
        "Timeline" => json!({
            "id": "9d4b1e72-3c6a-4f05-8b27-e1a5c0d3f684", "event_type": "order.placed", "order": 1,
            "storage_id": "default", "topic": "rioni.order.placed.5f0c2a91be47", "created_at": TIME,
            "switched_at": TIME, "cleaned_up_at": null, "latest_position": null,
        }),
        "FeatureStates" => json!({"items": [{"feature": "audit_log_collection", "enabled": true}]}),
        _ => return None,
    })
}

fn event() -> Value {
    json!({"total": 19.95, "metadata": {
        "eid": EID, "occurred_at": TIME, "received_at": TIME, "event_type": "order.placed", "partition": "0",
        "version": "1.0.0", "flow_id": "JAh6xH4OQhCJ9PutIV_RYw", "published_by": "shop",
    }})
}

fn webhook_attempt() -> Value {
    json!({"at": "2024-04-11T12:06:31.120Z", "accepted": true, "status": 204, "duration_ms": 42, "events": 1, "attempt": 1})
}
