//! `rioni serve`: start-up and shutdown.

mod access_flags;
mod auth_flags;
mod console_flags;
mod credentials;
mod flags;
mod metrics_flags;
mod network_flags;
mod open_files;
mod operation_flags;
mod span_export;
mod storage;

use std::{io::Write, sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use futures_util::future::OptionFuture;
use rioni_bus::{
    admin::{Audit, Quotas},
    publish::Publisher,
    readiness::Readiness,
    registry::Registry,
    stream::{Memory, Streams},
    subscription::{Subscriptions, Webhooks},
    webhook::{Courier, Guard},
};
use rioni_metrics::Traffic;
use rioni_model::system_types::SystemType;
use rioni_server::{
    Authentication, BrowserGuard, Budget, Bus, ConsoleSettings, HttpSettings, StreamSlots,
};
use rioni_store::Store;
use rioni_terminal::{logging, signals::StopSignals};
use tokio::{
    net::{TcpListener, TcpSocket, lookup_host},
    task::JoinSet,
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{
    credentials::database_url,
    flags::{Flags, StorageFlags, TimeFlags},
    storage::kafka_settings,
};
use self::{open_files::Sockets, span_export::SpanExport, storage::Storage};

/// Below the 30 s after which Kubernetes kills a pod.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
const LISTEN_BACKLOG: u32 = 4096;

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    logging::start(flags.operation.log_format);
    let registry_settings = flags.registry_settings()?;
    let tls = flags.network.tls()?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let authentication = flags.auth.authentication()?;
    let console = flags
        .console
        .settings(&flags.auth, authentication.is_some())?;
    let spans = SpanExport::start(flags.operation.otlp_endpoint.as_deref())?;
    let listener = listen(&flags).await?;
    let metrics_listener = flags.metrics.listen().await?;
    let storage = storage::open(&flags).await?;
    let registry = Arc::new(
        Registry::join(
            storage.store.clone(),
            storage.log.clone(),
            registry_settings,
        )
        .await?,
    );
    let stopping = CancellationToken::new();
    let bus = Arc::new(assemble(
        &flags,
        &storage,
        registry,
        (authentication, console),
        spans.as_ref(),
        &stopping,
    ));

    let mut background = start_background(&bus, &storage.store);
    let _serving_metrics =
        metrics_listener.map(|port| rioni_server::serve_metrics(port, bus.clone()));
    if let Err(error) = bus.registry.ensure(SystemType::DeadLetterQueue).await {
        tracing::warn!(%error, "the dead letter queue is created when it is first needed");
    }
    let mut signals = StopSignals::listen()?;
    // Nobody reading the line is no reason to stop.
    let _ = writeln!(
        std::io::stdout(),
        "Rioni is listening on {scheme}://{}",
        listener.local_addr()?
    );
    let serving = async {
        tokio::join!(
            rioni_server::serve(listener, tls, bus.clone(), stopping.clone()),
            async {
                signals.next().await;
                bus.readiness.leave();
                let delay = flags.operation.shutdown_delay;
                if !delay.is_zero() {
                    tracing::info!(?delay, "serving on while load balancers move away");
                    bus.subscriptions.wind_down();
                    let _ = timeout(delay, signals.next()).await;
                }
                stopping.cancel();
            }
        )
    };
    tokio::select! {
        _ = serving => {}
        // Without it the node would look healthy and refuse all work; a restart mends that.
        ended = background.join_next() => bail!("the node's background work has stopped: {ended:?}"),
    }

    tracing::info!("stopping: finishing requests and ending streams");
    bus.tasks.close();
    tokio::select! {
        () = bus.tasks.wait() => {}
        () = signals.next() => tracing::warn!("stopping at once"),
        () = tokio::time::sleep(DRAIN_TIMEOUT) => tracing::warn!(open = bus.tasks.len(), "not waiting any longer for slow clients"),
    }
    background.shutdown().await;
    let close = async {
        // A write that is still running keeps its claim on the lease.
        if bus.tasks.is_empty()
            && let Err(error) = bus.registry.leave().await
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

fn assemble(
    flags: &Flags,
    storage: &Storage,
    registry: Arc<Registry>,
    (authentication, console): (Option<Authentication>, ConsoleSettings),
    spans: Option<&SpanExport>,
    stopping: &CancellationToken,
) -> Bus {
    let limits = &flags.limits;
    let publisher = Publisher::new(
        registry.clone(),
        storage.store.clone(),
        limits.batch(),
        flags.times.max_publish_wait,
    );
    let streams = Streams {
        registry: registry.clone(),
        buffer_bytes: limits.stream_buffer_bytes,
        memory: Memory::new(limits.stream_memory_bytes),
        stopping: stopping.clone(),
    };
    let sockets = Sockets::within_file_limit(limits.max_connections);
    let tasks = TaskTracker::new();
    Bus {
        audit: Audit::new(
            publisher.clone(),
            flags.access.audit_salt.clone(),
            tasks.clone(),
        ),
        readiness: Readiness::new(storage.store.clone(), storage.log.clone(), registry.clone()),
        quotas: Quotas::new(flags.access.quotas()),
        subscriptions: Arc::new(Subscriptions::new(
            storage.store.clone(),
            streams.clone(),
            publisher.clone(),
            limits.subscriptions(),
            Webhooks {
                courier: Courier::new(
                    Guard {
                        allowed: flags.network.webhook_allow_network.clone(),
                    },
                    sockets.webhook_requests,
                ),
                need_principal: authentication.is_some(),
            },
        )),
        publisher,
        registry,
        traffic: Traffic::default(),
        lag: flags.metrics.lag_watch(),
        settings: HttpSettings {
            budget: Budget::new(limits.max_bytes_in_flight),
            write_timeout: flags.times.write_timeout,
            batch_bytes: limits.max_batch_bytes,
            request_bytes: limits.request_bytes(),
            max_connections: sockets.connections,
            stream_slots: StreamSlots::within(sockets.connections),
            cors_origins: flags.network.cors_origin.clone(),
            browser_guard: BrowserGuard {
                loopback_hosts_only: flags.auth.mode().is_none(),
            },
            authentication,
            console,
            tracer: spans.map(SpanExport::tracer),
        },
        streams,
        tasks,
    }
}

/// Each in a task of its own, so that leases, readiness and commits wait for no other's turn.
fn start_background(bus: &Arc<Bus>, store: &Store) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    let node = bus.clone();
    tasks.spawn(async move { node.registry.run().await });
    let node = bus.clone();
    tasks.spawn(async move { node.readiness.run().await });
    let node = bus.clone();
    tasks.spawn(async move { node.subscriptions.run_commits().await });
    let node = bus.clone();
    tasks.spawn(async move { node.subscriptions.run(&node.tasks).await });
    let node = bus.clone();
    tasks.spawn(async move { node.publisher.run().await });
    let node = bus.clone();
    tasks.spawn(async move { node.lag.run(&node.subscriptions).await });
    let store = store.clone();
    tasks.spawn(async move { store.relay_signals().await });
    tasks
}

async fn listen(flags: &Flags) -> anyhow::Result<TcpListener> {
    let wanted = &flags.listen;
    let address = lookup_host(wanted)
        .await
        .ok()
        .and_then(|mut found| found.next());
    let address = address
        .with_context(|| format!("--listen {wanted} is not an address such as 127.0.0.1:8080"))?;
    ensure!(
        address.ip().is_loopback() || flags.auth.mode().is_some(),
        "{address} is not a loopback address, and authentication is off; pass --auth-issuer, or --auth none to let everyone who can reach it in"
    );
    let bind = || {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(LISTEN_BACKLOG)
    };
    bind().with_context(|| format!("cannot listen on {address}"))
}
