//! Black-box tests: they start the real binary and use it over HTTP. Run them with `scripts/test`.

#[macro_use]
mod support;

mod api_document;
mod async_api;
mod authentication;
mod authorization;
mod avro;
mod cleanup;
mod cloud_events;
mod cluster;
mod command_line;
mod console;
mod cursors;
mod data_directory;
mod drafts;
mod dry_runs;
mod durability;
mod evolution;
mod failover;
mod filters;
mod generated;
mod idempotency;
mod impact;
mod kafka_topics;
mod lag;
mod lifecycle;
mod limits;
mod metrics;

mod operation;
mod overload;
mod partitioning;
mod problems;
mod prometheus;
mod publishing;
mod readers;
mod registry;
mod registry_rules;
mod registry_updates;
mod relay;
mod request_bodies;
mod rules;
mod schemas;
mod server_sent_events;
mod streaming;
mod subscriptions;
mod timelines;
mod tour;
mod transport;
mod validation;
mod warnings;
mod wire_rules;
