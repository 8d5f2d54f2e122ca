//! The flags for watching a node and for stopping it.

use std::time::Duration;

use clap::Args;
use rioni_terminal::logging::LogFormat;

use super::flags::millis_or_zero;

#[derive(Args)]
#[command(next_help_heading = "Operation")]
pub struct OperationFlags {
    /// Form of the log's lines; auto is text on a terminal, else JSON
    #[arg(
        long,
        env = "RIONI_LOG_FORMAT",
        default_value = "auto",
        value_name = "FORMAT"
    )]
    pub log_format: LogFormat,
    /// Export spans to this OTLP/HTTP collector, such as http://localhost:4318
    #[arg(
        long,
        env = "RIONI_OTLP_ENDPOINT",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub otlp_endpoint: Option<String>,
    /// How long to go on serving after SIGTERM, while /ready says 503
    #[arg(long = "shutdown-delay-ms", env = "RIONI_SHUTDOWN_DELAY_MS", default_value = "0", value_parser = millis_or_zero, value_name = "MS")]
    pub shutdown_delay: Duration,
}
