//! Accepts connections and serves HTTP/1.1 on them, until the node stops.

use std::{
    net::IpAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use axum::http::Request;
use futures_util::TryFutureExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rioni_metrics::Cause;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Bus, Tls,
    idle::{Activity, IdleConnections, ReplyBody},
    layers,
    router::SealedRouter,
    routes,
    socket::Socket,
};

/// Also the idle time between requests: longer than load balancers' usual 60 s, so they close first.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
const MAX_HEAD_BYTES: usize = 256 * 1024;
/// How long a closing connection may take over its last reply.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(60);
const LINGER: Duration = Duration::from_secs(2);
/// Not a round number, which a client's own pause between requests would be.
const REUSE_GRACE: Duration = Duration::from_millis(700);
pub(super) const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long a new connection waits for the slot of the connection that was closed for it.
const EVICTION_TIMEOUT: Duration = Duration::from_secs(1);
/// Past the limit, for probes, commits and refusals.
const SPARE_CONNECTIONS: usize = 256;

/// A request's handle on its connection.
#[derive(Clone)]
pub struct Connection {
    /// Behind a proxy, this is the proxy.
    pub peer: IpAddr,
    closing: CancellationToken,
    /// How many requests the connection has begun, and how many it had with this one.
    requests: Arc<AtomicU64>,
    request_number: u64,
    activity: Arc<Activity>,
}

/// What serving one connection takes, besides its socket.
pub(super) struct ConnectionSetup {
    pub peer: IpAddr,
    pub router: SealedRouter,
    pub closing: CancellationToken,
    pub activity: Arc<Activity>,
    pub write_timeout: Duration,
}

impl Connection {
    pub(super) fn activity(&self) -> &Activity {
        &self.activity
    }

    /// Closes after this reply, unless another request follows at once. The reply does not announce
    /// the close, so without the pause a client that keeps connections would lose that request.
    pub async fn close_unless_reused(&self) {
        self.closing.run_until_cancelled(sleep(REUSE_GRACE)).await;
        if self.requests.load(Ordering::Relaxed) == self.request_number {
            self.closing.cancel();
        }
    }
}

/// Returns once no more connections are accepted. Those that are open finish in `bus.tasks`.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Arc<Tls>>,
    bus: Arc<Bus>,
    stopping: CancellationToken,
) {
    let follow = |tls: Arc<Tls>| AbortOnDropHandle::new(tokio::spawn(tls.follow_files()));
    let _reloading = tls.clone().map(follow);
    let (router, router_when_full) = routes::all().seal(routes::UNKNOWN_PATH, &bus);
    let usual = ConnectionSlots::new(bus.settings.max_connections);
    let spare = ConnectionSlots::new(SPARE_CONNECTIONS);
    let mut number = 0;
    while let Some(accepted) = stopping.run_until_cancelled(listener.accept()).await {
        let (socket, peer) = match accepted {
            Ok((socket, address)) => (socket, address.ip().to_canonical()),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        number += 1;
        let (slot, router, activity) = if let Some(slot) = usual.take().await {
            (slot, router.clone(), usual.idle.enter(number))
        } else if let Some(slot) = spare.take().await {
            (slot, router_when_full.clone(), spare.idle.enter(number))
        } else {
            bus.traffic.refused(Cause::Overloaded);
            continue;
        };
        let _ = socket.set_nodelay(true);
        let evicted = activity.evicted.clone();
        let tls = tls.clone();
        let setup = ConnectionSetup {
            peer,
            router,
            closing: stopping.child_token(),
            activity,
            write_timeout: bus.settings.write_timeout,
        };
        let open = bus.traffic.open_connection();
        bus.tasks.spawn(async move {
            tokio::select! {
                biased;
                () = evicted.cancelled() => {}
                () = async {
                    match tls {
                        None => serve_connection(socket, setup).await,
                        // Boxed, so that plain connections do not carry its size.
                        Some(tls) => Box::pin(serve_over_tls(&tls, socket, setup)).await,
                    }
                } => {}
            }
            drop((slot, open));
        });
    }
}

/// A limit on connections, with those among them that may be closed to make room.
struct ConnectionSlots {
    free: Arc<Semaphore>,
    idle: Arc<IdleConnections>,
}

impl ConnectionSlots {
    fn new(limit: usize) -> Self {
        Self {
            free: Arc::new(Semaphore::new(limit)),
            idle: Arc::default(),
        }
    }

    async fn take(&self) -> Option<OwnedSemaphorePermit> {
        match self.free.clone().try_acquire_owned() {
            Ok(slot) => Some(slot),
            Err(_) if self.idle.evict_longest() => {
                let freed = timeout(EVICTION_TIMEOUT, self.free.clone().acquire_owned());
                freed.await.ok()?.ok()
            }
            Err(_) => None,
        }
    }
}

async fn serve_over_tls(tls: &Tls, socket: TcpStream, setup: ConnectionSetup) {
    let handshake = setup.closing.run_until_cancelled(tls.handshake(socket));
    if let Some(socket) = handshake.await.flatten() {
        serve_connection(socket, setup).await;
    }
}

pub(super) async fn serve_connection(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    setup: ConnectionSetup,
) {
    let ConnectionSetup { activity, .. } = &setup;
    let mut socket = Socket::new(socket, activity.clone(), setup.write_timeout);
    let requests = Arc::new(AtomicU64::new(0));
    let service = service_fn(|mut request: Request<Incoming>| {
        activity.mark_busy();
        layers::drop_trailing_slash(request.uri_mut());
        request.extensions_mut().insert(Connection {
            peer: setup.peer,
            closing: setup.closing.clone(),
            requests: requests.clone(),
            request_number: requests.fetch_add(1, Ordering::Relaxed) + 1,
            activity: activity.clone(),
        });
        let activity = activity.clone();
        setup.router.call(request).map_ok(|mut response| {
            let _slot = response.extensions_mut().remove();
            response.map(|body| ReplyBody {
                body,
                activity,
                _slot,
            })
        })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_header_size(MAX_HEAD_BYTES)
        .max_buf_size(MAX_HEAD_BYTES);
    {
        // An error here is the client's own: a reset, a timeout, or text that is not HTTP.
        let mut connection = pin!(http.serve_connection(TokioIo::new(&mut socket), service));
        let ended = setup.closing.run_until_cancelled(connection.as_mut()).await;
        if ended.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(CLOSE_TIMEOUT, connection).await;
            return;
        }
    }
    // Closing with unread input sends a reset, which can destroy the refusal of a large body.
    let linger = async {
        socket.shutdown().await.ok();
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, linger).await;
}
