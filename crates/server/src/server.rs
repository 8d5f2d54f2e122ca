//! Accepts connections and serves HTTP/1.1 or HTTP/2 on them, until the node stops.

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
use futures_util::{TryFutureExt, future::OptionFuture};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rioni_link::Congestion;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Bus, QuicListener, Tls, http2,
    idle::{Activity, ReplyBody},
    layers,
    router::SealedRouter,
    slots::{Slot, Slots},
    socket::Socket,
};

const MAX_HEAD_BYTES: usize = 256 * 1024;
/// How long a closing connection may take over its last reply.
pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_secs(60);
const LINGER: Duration = Duration::from_secs(2);
/// Not a round number, which a client's own pause between requests would be.
const REUSE_GRACE: Duration = Duration::from_millis(700);
pub(super) const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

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
    /// Also the time for a request's head.
    pub idle_timeout: Duration,
}

impl ConnectionSetup {
    pub fn new(peer: IpAddr, slot: &Slot, bus: &Bus, stopping: &CancellationToken) -> Self {
        Self {
            peer,
            router: slot.router.clone(),
            closing: stopping.child_token(),
            activity: slot.activity.clone(),
            write_timeout: bus.settings.write_timeout,
            idle_timeout: bus.settings.idle_timeout,
        }
    }
}

impl Connection {
    /// For a request of HTTP/2, which ends alone.
    pub(super) fn of_stream(
        peer: IpAddr,
        closing: CancellationToken,
        activity: Arc<Activity>,
    ) -> Self {
        Self {
            peer,
            closing,
            requests: Arc::default(),
            request_number: 0,
            activity,
        }
    }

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

pub struct Listeners {
    pub tcp: TcpListener,
    /// For each connection of `tcp`.
    pub congestion: Option<Congestion>,
    pub tls: Option<Arc<Tls>>,
    pub quic: Option<QuicListener>,
}

/// Returns once no more connections are accepted. Those that are open finish in `bus.tasks`.
pub async fn serve(mut listeners: Listeners, bus: Arc<Bus>, stopping: CancellationToken) {
    let follow = |tls: Arc<Tls>| AbortOnDropHandle::new(tokio::spawn(tls.follow_files()));
    let _reloading = listeners.tls.clone().map(follow);
    let slots = Arc::new(Slots::of(&bus));
    let quic =
        (listeners.quic.take()).map(|it| it.serve(bus.clone(), slots.clone(), stopping.clone()));
    tokio::join!(
        serve_tcp(listeners, bus, slots, stopping),
        OptionFuture::from(quic)
    );
}

async fn serve_tcp(
    listeners: Listeners,
    bus: Arc<Bus>,
    slots: Arc<Slots>,
    stopping: CancellationToken,
) {
    while let Some(accepted) = stopping.run_until_cancelled(listeners.tcp.accept()).await {
        let (socket, peer) = match accepted {
            Ok((socket, address)) => (socket, address.ip().to_canonical()),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let Some(slot) = slots.take().await else {
            continue;
        };
        let _ = socket.set_nodelay(true);
        if let Some(congestion) = &listeners.congestion {
            // It was tried at the start.
            let _ = congestion.apply(&socket);
        }
        let (tls, slots) = (listeners.tls.clone(), slots.clone());
        let setup = ConnectionSetup::new(peer, &slot, &bus, &stopping);
        bus.tasks.spawn(async move {
            tokio::select! {
                biased;
                () = slot.activity.evicted.cancelled() => {}
                () = async {
                    match tls {
                        None => serve_plain(socket, setup, slots).await,
                        // Boxed, so that plain connections do not carry its size.
                        Some(tls) => Box::pin(serve_over_tls(&tls, socket, setup, slots)).await,
                    }
                } => {}
            }
            drop(slot);
        });
    }
}

async fn serve_plain(socket: TcpStream, setup: ConnectionSetup, slots: Arc<Slots>) {
    // No method of HTTP/1.1 starts as the preface of HTTP/2 does.
    let mut start = [0; 3];
    let peeked = timeout(setup.idle_timeout, socket.peek(&mut start));
    if let Some(Ok(Ok(_))) = setup.closing.run_until_cancelled(peeked).await {
        match &start {
            b"PRI" => Box::pin(http2::serve(socket, setup, slots)).await,
            _ => serve_connection(socket, setup).await,
        }
    }
}

async fn serve_over_tls(tls: &Tls, socket: TcpStream, setup: ConnectionSetup, slots: Arc<Slots>) {
    let handshake = setup.closing.run_until_cancelled(tls.handshake(socket));
    if let Some(socket) = handshake.await.flatten() {
        match socket.get_ref().1.alpn_protocol() {
            Some(b"h2") => Box::pin(http2::serve(socket, setup, slots)).await,
            _ => serve_connection(socket, setup).await,
        }
    }
}

/// With HTTP/1.1.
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
        .header_read_timeout(setup.idle_timeout)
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
