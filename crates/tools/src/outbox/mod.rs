//! `rioni outbox`: publishes the rows of a table in a service's own Postgres.

mod batches;
mod bus;
mod caller;
mod database;
mod event;
mod lane;
mod lease;
mod metrics;
mod placement;
mod roles;
mod rows;
mod scheduler;
mod tables;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use rioni_client::{Client, StopSignals};
use rioni_metrics::{ServeSheet, listen_for_scrapes};
use rioni_runtime::secret_file;
use rioni_store::Servers;
use rioni_terminal::{
    connection::server_url,
    exit::Usage,
    logging::{LogFormat, start as start_logging},
    output, values,
};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::Url;

use self::{
    database::{Database, DatabaseError},
    lease::Lease,
    metrics::Metrics,
    placement::RecentKeys,
    rows::Rows,
    tables::Tables,
};

const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
/// A change that waits for a row that someone has locked keeps the lease from being renewed.
const LOCK_TIMEOUT: Duration = Duration::from_millis(250);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

rioni_terminal::credential_flags!(Access, "", "RIONI_", false, "Credentials");

#[derive(Args)]
pub struct Arguments {
    /// Print the SQL that creates the tables, and exit
    #[arg(long)]
    print_table: bool,
    // Not RIONI_DATABASE_URL, which names the bus's own store.
    /// The service's Postgres, as postgres://USER:PASSWORD@HOST:PORT/DATABASE
    #[arg(
        long,
        env = "RIONI_OUTBOX_DATABASE_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    database_url: Option<String>,
    /// A file that holds the database URL
    #[arg(
        long,
        env = "RIONI_OUTBOX_DATABASE_URL_FILE",
        hide_env_values = true,
        value_name = "FILE"
    )]
    database_url_file: Option<PathBuf>,
    /// The table that the service inserts into
    #[arg(long, env = "RIONI_OUTBOX_TABLE", default_value = "rioni_outbox", value_parser = Tables::parse, value_name = "[SCHEMA.]TABLE")]
    table: Tables,
    /// The bus
    #[arg(long, env = "RIONI_URL", hide_env_values = true, default_value = "http://127.0.0.1:8080", value_parser = server_url)]
    url: Url,
    /// How often to look for new rows
    #[arg(long, default_value = "100ms", value_parser = values::duration, value_name = "TIME")]
    poll_interval: Duration,
    /// Outboxes with the same name are one caller to the bus, though their tokens differ
    #[arg(long, env = "RIONI_OUTBOX_CALLER", value_name = "NAME")]
    caller: Option<String>,
    /// Serve metrics for Prometheus at this address
    #[arg(long, value_name = "ADDRESS")]
    metrics_listen: Option<String>,
    /// Form of the log's lines; auto is text on a terminal, else JSON
    #[arg(
        long,
        env = "RIONI_LOG_FORMAT",
        default_value = "auto",
        value_name = "FORMAT"
    )]
    log_format: LogFormat,
    #[command(flatten)]
    access: Access,
}

/// What all parts share.
struct Outbox {
    servers: Arc<Servers>,
    tables: Tables,
    lease: Lease,
    client: Client,
    caller: String,
    poll_interval: Duration,
    recent_keys: RecentKeys,
    metrics: Arc<Metrics>,
}

pub async fn run(arguments: Arguments, serve_sheet: ServeSheet) -> anyhow::Result<()> {
    if arguments.print_table {
        return output::write(arguments.table.definition().as_bytes());
    }
    start_logging(arguments.log_format);
    let mut signals = StopSignals::listen()?;
    let outbox = arguments.outbox()?;
    tokio::select! {
        checked = outbox.check() => checked?,
        () = signals.next() => return Ok(()),
    }
    let listener = listen_for_scrapes(arguments.metrics_listen.as_deref()).await?;
    let shown = outbox.metrics.clone();
    let server = listener.map(|port| serve_sheet(port, Box::new(move |sheet| shown.report(sheet))));

    let stop = CancellationToken::new();
    let drained = async {
        signals.next().await;
        tracing::info!("stopping");
        stop.cancel();
        // A batch that is left on its way is repeated by the next outbox.
        _ = timeout(DRAIN_TIMEOUT, signals.next()).await;
    };
    tokio::select! {
        () = outbox.serve(&stop) => {}
        () = outbox.measure(), if server.is_some() => {}
        () = drained => {}
    }
    // If this fails, the lease runs out by itself.
    _ = timeout(RELEASE_TIMEOUT, outbox.lease.release()).await;
    tracing::info!("{}", outbox.metrics.summary());
    Ok(())
}

impl Arguments {
    fn outbox(&self) -> anyhow::Result<Outbox> {
        ensure!(
            !self.poll_interval.is_zero(),
            Usage("--poll-interval must be at least 1ms")
        );
        let url = match (&self.database_url, &self.database_url_file) {
            (Some(url), None) => url.clone(),
            (None, Some(file)) => {
                secret_file::read(file).context("cannot read --database-url-file")?
            }
            _ => bail!(Usage(
                "name the service's database with one of --database-url, --database-url-file and RIONI_OUTBOX_DATABASE_URL"
            )),
        };
        let servers = Arc::new(Servers::at(url.trim())?);
        for text in servers.unenforced() {
            tracing::warn!("in the database URL, {text}");
        }
        let credentials = self.access.given();
        let caller = (self.caller.clone()).map_or_else(|| caller::of(&credentials), Ok)?;
        Ok(Outbox {
            lease: Lease::new(&servers, &self.table, &caller),
            servers,
            tables: self.table.clone(),
            client: credentials.client(&self.url)?,
            caller,
            poll_interval: self.poll_interval,
            recent_keys: RecentKeys::default(),
            metrics: Arc::new(Metrics::new()),
        })
    }
}

impl Outbox {
    fn connection(&self) -> Database {
        Database::new(&self.servers, STATEMENT_TIMEOUT, LOCK_TIMEOUT)
    }

    /// A mistake in the set-up is an error at the start. Later, every failure is waited out.
    async fn check(&self) -> anyhow::Result<()> {
        let database = &Database::new(&self.servers, STATEMENT_TIMEOUT, STATEMENT_TIMEOUT);
        let tables = &self.tables;
        (Rows { database, tables }.check().await).map_err(|error| self.explain(error))?;
        match bus::check(&self.client).await {
            Err(error) if error.is_transient() => self.metrics.bus.failed(&error),
            checked => checked?,
        }
        Ok(())
    }

    fn explain(&self, error: DatabaseError) -> anyhow::Error {
        let Tables {
            rows,
            batches,
            lease,
            ..
        } = &self.tables;
        let DatabaseError::Refused { code, message } = &error else {
            return error.into();
        };
        match code.as_str() {
            "42P01" | "3F000" => anyhow!(
                "{message}; create the tables with the SQL that `rioni outbox --print-table` prints, given the same --table"
            ),
            "42703" => anyhow!(
                "{message}; {rows} is not the table that `rioni outbox --print-table` prints"
            ),
            "42501" if message.contains("row-level security") => anyhow!(
                "{message}; the outbox must see every row, so let its user own the tables, or give it BYPASSRLS"
            ),
            "42501" => anyhow!(
                "{message}; the outbox's user needs USAGE on the schema, and: GRANT SELECT, INSERT, UPDATE, DELETE ON {rows}, {batches}, {lease} TO ..."
            ),
            _ => error.into(),
        }
    }
}
