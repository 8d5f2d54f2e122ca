//! Builds a node's parts, each from the ones before it, and starts their workers.

use std::sync::Arc;

use opentelemetry_sdk::trace::SdkTracer;
use rioni_bus::{
    admin::{Audit, Kpis, Quotas},
    catalog::{Catalog, CatalogSettings},
    publish::Publisher,
    readiness::Readiness,
    registry::Registry,
    stream::{Memory, Streams},
    subscription::{Subscriptions, WebhookSettings},
    webhook::{EgressProxy, Guard, SecretKey, WebhookClient},
};
use rioni_metrics::Traffic;
use rioni_runtime::workers::Workers;
use rioni_schema_registry::SchemaRegistry;
use rioni_server::{
    Authentication, BrowserGuard, Budget, Bus, ConsoleSettings, HttpSettings, StreamSlots,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Flags, authentication, open_files::Sockets, secrets, storage::Storage};

/// What is made from the flags before any storage is opened, because it can be refused.
pub struct Settings {
    pub catalog: CatalogSettings,
    pub authentication: Option<Authentication>,
    pub console: ConsoleSettings,
    pub schema_registries: Vec<Arc<SchemaRegistry>>,
    pub secret_keys: Vec<SecretKey>,
    pub webhook_proxy: Option<EgressProxy>,
    pub tracer: Option<SdkTracer>,
}

impl Settings {
    pub fn of(flags: &Flags) -> anyhow::Result<Self> {
        let catalog = flags.catalog_settings()?;
        let authentication = authentication::start(&flags.auth)?;
        Ok(Self {
            catalog,
            console: flags
                .console
                .settings(&flags.auth, authentication.is_some())?,
            authentication,
            schema_registries: flags.sources.schema_registries()?,
            secret_keys: flags.network.secret_keys()?,
            webhook_proxy: flags.network.webhook_proxy()?,
            tracer: None,
        })
    }
}

pub async fn start(
    flags: &Flags,
    settings: Settings,
    Storage { store, log, .. }: &Storage,
    stopping: &CancellationToken,
    workers: &mut Workers,
) -> anyhow::Result<Bus> {
    let limits = &flags.limits;
    let registry = Registry::start(
        store.clone(),
        log.clone(),
        flags.registry_settings(settings.schema_registries),
        workers,
    )
    .await?;
    let may_lack_keys = flags.network.allow_unreadable_secrets;
    let vault = match secrets::start(store, settings.secret_keys, may_lack_keys, workers).await {
        Ok(vault) => vault,
        Err(error) => {
            // Otherwise the others would wait for it, and store secrets so that it can read them.
            std::mem::take(workers).shutdown().await;
            let _ = registry.membership.leave().await;
            return Err(error);
        }
    };
    let signals = store.clone();
    workers.spawn("watch the database", async move {
        signals.relay_signals().await
    });
    let topic_prefix = flags.storage.kafka_topic_prefix.clone();
    let catalog = Catalog::start(
        store.clone(),
        registry.clone(),
        settings.catalog,
        topic_prefix,
        workers,
    );
    let publisher = Publisher::new(
        registry.clone(),
        catalog.clone(),
        store.clone(),
        limits.batch(),
        flags.times.max_publish_wait,
    );
    workers.spawn("expire keys", publisher.clone().remove_expired_keys());
    workers.spawn("record publishers", publisher.clone().record_publishers());
    let audit_salt = flags.access.audit_salt.clone();
    let (kpis, publish_kpis) = Kpis::new(
        registry.policy.watch_gateway(),
        &audit_salt,
        catalog.clone(),
        publisher.clone(),
    );
    workers.spawn("publish KPI events", publish_kpis);
    let streams = Streams {
        kpis: kpis.clone(),
        registry: registry.clone(),
        buffer_bytes: limits.stream_buffer_bytes,
        memory: Memory::new(limits.stream_memory_bytes),
        stopping: stopping.clone(),
    };
    let sockets = Sockets::within_file_limit(limits.max_connections);
    let allowed = flags.network.webhook_allow_network.clone();
    let webhooks = WebhookSettings {
        client: Arc::new(WebhookClient::new(
            Guard { allowed },
            settings.webhook_proxy,
            sockets.webhook_requests,
        )),
        vault,
        need_principal: settings.authentication.is_some(),
    };
    let tasks = TaskTracker::new();
    let subscriptions = Subscriptions::start(
        store,
        &catalog,
        &streams,
        publisher.clone(),
        limits.subscriptions(webhooks, flags.metrics.health()),
        tasks.clone(),
        workers,
    );
    let lag = Arc::new(flags.metrics.lag_watch());
    workers.spawn("measure lag", lag.clone().run(subscriptions.stats.clone()));
    let membership = registry.membership.clone();
    Ok(Bus {
        audit: Audit::new(publisher.clone(), kpis, audit_salt, tasks.clone()),
        readiness: Readiness::start(store.clone(), log.clone(), membership, workers),
        quotas: Quotas::new(flags.access.quotas()),
        traffic: Traffic::default(),
        settings: HttpSettings {
            budget: Budget::new(limits.max_bytes_in_flight),
            idle_timeout: flags.times.idle_timeout,
            write_timeout: flags.times.write_timeout,
            batch_bytes: limits.max_batch_bytes,
            request_bytes: limits.request_bytes(),
            max_connections: sockets.connections,
            stream_slots: StreamSlots::within(sockets.connections),
            cors_origins: flags.network.cors_origin.clone(),
            browser_guard: BrowserGuard {
                loopback_hosts_only: flags.auth.mode().is_none(),
            },
            authentication: settings.authentication,
            console: settings.console,
            tracer: settings.tracer,
        },
        registry,
        catalog,
        publisher,
        streams,
        subscriptions,
        lag,
        tasks,
    })
}
