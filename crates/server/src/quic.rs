//! Accepts QUIC connections. Each of their streams is served as a connection of HTTP/1.1.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use quinn::{Connection, Endpoint, Incoming, ServerConfig, crypto::rustls::QuicServerConfig};
use rioni_link::quic;
use rioni_metrics::Cause;
use tokio::{
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Bus, Tls,
    server::{ConnectionSetup, serve_connection},
    slots::Slots,
};

/// Each can make the node hold a window in both directions. A relay needs one.
const MAX_CONNECTIONS: usize = 64;
const MAX_WAITING_HANDSHAKES: usize = 256;
const HANDSHAKE_BUFFER_BYTES: u64 = 64 << 10;
/// For the last packet, which spares the client a wait for silence.
const GOODBYE: Duration = Duration::from_millis(500);

pub struct QuicListener {
    endpoint: Endpoint,
    tls: Arc<Tls>,
}

impl QuicListener {
    pub fn bind(address: SocketAddr, tls: Arc<Tls>) -> anyhow::Result<Self> {
        let endpoint = quic::bind(address, Some(config(&tls)?))
            .with_context(|| format!("cannot listen for QUIC on {address}"))?;
        Ok(Self { endpoint, tls })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.endpoint.local_addr()
    }

    pub(super) async fn serve(self, bus: Arc<Bus>, slots: Arc<Slots>, stopping: CancellationToken) {
        let free = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Some(Some(incoming)) = stopping.run_until_cancelled(self.endpoint.accept()).await
        {
            // As with TCP, only a client that has shown its address takes a place.
            if !incoming.remote_address_validated() {
                let _ = incoming.retry();
            } else if let Ok(place) = free.clone().try_acquire_owned() {
                let handshake = handshake(incoming, self.tls.clone());
                let (shared, slots, stopping) = (bus.clone(), slots.clone(), stopping.clone());
                bus.tasks.spawn(async move {
                    if let Some(Some(connection)) = stopping.run_until_cancelled(handshake).await {
                        serve_streams(connection, &shared, &slots, &stopping).await;
                    }
                    drop(place);
                });
            } else {
                bus.traffic.refused(Cause::Overloaded);
                incoming.refuse();
            }
        }
        bus.tasks.spawn(async move {
            tokio::select! {
                () = async {
                    let _ = free.acquire_many(MAX_CONNECTIONS as u32).await;
                    let _ = timeout(GOODBYE, self.endpoint.wait_idle()).await;
                } => {}
                () = async {
                    while let Some(late) = self.endpoint.accept().await {
                        late.refuse();
                    }
                } => {}
            }
        });
    }
}

/// With the certificate as it is now.
fn config(tls: &Tls) -> anyhow::Result<ServerConfig> {
    let mut crypto = (*tls.current()).clone();
    crypto.alpn_protocols = vec![quic::PROTOCOL.to_vec()];
    let mut config = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(crypto)?));
    config
        .transport_config(quic::server_transport())
        .max_incoming(MAX_WAITING_HANDSHAKES)
        .incoming_buffer_size(HANDSHAKE_BUFFER_BYTES);
    Ok(config)
}

async fn handshake(incoming: Incoming, tls: Arc<Tls>) -> Option<Connection> {
    let shake = async {
        let connecting = incoming.accept_with(Arc::new(config(&tls)?))?;
        anyhow::Ok(timeout(quic::SILENCE, connecting).await??)
    };
    let failed = |error: &anyhow::Error| tracing::debug!(%error, "a QUIC handshake failed");
    shake.await.inspect_err(failed).ok()
}

async fn serve_streams(
    connection: Connection,
    bus: &Bus,
    slots: &Slots,
    stopping: &CancellationToken,
) {
    let mut streams = JoinSet::new();
    loop {
        let (send, receive) = tokio::select! {
            biased;
            () = stopping.cancelled() => break,
            Some(_) = streams.join_next() => continue,
            accepted = connection.accept_bi() => match accepted {
                Ok(stream) => stream,
                Err(_) => break,
            },
            () = sleep(bus.settings.idle_timeout), if streams.is_empty() => break,
        };
        let Some(slot) = slots.take().await else {
            continue;
        };
        let peer = connection.remote_address().ip().to_canonical();
        let setup = ConnectionSetup::new(peer, &slot, bus, stopping);
        let write_timeout = setup.write_timeout;
        streams.spawn(async move {
            let mut stream = tokio::io::join(receive, send);
            let serve = async {
                serve_connection(&mut stream, setup).await;
                // The kernel goes on sending for a closed TCP socket. Here that takes the connection.
                let _ = stream.writer_mut().finish();
                timeout(write_timeout, stream.writer().stopped()).await
            };
            if !matches!(
                slot.activity.evicted.run_until_cancelled(serve).await,
                Some(Ok(_))
            ) {
                let _ = stream.writer_mut().reset(0_u8.into());
            }
        });
    }
    // A relay commits on new streams, and should learn at once that it must go elsewhere.
    let turn_away = async { while connection.accept_bi().await.is_ok() {} };
    let mut finish = std::pin::pin!(async { while streams.join_next().await.is_some() {} });
    tokio::select! {
        () = &mut finish => {}
        () = turn_away => finish.await,
    }
    connection.close(0_u8.into(), b"the server has closed the connection");
}
