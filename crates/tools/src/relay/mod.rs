//! `rioni relay`.

mod checkpoint;
mod compaction;
mod continuity;
mod metrics;
mod mirror;
mod nakadi;
mod parking;
mod peer;
mod reader;
mod scheduler;
mod subscription;
mod target;
mod writer;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use reqwest::StatusCode;
use rioni_client::{ClientError, Retry, Start, StopSignals};
use rioni_metrics::{ServeSheet, listen_for_scrapes};
use rioni_model::sha256_hex;
use rioni_schema_registry::SchemaRegistry;
use rioni_terminal::{
    exit::{AtEndpoint, BadInput, Usage},
    logging::{LogFormat, start as start_logging},
    values,
};
use uuid::Uuid;

use self::{
    continuity::Continuity, metrics::Metrics, mirror::Mirror, parking::Parking, peer::Peer,
    reader::SourceReader, writer::TargetWriter,
};
use crate::endpoint::flags::{Address, FromAccess, ToAccess, address};

const START_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Side {
    From,
    To,
}

#[derive(Args)]
pub struct Arguments {
    /// The source: http(s)://HOST/event-types/NAME or kafka://BROKERS/TOPIC
    #[arg(long, value_parser = address, value_name = "END")]
    from: Address,
    /// The target, in the same form
    #[arg(long, value_parser = address, value_name = "END")]
    to: Address,
    /// Make a missing target like the source
    #[arg(long)]
    create: bool,
    /// Where a new relay starts: begin, end, a time in RFC 3339, or an age such as 2h
    #[arg(long, default_value = "begin", value_parser = values::start, value_name = "START")]
    start: Start,
    /// Exit when the backlog is empty
    #[arg(long)]
    once: bool,
    /// Keep refused events in this file or end, and go on
    #[arg(long, value_name = "FILE|END")]
    park: Option<String>,
    /// Relays with the same ends and name share the work and the position
    #[arg(long, default_value = "default")]
    name: String,
    /// Read the source through this subscription
    #[arg(long, value_name = "ID", conflicts_with = "start")]
    subscription: Option<Uuid>,
    /// Leave the target's schema and partitions alone
    #[arg(long)]
    no_follow: bool,
    /// Treat that end as a Nakadi, without replication; may be repeated
    #[arg(long, value_delimiter = ',', value_name = "END")]
    plain: Vec<Side>,
    /// Turn Confluent-framed records into JSON with this registry, as http(s)://[USER:PASSWORD@]HOST[:PORT][/PATH]
    #[arg(
        long,
        env = "RIONI_FROM_SCHEMA_REGISTRY",
        hide_env_values = true,
        value_name = "URL"
    )]
    from_schema_registry: Option<String>,
    /// Trust only the certificate authorities in this PEM file for that registry
    #[arg(
        long,
        env = "RIONI_FROM_SCHEMA_REGISTRY_CA_FILE",
        requires = "from_schema_registry",
        value_name = "FILE"
    )]
    from_schema_registry_ca_file: Option<PathBuf>,
    /// Serve metrics for Prometheus at this address
    #[arg(long, value_name = "ADDRESS")]
    metrics_listen: Option<String>,
    #[command(flatten)]
    from_access: FromAccess,
    #[command(flatten)]
    to_access: ToAccess,
}

pub async fn run(arguments: Arguments, serve_sheet: ServeSheet) -> anyhow::Result<()> {
    start_logging(LogFormat::Auto);
    let metrics = Arc::new(Metrics::default());
    let listener = listen_for_scrapes(arguments.metrics_listen.as_deref()).await?;
    let shown = metrics.clone();
    let _server =
        listener.map(|port| serve_sheet(port, Box::new(move |sheet| shown.report(sheet))));
    let mut retry = Retry::new(START_TIMEOUT, |cause| tracing::warn!("{cause}"));
    let (reader, writer) = loop {
        match arguments.connect(&metrics).await {
            Ok(parts) => break parts,
            Err(error) if error.downcast_ref().is_some_and(ClientError::is_transient) => {
                let endpoint = error.downcast_ref::<AtEndpoint>().cloned();
                if let Err(error) = retry.after(error.downcast()?).await {
                    return Err(endpoint
                        .into_iter()
                        .fold(error.into(), anyhow::Error::context));
                }
            }
            Err(error) => return Err(error),
        }
    };
    let signals = StopSignals::listen()?;
    tracing::info!(from = %arguments.from, to = %arguments.to, "relaying");
    let outcome = scheduler::run(reader, writer, signals, arguments.once).await;
    tracing::info!("{}", metrics.summary());
    outcome
}

impl Arguments {
    async fn connect(
        &self,
        metrics: &Arc<Metrics>,
    ) -> anyhow::Result<(SourceReader, TargetWriter)> {
        let at_source = || AtEndpoint("from", self.from.to_string());
        let at_target = || AtEndpoint("to", self.to.to_string());
        let open = |url| SchemaRegistry::new(url, self.from_schema_registry_ca_file.as_deref());
        let schema_registry = (self.from_schema_registry.as_deref().map(open).transpose())
            .map_err(|cause| BadInput(format!("--from-schema-registry: {cause}")))?;
        let (source, source_id) = self.connect_source().await.with_context(at_source)?;
        let (target, target_id) = self.connect_target(&source).await.with_context(at_target)?;
        ensure!(
            source_id != target_id,
            Usage("--from and --to are the same")
        );

        let mirror = Mirror::new(source.clone(), target.clone(), !self.no_follow);
        mirror.follow().await?;
        let parking = match &self.park {
            Some(place) => Some(Parking::open(place, &self.to_access).await?),
            None => None,
        };
        let name = &sha256_hex(&self.name)[..8];
        let group = format!("{source_id}-{target_id}-{name}");
        let reader = SourceReader::open(
            (source.clone(), &target),
            &group,
            name,
            self.start,
            self.subscription,
            metrics.clone(),
        )
        .await
        .with_context(at_source)?;
        let copies_all = self.start == Start::Begin && self.subscription.is_none();
        let continuity = Continuity::open(source, target.clone(), &reader, copies_all).await?;
        let writer = TargetWriter {
            continuity,
            position_name: format!("{source_id}-{name}"),
            source_id,
            target_id,
            target,
            mirror,
            parking,
            schema_registry,
            metrics: metrics.clone(),
        };
        Ok((reader, writer))
    }

    /// With its identity.
    async fn connect_source(&self) -> anyhow::Result<(Peer, String)> {
        let mut source = Peer::connect(self.from_access.endpoint(&self.from)?).await?;
        let id = source
            .identity()
            .await?
            .ok_or_else(|| missing("it does not exist"))?;
        if !self.plain.contains(&Side::From) {
            source.ask_to_replicate().await?;
        }
        Ok((source, id))
    }

    async fn connect_target(&self, source: &Peer) -> anyhow::Result<(Peer, String)> {
        let mut target = Peer::connect(self.to_access.endpoint(&self.to)?).await?;
        if self.create && target.identity().await?.is_none() {
            mirror::create(source, &target).await?;
        }
        let id = target
            .identity()
            .await?
            .ok_or_else(|| missing("it does not exist; --create makes it"))?;
        if !self.plain.contains(&Side::To) {
            target.ask_to_replicate().await?;
        }
        Ok((target, id))
    }
}

fn missing(detail: &str) -> ClientError {
    ClientError::refused(StatusCode::NOT_FOUND, detail)
}
