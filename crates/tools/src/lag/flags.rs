//! The flags of `rioni lag`.

use std::{path::PathBuf, time::Duration};

use clap::{Args, value_parser};
use rioni_client::Start;
use rioni_model::partitioning::KeyPath;
use rioni_runtime::clock;
use rioni_terminal::{connection::server_url, exit::Usage, values};
use url::Url;

use super::{fields::KeyField, monitor::Settings};
use crate::endpoint::flags::{Address, OutputAccess, SourceAccess, TargetAccess, address};

#[derive(Args)]
pub struct Arguments {
    /// Where events enter: http(s)://HOST/event-types/NAME or kafka://BROKERS/TOPIC
    #[arg(long, value_parser = address, value_name = "END")]
    pub source: Address,
    /// Where they come out
    #[arg(long, value_parser = address, value_name = "END")]
    pub target: Address,
    /// The member that pairs events, such as order.id, or @key for the record's key
    #[arg(long, value_parser = key_field, value_name = "PATH")]
    pub key: KeyField,
    /// The same in the target [default: --key]
    #[arg(long, value_parser = key_field, value_name = "PATH")]
    pub target_key: Option<KeyField>,
    /// The member with a source event's time, in epoch milliseconds or RFC 3339 [default: the append time]
    #[arg(long, value_parser = path, value_name = "PATH")]
    pub time: Option<KeyPath>,
    /// The member with a target event's time [default: the append time]
    #[arg(long, value_parser = path, value_name = "PATH")]
    pub target_time: Option<KeyPath>,
    /// The length of a window
    #[arg(long, default_value = "60s", value_parser = values::duration, value_name = "TIME")]
    window: Duration,
    /// How far events may be out of time order, and a target ahead of its source
    #[arg(long, default_value = "30s", value_parser = values::duration, value_name = "TIME")]
    disorder: Duration,
    /// An event that has not arrived after this long is lost
    #[arg(long, default_value = "5m", value_parser = values::duration, value_name = "TIME")]
    lost_after: Duration,
    /// Count source events from here: begin, now, a time in RFC 3339, or an age such as 10m
    #[arg(long, default_value = "now", value_parser = moment, value_name = "START")]
    since: Start,
    /// Count them up to here, and exit
    #[arg(long, value_parser = moment, value_name = "START")]
    until: Option<Start>,
    /// Past this much memory for events, the oldest are dropped
    #[arg(long, default_value_t = 512, value_parser = value_parser!(u32).range(1..), value_name = "MIB")]
    memory_mib: u32,
    #[command(flatten)]
    pub avro: AvroFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub source_access: SourceAccess,
    #[command(flatten)]
    pub target_access: TargetAccess,
    #[command(flatten)]
    pub output_access: OutputAccess,
}

#[derive(Args)]
#[command(next_help_heading = "Topics in Avro")]
pub struct AvroFlags {
    /// The source's values are plain Avro, of the schema in this file
    #[arg(long, value_name = "FILE", conflicts_with = "source_schema_registry")]
    pub source_avro_schema: Option<PathBuf>,
    /// The source's values are in the Confluent wire format, with schemas from here
    #[arg(long, env = "RIONI_SOURCE_SCHEMA_REGISTRY", hide_env_values = true, value_parser = server_url, value_name = "URL")]
    pub source_schema_registry: Option<Url>,
    /// The target's values are plain Avro, of the schema in this file
    #[arg(long, value_name = "FILE", conflicts_with = "target_schema_registry")]
    pub target_avro_schema: Option<PathBuf>,
    /// The target's values are in the Confluent wire format, with schemas from here
    #[arg(long, env = "RIONI_TARGET_SCHEMA_REGISTRY", hide_env_values = true, value_parser = server_url, value_name = "URL")]
    pub target_schema_registry: Option<Url>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Print a line of JSON for each pair and each window
    #[arg(long)]
    pub json: bool,
    /// Print only the windows
    #[arg(long, requires = "json")]
    pub no_pairs: bool,
    /// Also write windows to this event type or topic, which is made if it is missing
    #[arg(long, value_parser = address, value_name = "END")]
    pub output: Option<Address>,
    /// The same for pairs, with the credentials of --output
    #[arg(long, value_parser = address, value_name = "END")]
    pub pairs_output: Option<Address>,
    /// Serve Prometheus's metrics at this address: plain HTTP, with no token
    #[arg(long, value_name = "ADDRESS")]
    pub metrics_listen: Option<String>,
}

impl Arguments {
    pub fn settings(&self) -> Result<Settings, Usage> {
        let now = clock::now().millis();
        let time = |moment| match moment {
            Start::Begin => 0,
            Start::End => now,
            Start::Time(time) => time.millis().max(0),
        };
        let (since, until) = (time(self.since), self.until.map(time));
        if self.window.is_zero() {
            return Err(Usage("--window must be at least 1ms"));
        }
        if until.is_some_and(|until| until <= since) {
            return Err(Usage(
                "--until must be after --since, which is now unless it is given",
            ));
        }
        let outputs = [&self.output.output, &self.output.pairs_output];
        if (outputs.into_iter().flatten()).any(|end| [&self.source, &self.target].contains(&end)) {
            return Err(Usage("an output must be neither the source nor the target"));
        }
        Ok(Settings {
            window: self.window.as_millis() as i64,
            disorder: self.disorder.as_millis() as i64,
            lost_after: self.lost_after.as_millis() as i64,
            since,
            until,
            memory_bytes: (self.memory_mib as usize).saturating_mul(1 << 20),
        })
    }
}

fn moment(text: &str) -> Result<Start, &'static str> {
    values::start(if text == "now" { "end" } else { text })
}

fn path(text: &str) -> Result<KeyPath, &'static str> {
    Some(KeyPath::parse(text))
        .filter(|path| !path.segments().is_empty())
        .ok_or("expected a member's path, such as order.id")
}

fn key_field(text: &str) -> Result<KeyField, &'static str> {
    match text {
        "@key" => Ok(KeyField::OfRecord),
        _ => path(text).map(KeyField::Member),
    }
}
