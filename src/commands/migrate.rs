//! `rioni migrate`.

use anyhow::bail;
use clap::{Args, value_parser};
use rioni_log::LogSettings;
use rioni_terminal::exit::Usage;
use rioni_tools::data::migrate;

use crate::serve::{StorageFlags, TimeFlags, database_url, kafka_settings};

#[derive(Args)]
pub struct Arguments {
    /// The largest event that the server took or will take
    #[arg(long, env = "RIONI_MAX_EVENT_BYTES", default_value_t = 999_000, value_parser = value_parser!(u32).range(1..=64 << 20), value_name = "BYTES")]
    max_event_bytes: u32,
    #[command(flatten)]
    storage: StorageFlags,
    #[command(flatten)]
    times: TimeFlags,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let flags = &arguments.storage;
    let (Some(url), Some(brokers)) = (database_url(flags)?, &flags.kafka_brokers) else {
        bail!(Usage("migrate needs --database-url and --kafka-brokers"));
    };
    let settings = LogSettings {
        max_event_bytes: arguments.max_event_bytes as usize,
        ..arguments.times.log_settings()
    };
    let timeout = arguments.times.connect_timeout;
    let kafka = || kafka_settings(flags, brokers, timeout);
    migrate(&flags.data_dir, &url, timeout, kafka, settings).await
}
