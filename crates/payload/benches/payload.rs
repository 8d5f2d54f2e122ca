//! Microbenchmarks of the work on each event: `cargo bench --bench payload`. Each round is a batch of 100.
//!
//! `RIONI_BENCH_SCHEMA` and `RIONI_BENCH_EVENTS` name another schema and its events, one on each line.

use std::{env, fs, hint::black_box, sync::LazyLock};

use bytes::Bytes;
use divan::Bencher;
use jsonschema::json::JsonText;
use rioni_model::{cursor::Position, event_type::EventType, timestamp::Timestamp};
use rioni_payload::{
    batch::{
        self, BatchKind, Context,
        scan::{NO_LIMITS, ScannedBatch},
    },
    cloud_events::{self, Form, Origin},
    filter::Filter,
    schema::{Schema, TypeSettings, Validator, avro},
};
use serde_json::{Value, json};

/// The server's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EVENTS: usize = 100;
const NOW: &str = "2025-02-03T04:05:06.070Z";
const FILTER: &str = "event.metadata.occurred_at > '2024'";

struct Sample {
    event_type: EventType,
    validator: Validator,
    body: Bytes,
    /// As they are stored.
    events: Vec<Bytes>,
}

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let read =
        |name, own: &str| env::var(name).map_or(own.into(), |it| fs::read_to_string(it).unwrap());
    let schema = read(
        "RIONI_BENCH_SCHEMA",
        include_str!("../../../bench/order-schema.json"),
    );
    let events = read(
        "RIONI_BENCH_EVENTS",
        include_str!("../../../bench/order-event.json"),
    );
    let events = serde_json::Deserializer::from_str(&events).into_iter::<Value>();
    let mut events = Vec::from_iter(events.map(Result::unwrap));
    for event in &mut events {
        event["metadata"] = json!({"eid": uuid::Uuid::new_v4(), "occurred_at": NOW});
    }
    let event_type: EventType = serde_json::from_value(json!({
        "name": "shop.order", "owning_application": "shop", "category": "business",
        "enrichment_strategies": [], "partition_strategy": "random", "partition_count": 8,
        "partition_key_fields": [], "ordering_key_fields": [], "ordering_instance_ids": [],
        "cleanup_policy": "delete", "compatibility_mode": "forward",
        "schema": {"type": "json_schema", "schema": schema, "version": "1.0.0", "created_at": NOW},
        "options": {"retention_time": 1000}, "annotations": {}, "labels": {},
        "created_at": NOW, "updated_at": NOW,
    }))
    .unwrap();
    let schema = Schema::parse_new(&schema, None, None).unwrap();
    let mut sample = Sample {
        validator: schema.compile(TypeSettings::of(&event_type)).unwrap(),
        event_type,
        body: json!(Vec::from_iter(events.iter().cycle().take(EVENTS)))
            .to_string()
            .into(),
        events: Vec::new(),
    };
    let records = sample.prepare().records.into_iter();
    sample.events = records.filter_map(|record| record.value).collect();
    sample
});

impl Sample {
    fn prepare(&self) -> batch::Prepared {
        let context = Context {
            event_type: &self.event_type,
            schema: Some((self.event_type.schema.version, &self.validator)),
            limits: NO_LIMITS,
            kind: BatchKind::Events,
            flow_id: "flow",
            trace: None,
            published_by: "shop",
            may_own: &|_, _| true,
            charge: &|_| true,
            received_at: Timestamp::from_millis(0),
        };
        batch::prepare(&self.body, &context).unwrap()
    }

    fn scan(&self) -> ScannedBatch<'_> {
        ScannedBatch::scan(&self.body, NO_LIMITS).unwrap()
    }

    fn origin(&self) -> Origin<'_> {
        Origin {
            event_type: &self.event_type.name,
            partition: 0,
            position: Position {
                timeline: 1,
                offset: 7,
            },
            appended_at_ms: 0,
            replay_of: None,
        }
    }

    fn each<T>(&self, work: impl Fn(&Bytes) -> T) {
        self.events
            .iter()
            .for_each(|event| drop(black_box(work(event))));
    }
}

fn main() {
    LazyLock::force(&SAMPLE);
    divan::main();
}

#[divan::bench]
fn scanner() -> ScannedBatch<'static> {
    SAMPLE.scan()
}

#[divan::bench]
fn validator_with_table(bencher: Bencher) {
    let batch = SAMPLE.scan();
    bencher.bench(|| {
        for event in batch.events() {
            SAMPLE.validator.check_scanned(event.tape().root()).unwrap();
        }
    });
}

/// With the parse that it needs.
#[divan::bench]
fn validator_without_table(bencher: Bencher) {
    let batch = SAMPLE.scan();
    bencher.bench(|| {
        for event in batch.events() {
            let document = JsonText::parse(event.text.as_bytes()).unwrap();
            SAMPLE.validator.check(document.root()).unwrap();
        }
    });
}

/// Scanning, validating, partitioning and enriching.
#[divan::bench]
fn whole_batch() -> batch::Prepared {
    SAMPLE.prepare()
}

#[divan::bench]
fn encoder_of_cloud_events() {
    SAMPLE.each(|event| cloud_events::structured(event, &SAMPLE.origin()));
}

#[divan::bench]
fn encoder_of_avro_envelopes() {
    SAMPLE.each(|event| avro::to_datum(event, &SAMPLE.origin()).unwrap());
}

#[divan::bench]
fn decoder_of_cloud_events(bencher: Bencher) {
    let wrapped = SAMPLE.events.iter().map(|event| {
        let mut data: Value = serde_json::from_slice(event).unwrap();
        let metadata = data.as_object_mut().unwrap().shift_remove("metadata").unwrap();
        json!({"specversion": "1.0", "id": metadata["eid"], "source": "/shop", "type": "order", "time": NOW, "data": data})
    });
    let body = Value::from_iter(wrapped).to_string();
    let now = Timestamp::from_millis(0);
    bencher.bench(|| {
        cloud_events::usual_batch(&Form::Batch, body.as_bytes(), now, NO_LIMITS).unwrap()
    });
}

#[divan::bench]
fn filter_on_the_tape(bencher: Bencher) {
    let filter = Filter::compile(FILTER).unwrap();
    bencher.bench(|| SAMPLE.each(|event| filter.quick_verdict(event).unwrap()));
}

#[divan::bench]
fn filter_by_cel(bencher: Bencher) {
    let filter = Filter::compile(FILTER).unwrap();
    bencher.bench(|| SAMPLE.each(|event| filter.matches(event).unwrap()));
}
