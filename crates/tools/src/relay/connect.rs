//! Joins a source and a target, and makes the target if that is asked for.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use reqwest::StatusCode;
use rioni_client::{ClientError, Retry, Start};
use rioni_model::sha256_hex;
use rioni_schema_registry::SchemaRegistry;
use rioni_terminal::exit::{AtEndpoint, BadInput, Usage};
use tokio::sync::OnceCell;

use super::{
    arguments::{Arguments, End, Side},
    continuity::Continuity,
    held::{Budget, Held},
    metrics::Metrics,
    mirror::{self, Mirror},
    parking::Parking,
    peer::Peer,
    reader::SourceReader,
    scheduler::Route,
    standby::Standbys,
    writer::TargetWriter,
};

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// What a relay's event types share.
pub struct Connector {
    pub arguments: Arguments,
    budget: Arc<Budget>,
    parking: OnceCell<Arc<Parking>>,
}

/// Waits out a short outage at the start.
pub async fn patiently<T, F>(attempt: impl Fn() -> F) -> anyhow::Result<T>
where
    F: Future<Output = anyhow::Result<T>>,
{
    let mut retry = Retry::new(START_TIMEOUT, |cause| tracing::warn!("{cause}"));
    loop {
        match attempt().await {
            Err(error) if error.downcast_ref().is_some_and(ClientError::is_transient) => {
                let endpoint = error.downcast_ref::<AtEndpoint>().cloned();
                if let Err(error) = retry.after(error.downcast()?).await {
                    return Err(endpoint
                        .into_iter()
                        .fold(error.into(), anyhow::Error::context));
                }
            }
            outcome => return outcome,
        }
    }
}

impl Connector {
    pub fn new(arguments: Arguments) -> Self {
        Self {
            arguments,
            budget: Arc::default(),
            parking: OnceCell::new(),
        }
    }

    pub async fn parking(&self) -> anyhow::Result<Option<Arc<Parking>>> {
        let Some(place) = &self.arguments.park else {
            return Ok(None);
        };
        let open = || async {
            Parking::open(place, &self.arguments.to_access)
                .await
                .map(Arc::new)
        };
        Ok(Some(self.parking.get_or_try_init(open).await?.clone()))
    }

    /// `start` is for a relay that has no position yet.
    pub async fn connect(
        &self,
        [from, to]: &[End; 2],
        start: Start,
        metrics: &Arc<Metrics>,
    ) -> anyhow::Result<Route> {
        let arguments = &self.arguments;
        let at_source = || Side::From.at(&from.address);
        let at_target = || Side::To.at(&to.address);
        let open =
            |url| SchemaRegistry::new(url, arguments.from_schema_registry_ca_file.as_deref());
        let schema_registry = (arguments
            .from_schema_registry
            .as_deref()
            .map(open)
            .transpose())
        .map_err(|cause| BadInput(format!("--from-schema-registry: {cause}")))?;
        let (source, source_id) = connect_source(arguments, from)
            .await
            .with_context(at_source)?;
        let (target, target_id) = connect_target(arguments, to, &source)
            .await
            .with_context(at_target)?;
        ensure!(
            source_id != target_id,
            Usage("--from and --to are the same")
        );

        let mirror = Mirror::new(source.clone(), target.clone(), !arguments.no_follow);
        mirror.follow().await?;
        let parking = self.parking().await?;
        let name = &sha256_hex(&arguments.name)[..8];
        let group = format!("{source_id}-{target_id}-{name}");
        let position_name = format!("{source_id}-{name}");
        let names = (&*source_id, &*position_name);
        let standbys = |every| Standbys::new([&source, &target], names, every, metrics.clone());
        let standbys = arguments.sync_subscriptions.map(standbys).transpose()?;
        let reader = SourceReader::open(
            (source.clone(), &target),
            &group,
            name,
            start,
            arguments.subscription,
            metrics.clone(),
        )
        .await
        .with_context(at_source)?;
        let copies_all = start == Start::Begin && arguments.subscription.is_none();
        let continuity = Continuity::open(source, target.clone(), &reader, copies_all).await?;
        let writer = TargetWriter {
            continuity,
            position_name,
            source_name: from.address.name().to_owned(),
            pace: Default::default(),
            source_id,
            target_id,
            target,
            mirror,
            parking,
            schema_registry,
            metrics: metrics.clone(),
        };
        Ok(Route {
            reader,
            writer,
            standbys,
            held: Held::new(self.budget.clone()),
        })
    }
}

/// With its identity.
async fn connect_source(arguments: &Arguments, from: &End) -> anyhow::Result<(Peer, String)> {
    let mut source = Peer::connect(from.endpoint.clone()).await?;
    let id = source
        .identity()
        .await?
        .ok_or_else(|| missing("it does not exist"))?;
    if !arguments.plain.contains(&Side::From) {
        source.ask_to_replicate().await?;
    }
    Ok((source, id))
}

async fn connect_target(
    arguments: &Arguments,
    to: &End,
    source: &Peer,
) -> anyhow::Result<(Peer, String)> {
    let mut target = Peer::connect(to.endpoint.clone()).await?;
    if arguments.create && target.identity().await?.is_none() {
        mirror::create(source, &target).await?;
    }
    let id = target
        .identity()
        .await?
        .ok_or_else(|| missing("it does not exist; --create makes it"))?;
    if !arguments.plain.contains(&Side::To) {
        target.ask_to_replicate().await?;
    }
    Ok((target, id))
}

pub fn missing(detail: &str) -> ClientError {
    ClientError::refused(StatusCode::NOT_FOUND, detail)
}
