//! `rioni serve`: start-up and shutdown.

mod access_flags;
mod auth_flags;
mod authentication;
mod console_flags;
mod credentials;
pub mod doctor;
mod flags;
mod issuers;
mod listeners;
mod metrics_flags;
mod network_flags;
mod open_files;
mod operation_flags;
mod secrets;
mod source_flags;
mod span_export;
mod storage;
mod wiring;

use std::{io::Write, sync::Arc, time::Duration};

use anyhow::bail;
use futures_util::future::OptionFuture;
use rioni_client::StopSignals;
use rioni_model::system_types::SystemType;
use rioni_runtime::workers::Workers;
use rioni_terminal::logging;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub use self::{
    credentials::{database_url, database_url_in},
    flags::{Flags, StorageFlags, TimeFlags},
    storage::kafka_settings,
};
use self::{span_export::SpanExport, wiring::Settings};

/// Below the 30 s after which Kubernetes kills a pod.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    logging::start(flags.operation.log_format);
    let mut settings = Settings::of(&flags)?;
    let spans = SpanExport::start(flags.operation.otlp_endpoint.as_deref())?;
    settings.tracer = spans.as_ref().map(SpanExport::tracer);
    let listeners = listeners::open(&flags).await?;
    let scheme = if listeners.tls.is_some() {
        "https"
    } else {
        "http"
    };
    let metrics_listener = flags.metrics.listen().await?;
    let mut storage = storage::open(&flags).await?;
    let key_ids = Vec::from_iter(settings.secret_keys.iter().map(|key| key.id.as_str()));
    storage.store = storage.store.clone().with_secret_keys(&key_ids);
    let stopping = CancellationToken::new();
    let mut workers = Workers::default();
    let bus = Arc::new(wiring::start(&flags, settings, &storage, &stopping, &mut workers).await?);
    let _serving_metrics =
        metrics_listener.map(|port| rioni_server::serve_metrics(port, bus.clone()));
    if let Err(error) = bus.catalog.ensure(SystemType::DeadLetterQueue).await {
        tracing::warn!(%error, "the dead letter queue is created when it is first needed");
    }
    let mut signals = StopSignals::listen()?;
    // Nobody reading the line is no reason to stop.
    let _ = writeln!(
        std::io::stdout(),
        "Rioni is listening on {scheme}://{}",
        listeners.tcp.local_addr()?
    );
    if let Some(quic) = &listeners.quic {
        let address = quic.address()?;
        tracing::info!(%address, "listening for QUIC");
    }
    let serving = async {
        tokio::join!(
            rioni_server::serve(listeners, bus.clone(), stopping.clone()),
            async {
                signals.next().await;
                bus.readiness.leave();
                let delay = flags.operation.shutdown_delay;
                if !delay.is_zero() {
                    tracing::info!(?delay, "serving on while load balancers move away");
                    bus.subscriptions.sessions.wind_down();
                    let _ = timeout(delay, signals.next()).await;
                }
                stopping.cancel();
            }
        )
    };
    tokio::select! {
        _ = serving => {}
        // Without it the node would look healthy and refuse all work; a restart mends that.
        worker = workers.first_to_stop() => bail!("the node's background work has stopped: {worker}"),
    }

    tracing::info!("stopping: finishing requests and ending streams");
    bus.tasks.close();
    tokio::select! {
        () = bus.tasks.wait() => {}
        () = signals.next() => tracing::warn!("stopping at once"),
        () = tokio::time::sleep(DRAIN_TIMEOUT) => tracing::warn!(open = bus.tasks.len(), "not waiting any longer for slow clients"),
    }
    workers.shutdown().await;
    let close = async {
        // A write that is still running keeps its claim on the lease.
        if bus.tasks.is_empty()
            && let Err(error) = bus.registry.membership.leave().await
        {
            tracing::warn!(%error, "this node's lease is left to run out");
        }
        storage.log.close().await;
        storage.store.close().await;
    };
    let flush = OptionFuture::from(spans.map(SpanExport::finish));
    let _ = tokio::join!(timeout(CLOSE_TIMEOUT, close), flush);
    Ok(())
}
