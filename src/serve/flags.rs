//! The flags of `rioni serve`. Each is also a variable, and none may ever be renamed.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::ensure;
use clap::{Args, builder::RangedU64ValueParser, value_parser};
use rioni_bus::{
    catalog::CatalogSettings,
    registry::{RegistrySettings, StorageSettings},
    subscription::{HealthSettings, SubscriptionSettings, WebhookSettings, WindowLimits},
};
use rioni_log::LogSettings;
use rioni_model::limits::{BatchLimits, RegistryLimits};
use rioni_schema_registry::SchemaRegistry;
use rioni_store::Leases;

use super::{auth_flags::AuthFlags, network_flags::NetworkFlags};

const MIB: usize = 1024 * 1024;
const HOUR_MS: u64 = 3_600_000;

#[derive(Args)]
pub struct Flags {
    /// Address and port to listen on
    #[arg(
        long,
        env = "RIONI_LISTEN",
        default_value = "127.0.0.1:8080",
        value_name = "ADDRESS"
    )]
    pub listen: String,
    #[command(flatten)]
    pub access: super::access_flags::AccessFlags,
    #[command(flatten)]
    pub storage: StorageFlags,
    #[command(flatten)]
    pub network: NetworkFlags,
    #[command(flatten)]
    pub auth: AuthFlags,
    #[command(flatten)]
    pub console: super::console_flags::ConsoleFlags,
    #[command(flatten)]
    pub event_types: EventTypeFlags,
    #[command(flatten)]
    pub sources: super::source_flags::SourceFlags,
    #[command(flatten)]
    pub limits: LimitFlags,
    #[command(flatten)]
    pub times: TimeFlags,
    #[command(flatten)]
    pub operation: super::operation_flags::OperationFlags,
    #[command(flatten)]
    pub metrics: super::metrics_flags::MetricsFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Storage")]
pub struct StorageFlags {
    /// Directory of the embedded store
    #[arg(
        long,
        env = "RIONI_DATA_DIR",
        default_value = "rioni-data",
        value_name = "DIR"
    )]
    pub data_dir: PathBuf,
    /// Postgres, as postgres://USER:PASSWORD@HOST:PORT/DATABASE
    #[arg(
        long,
        env = "RIONI_DATABASE_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub database_url: Option<String>,
    /// A file that holds the database URL
    #[arg(
        long,
        env = "RIONI_DATABASE_URL_FILE",
        hide_env_values = true,
        value_name = "FILE"
    )]
    pub database_url_file: Option<PathBuf>,
    /// Connections to Postgres from this node
    #[arg(long, env = "RIONI_DATABASE_CONNECTIONS", default_value_t = 10, value_parser = value_parser!(u32).range(3..=1000), value_name = "N")]
    pub database_connections: u32,
    /// Kafka's bootstrap servers, as HOST:PORT[,HOST:PORT...]
    #[arg(long, env = "RIONI_KAFKA_BROKERS", value_name = "LIST")]
    pub kafka_brokers: Option<String>,
    /// A librdkafka setting; may be repeated. In the variable, one on each line
    #[arg(
        long,
        env = "RIONI_KAFKA_OPTION",
        hide_env_values = true,
        value_delimiter = '\n',
        value_name = "KEY=VALUE"
    )]
    pub kafka_option: Vec<String>,
    /// A file of librdkafka settings, one KEY=VALUE on each line. --kafka-option overrides them
    #[arg(
        long,
        env = "RIONI_KAFKA_OPTIONS_FILE",
        hide_env_values = true,
        value_name = "FILE"
    )]
    pub kafka_options_file: Option<PathBuf>,
    /// The start of every topic's name
    #[arg(long, env = "RIONI_KAFKA_TOPIC_PREFIX", default_value = "rioni", value_parser = topic_prefix, value_name = "TEXT")]
    pub kafka_topic_prefix: String,
    /// Copies of each new partition [default: 3, or the number of brokers if that is less]
    #[arg(long, env = "RIONI_KAFKA_REPLICATION_FACTOR", value_parser = value_parser!(u16).range(1..), value_name = "N")]
    pub kafka_replication_factor: Option<u16>,
    /// Copies that must have an event before it is acknowledged [default: 2 from three copies up, else 1]
    #[arg(long, env = "RIONI_KAFKA_MIN_INSYNC_REPLICAS", value_parser = value_parser!(u16).range(1..), value_name = "N")]
    pub kafka_min_insync_replicas: Option<u16>,
    /// A setting for every topic, in place of Rioni's own; KEY= leaves it to the broker. May be repeated. In the variable, separated by spaces
    #[arg(long, env = "RIONI_KAFKA_TOPIC_SETTING", value_delimiter = ' ', value_parser = topic_setting, value_name = "KEY=[VALUE]")]
    pub kafka_topic_setting: Vec<(String, Option<String>)>,
    /// Kafka consumers that follow the newest events
    #[arg(long, env = "RIONI_KAFKA_TAIL_CONSUMERS", default_value_t = 2, value_parser = up_to(64), value_name = "N")]
    pub kafka_tail_consumers: usize,
    /// Kafka consumers that readers of older events share
    #[arg(long, env = "RIONI_KAFKA_CATCH_UP_CONSUMERS", default_value_t = 4, value_parser = up_to(64), value_name = "N")]
    pub kafka_catch_up_consumers: usize,
    /// The directory of the files that registered storages name as their secrets
    #[arg(long, env = "RIONI_STORAGE_SECRETS_DIR", value_name = "DIR")]
    pub storage_secrets_dir: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Event types")]
pub struct EventTypeFlags {
    /// Partitions of an event type that asks for no count
    #[arg(long, env = "RIONI_DEFAULT_PARTITIONS", default_value_t = 1, value_parser = value_parser!(u32).range(1..), value_name = "N")]
    default_partitions: u32,
    /// The most partitions of one event type
    #[arg(long, env = "RIONI_MAX_PARTITIONS", default_value_t = 256, value_parser = value_parser!(u32).range(1..=65_536), value_name = "N")]
    max_partitions: u32,
    /// The shortest retention time that an event type may ask for
    #[arg(long, env = "RIONI_RETENTION_MIN_MS", default_value_t = 10_800_000, value_parser = value_parser!(i64).range(1..), value_name = "MS")]
    retention_min_ms: i64,
    /// The longest retention time that an event type may ask for
    #[arg(long, env = "RIONI_RETENTION_MAX_MS", default_value_t = 345_600_000, value_parser = value_parser!(i64).range(1..), value_name = "MS")]
    retention_max_ms: i64,
    /// The retention time of an event type that asks for none; held within the two bounds
    #[arg(long, env = "RIONI_RETENTION_DEFAULT_MS", default_value_t = 172_800_000, value_parser = value_parser!(i64).range(1..), value_name = "MS")]
    retention_default_ms: i64,
    /// Let an event type ask for a retention time of -1, which keeps its events for ever
    #[arg(long, env = "RIONI_ALLOW_UNLIMITED_RETENTION")]
    allow_unlimited_retention: bool,
    /// Refuse the breaking changes of schema that Nakadi lets pass, instead of warning
    #[arg(long, env = "RIONI_STRICT_EVOLUTION")]
    strict_evolution: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitFlags {
    /// One event, as sent
    #[arg(long, env = "RIONI_MAX_EVENT_BYTES", default_value_t = 999_000, value_parser = up_to(64 * MIB), value_name = "BYTES")]
    max_event_bytes: usize,
    /// One published batch, after decompression
    #[arg(long, env = "RIONI_MAX_BATCH_BYTES", default_value_t = 64 * MIB, value_parser = up_to(1024 * MIB), value_name = "BYTES")]
    pub max_batch_bytes: usize,
    /// Events in one published batch
    #[arg(long, env = "RIONI_MAX_BATCH_EVENTS", default_value_t = 100_000, value_parser = up_to(1_000_000), value_name = "N")]
    max_batch_events: usize,
    /// Arrays and objects within each other, counting the batch's own array
    #[arg(long, env = "RIONI_MAX_NESTING", default_value_t = 128, value_parser = up_to(128), value_name = "N")]
    max_nesting: usize,
    /// One schema. Bodies other than batches may have twice this, and 1 MiB more
    #[arg(long, env = "RIONI_MAX_SCHEMA_BYTES", default_value_t = MIB, value_parser = up_to(64 * MIB), value_name = "BYTES")]
    max_schema_bytes: usize,
    /// Partitions of one subscription, when it is created
    #[arg(long, env = "RIONI_MAX_SUBSCRIPTION_PARTITIONS", default_value_t = 1024, value_parser = up_to(10_000), value_name = "N")]
    max_subscription_partitions: usize,
    /// Parked events of one subscription; past it, replayed ones go first, and then events are sent again
    #[arg(long, env = "RIONI_MAX_DEAD_LETTERS", default_value_t = 100_000, value_parser = value_parser!(i64).range(1..), value_name = "N")]
    max_dead_letters: i64,
    /// Events of one queue or webhook that wait outside its window, at 4 KiB on average; past it, they wait in the window or in the log
    #[arg(long, env = "RIONI_MAX_WAITING_EVENTS", default_value_t = 2_000_000, value_parser = value_parser!(i64).range(1..), value_name = "N")]
    max_waiting_events: i64,
    /// All request bodies that the node holds at once, and what it makes of them; past it, requests get 503
    #[arg(long, env = "RIONI_MAX_BYTES_IN_FLIGHT", default_value_t = 256 * MIB, value_parser = up_to(usize::MAX / 2), value_name = "BYTES")]
    pub max_bytes_in_flight: usize,
    /// Open connections and further HTTP/2 requests, of which streams may take nine tenths; past it, the longest idle one is closed, or else only probes and commits are served
    #[arg(long, env = "RIONI_MAX_CONNECTIONS", default_value_t = 16_000, value_parser = up_to(10_000_000), value_name = "N")]
    pub max_connections: usize,
    /// Events that one stream holds while it fills its batches; past it, batches go out early
    #[arg(long, env = "RIONI_STREAM_BUFFER_BYTES", default_value_t = 16 * MIB, value_parser = up_to(1024 * MIB), value_name = "BYTES")]
    pub stream_buffer_bytes: usize,
    /// Events that all streams of the node hold; past it, each holds little and sends its batches early. 64 MiB above it, stalled streams are ended
    #[arg(long, env = "RIONI_STREAM_MEMORY_BYTES", default_value_t = 256 * MIB, value_parser = up_to(usize::MAX / 2), value_name = "BYTES")]
    pub stream_memory_bytes: usize,
    /// The cache of recent events that all streams of the node share
    #[arg(long, env = "RIONI_READ_CACHE_BYTES", default_value_t = 64 * MIB, value_parser = up_to(usize::MAX / 2), value_name = "BYTES")]
    read_cache_bytes: usize,
    /// The node's compiled schemas; past it, the least recently used are compiled again when needed
    #[arg(long, env = "RIONI_SCHEMA_CACHE_BYTES", default_value_t = 896 * MIB, value_parser = up_to(usize::MAX / 2), value_name = "BYTES")]
    schema_cache_bytes: usize,
}

#[derive(Args)]
#[command(next_help_heading = "Times")]
pub struct TimeFlags {
    /// How long to try to reach Kafka and Postgres at start
    #[arg(long = "connect-timeout-ms", env = "RIONI_CONNECT_TIMEOUT_MS", default_value = "10000", value_parser = millis, value_name = "MS")]
    pub connect_timeout: Duration,
    /// How long a publish waits for the log
    #[arg(long = "publish-timeout-ms", env = "RIONI_PUBLISH_TIMEOUT_MS", default_value = "30000", value_parser = millis, value_name = "MS")]
    pub publish_timeout: Duration,
    /// How long a publish may expect to wait for the processor; past it, publishes get 503
    #[arg(long = "max-publish-wait-ms", env = "RIONI_MAX_PUBLISH_WAIT_MS", default_value = "2000", value_parser = millis, value_name = "MS")]
    pub max_publish_wait: Duration,
    /// How long a client may take nothing of a reply or a stream before its connection is closed
    #[arg(long = "write-timeout-ms", env = "RIONI_WRITE_TIMEOUT_MS", default_value = "120000", value_parser = millis, value_name = "MS")]
    pub write_timeout: Duration,
    /// How long a connection may wait for its next request. Keep it above your load balancer's
    #[arg(long = "idle-timeout-ms", env = "RIONI_IDLE_TIMEOUT_MS", default_value = "75000", value_parser = millis, value_name = "MS")]
    pub idle_timeout: Duration,
    /// How long a node may publish without hearing from the store
    #[arg(long = "lease-ms", env = "RIONI_LEASE_MS", default_value = "60000", value_parser = millis, value_name = "MS")]
    lease: Duration,
    /// How long after a node was last heard from its streams' partitions go to others
    #[arg(long = "stream-lease-ms", env = "RIONI_STREAM_LEASE_MS", default_value = "10000", value_parser = millis, value_name = "MS")]
    stream_lease: Duration,
    /// How long an event is safe from compaction
    #[arg(long = "compaction-lag-ms", env = "RIONI_COMPACTION_LAG_MS", default_value = "10800000", value_parser = millis_or_zero, value_name = "MS")]
    compaction_lag: Duration,
    /// How long a tombstone outlives the compaction of its key
    #[arg(long = "tombstone-retention-ms", env = "RIONI_TOMBSTONE_RETENTION_MS", default_value = "86400000", value_parser = millis_or_zero, value_name = "MS")]
    tombstone_retention: Duration,
    /// Kafka: the age at which a segment closes, and so can expire or be compacted
    #[arg(long = "segment-ms", env = "RIONI_SEGMENT_MS", default_value = "10800000", value_parser = millis, value_name = "MS")]
    segment: Duration,
    /// Embedded: the pause between passes of retention and compaction
    #[arg(long = "cleanup-interval-ms", env = "RIONI_CLEANUP_INTERVAL_MS", default_value = "60000", value_parser = millis, value_name = "MS")]
    cleanup_interval: Duration,
}

fn up_to(most: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most as u64)
}

pub(super) fn millis_or_zero(text: &str) -> Result<Duration, &'static str> {
    const YEAR_MS: u64 = 366 * 24 * HOUR_MS;
    let value = text.parse().ok().filter(|value| *value <= YEAR_MS);
    value
        .map(Duration::from_millis)
        .ok_or("expected a whole number of milliseconds, up to a year")
}

pub(super) fn millis(text: &str) -> Result<Duration, &'static str> {
    Some(millis_or_zero(text)?)
        .filter(|time| !time.is_zero())
        .ok_or("it must not be zero")
}

fn topic_setting(text: &str) -> Result<(String, Option<String>), &'static str> {
    let parts = text
        .trim()
        .split_once('=')
        .filter(|(name, _)| !name.is_empty());
    let (name, value) = parts.ok_or("expected KEY=VALUE, or KEY= to leave the setting out")?;
    Ok((
        name.to_owned(),
        (!value.is_empty()).then(|| value.to_owned()),
    ))
}

fn topic_prefix(text: &str) -> Result<String, &'static str> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let valid = (1..=64).contains(&text.len()) && text.bytes().all(allowed);
    valid
        .then(|| text.to_owned())
        .ok_or("expected 1 to 64 letters, digits, '.', '_' and '-'")
}

impl Flags {
    pub fn catalog_settings(&self) -> anyhow::Result<CatalogSettings> {
        let flags = &self.event_types;
        ensure!(
            flags.retention_min_ms <= flags.retention_max_ms,
            "--retention-min-ms is above --retention-max-ms"
        );
        ensure!(
            flags.default_partitions <= flags.max_partitions,
            "--default-partitions is above --max-partitions"
        );
        Ok(CatalogSettings {
            limits: RegistryLimits {
                schema_bytes: self.limits.max_schema_bytes,
                max_partitions: flags.max_partitions,
                default_partitions: flags.default_partitions,
                retention_min_ms: flags.retention_min_ms,
                retention_max_ms: flags.retention_max_ms,
                retention_default_ms: flags
                    .retention_default_ms
                    .clamp(flags.retention_min_ms, flags.retention_max_ms),
                allows_unlimited_retention: flags.allow_unlimited_retention,
            },
            strict_evolution: flags.strict_evolution,
        })
    }

    pub fn registry_settings(
        &self,
        schema_registries: Vec<Arc<SchemaRegistry>>,
    ) -> RegistrySettings {
        RegistrySettings {
            schema_registries,
            schema_cache_bytes: self.limits.schema_cache_bytes,
            storages: StorageSettings {
                own_brokers: self.storage.kafka_brokers.clone(),
                secrets_dir: self.storage.storage_secrets_dir.clone(),
                log: self.log_settings(),
                tail_consumers: self.storage.kafka_tail_consumers,
                catch_up_consumers: self.storage.kafka_catch_up_consumers,
                connect_timeout: self.times.connect_timeout,
            },
            leases: Leases {
                publishing: self.times.lease,
                streaming: self.times.stream_lease,
            },
            static_rights: self.access.static_rights().into(),
        }
    }

    pub fn log_settings(&self) -> LogSettings {
        LogSettings {
            max_event_bytes: self.limits.max_event_bytes,
            read_cache_bytes: self.limits.read_cache_bytes,
            ..self.times.log_settings()
        }
    }
}

impl TimeFlags {
    /// Sizes are left at their defaults.
    pub fn log_settings(&self) -> LogSettings {
        LogSettings {
            write_timeout: self.publish_timeout,
            compaction_lag: self.compaction_lag,
            segment_time: self.segment,
            tombstone_retention: self.tombstone_retention,
            cleanup_interval: self.cleanup_interval,
            ..LogSettings::default()
        }
    }
}

impl LimitFlags {
    pub fn batch(&self) -> BatchLimits {
        BatchLimits {
            event_bytes: self.max_event_bytes,
            batch_bytes: self.max_batch_bytes,
            batch_events: self.max_batch_events,
            nesting: self.max_nesting,
        }
    }

    pub fn subscriptions(
        &self,
        webhooks: WebhookSettings,
        health: HealthSettings,
    ) -> SubscriptionSettings {
        SubscriptionSettings {
            max_partitions: self.max_subscription_partitions,
            limits: WindowLimits {
                dead_letters: self.max_dead_letters,
                waiting_events: self.max_waiting_events,
            },
            webhooks,
            health,
        }
    }

    /// A schema sent as a string grows by its escapes.
    pub fn request_bytes(&self) -> usize {
        2 * self.max_schema_bytes + MIB
    }
}
