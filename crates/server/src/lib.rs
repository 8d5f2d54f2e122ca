//! The HTTP server: routes, their types and errors, and the layers around them.
//!
//! Part of the `rioni` program. Its items are not public API.

pub mod auth;
mod body;
mod document;
mod errors;
mod event_source;
mod examples;
mod extract;
mod headers;
mod http2;
mod idle;
mod known_names;
mod layers;
mod links;
mod members;
mod metrics_server;
mod policy;
mod problem;
mod quic;
mod router;
mod routes;
mod scrape;
mod server;
mod slots;
mod socket;
mod streaming;
mod tls;
mod warnings;

use std::{sync::Arc, time::Duration};

use axum::extract::FromRef;
use opentelemetry_sdk::trace::SdkTracer;
use rioni_bus::{
    admin::{Audit, Quotas},
    catalog::Catalog,
    publish::Publisher,
    readiness::Readiness,
    registry::Registry,
    stream::Streams,
    subscription::{LagWatch, Subscriptions},
};
use rioni_metrics::Traffic;
use tokio_util::task::TaskTracker;

pub use self::{
    body::Budget,
    layers::{Authentication, BrowserGuard, CorsOrigin, RouteScopes},
    metrics_server::{serve_metrics, serve_sheet},
    quic::QuicListener,
    routes::console::ConsoleSettings,
    server::{Listeners, serve},
    streaming::StreamSlots,
    tls::Tls,
};

/// All that the routes can reach.
pub struct Bus {
    pub registry: Arc<Registry>,
    pub catalog: Arc<Catalog>,
    pub publisher: Publisher,
    pub streams: Streams,
    pub subscriptions: Subscriptions,
    pub audit: Audit,
    pub quotas: Option<Quotas>,
    pub readiness: Readiness,
    pub traffic: Traffic,
    pub lag: Arc<LagWatch>,
    pub settings: HttpSettings,
    /// Connections, requests that change something, and streams. Shutdown waits for them.
    pub tasks: TaskTracker,
}

pub struct HttpSettings {
    pub budget: Budget,
    pub write_timeout: Duration,
    pub idle_timeout: Duration,
    /// A published batch, after decompression.
    pub batch_bytes: usize,
    /// Any other request body, after decompression.
    pub request_bytes: usize,
    pub max_connections: usize,
    pub stream_slots: StreamSlots,
    pub cors_origins: Vec<CorsOrigin>,
    pub browser_guard: BrowserGuard,
    /// `None` while authentication is off.
    pub authentication: Option<Authentication>,
    pub console: ConsoleSettings,
    /// `None` unless spans are exported.
    pub tracer: Option<SdkTracer>,
}

/// The router's state. It is a type of this crate, so that another crate's type can be an extractor.
#[derive(Clone)]
pub struct RouterState(Arc<Bus>);

impl FromRef<RouterState> for Arc<Bus> {
    fn from_ref(state: &RouterState) -> Self {
        state.0.clone()
    }
}

type State = axum::extract::State<Arc<Bus>>;
