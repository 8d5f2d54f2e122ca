//! The node's own log, on standard error.

use std::io::{IsTerminal, stderr};

use clap::ValueEnum;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Auto,
    Text,
    Json,
}

pub fn start(format: LogFormat) {
    let filter =
        EnvFilter::try_from_env("RIONI_LOG").unwrap_or_else(|_| EnvFilter::new("warn,rioni=info"));
    // sqlx quotes the lines of a password file that it cannot parse.
    let quiet = "sqlx_postgres::options::pgpass=off".parse();
    let filter = filter.add_directive(quiet.expect("the directive is valid"));
    let on_terminal = stderr().is_terminal();
    let lines = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr);
    if format == LogFormat::Text || (format == LogFormat::Auto && on_terminal) {
        lines.with_ansi(on_terminal).init();
    } else {
        let lines = lines.json().flatten_event(true);
        lines.with_span_list(false).init();
    }
}
