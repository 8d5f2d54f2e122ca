//! A client's QUIC connection, which is made again once it is lost.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::select_all};
use hyper_util::client::legacy::connect;
use quinn::{
    ClientConfig, Connection, ConnectionError, RecvStream, SendStream,
    crypto::rustls::QuicClientConfig,
};
use rioni_client::ClientError;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::lookup_host,
    sync::Mutex,
    time::Instant,
};
use tokio_rustls::rustls;

use crate::{
    quic::{PROTOCOL, SILENCE, bind, client_transport},
    trust::unusable,
};

/// Of a host's addresses, so many are tried at once.
const MAX_ADDRESSES: usize = 8;

pub struct QuicDialer {
    host: String,
    port: u16,
    config: ClientConfig,
    /// The latest attempt, and when it ended.
    latest: Mutex<Option<(Result<Connection, String>, Instant)>>,
}

pub struct Stream(SendStream, RecvStream);

impl QuicDialer {
    pub fn new(host: &str, port: u16, mut tls: rustls::ClientConfig) -> Result<Self, ClientError> {
        tls.alpn_protocols = vec![PROTOCOL.to_vec()];
        let crypto = QuicClientConfig::try_from(tls).map_err(unusable)?;
        let mut config = ClientConfig::new(Arc::new(crypto));
        config.transport_config(client_transport());
        Ok(Self {
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            config,
            latest: Mutex::default(),
        })
    }

    pub async fn open(&self) -> io::Result<Stream> {
        let connection = self.connection().await.map_err(io::Error::other)?;
        let (send, receive) = connection.open_bi().await?;
        Ok(Stream(send, receive))
    }

    /// Those who waited for an attempt share its failure, or each would wait out one of its own.
    async fn connection(&self) -> Result<Connection, String> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        match &*latest {
            Some((Ok(open), _)) if open.close_reason().is_none() => Ok(open.clone()),
            Some((Err(cause), at)) if *at > asked => Err(cause.clone()),
            _ => {
                let outcome = self.connect().await;
                *latest = Some((outcome.clone(), Instant::now()));
                outcome
            }
        }
    }

    async fn connect(&self) -> Result<Connection, String> {
        let found = lookup_host((&*self.host, self.port)).await;
        let addresses = found
            .map_err(|error| error.to_string())?
            .take(MAX_ADDRESSES);
        let mut pending = Vec::from_iter(addresses.map(|address| self.connect_to(address).boxed()));
        let mut causes = Vec::new();
        while !pending.is_empty() {
            let (outcome, _, rest) = select_all(pending).await;
            match outcome {
                Ok(connection) => return Ok(connection),
                Err(cause) if !causes.contains(&cause) => causes.push(cause),
                Err(_) => {}
            }
            pending = rest;
        }
        Err(causes.join("; "))
    }

    async fn connect_to(&self, address: SocketAddr) -> Result<Connection, String> {
        let any = match address {
            SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
            SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
        };
        let endpoint = bind(any, None).map_err(|error| format!("{address}: {error}"))?;
        let connecting = endpoint.connect_with(self.config.clone(), address, &self.host);
        let connected = connecting.map_err(|error| error.to_string())?.await;
        connected.map_err(|error| match error {
            ConnectionError::TimedOut => format!(
                "UDP port {} has not answered QUIC within {} seconds: the server needs --quic-listen with that port, \
                 and each firewall and load balancer on the way must pass UDP",
                self.port,
                SILENCE.as_secs()
            ),
            other => format!("QUIC: {other}"),
        })
    }
}

impl connect::Connection for Stream {
    fn connected(&self) -> connect::Connected {
        connect::Connected::new()
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        AsyncRead::poll_read(Pin::new(&mut self.1), context, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        AsyncWrite::poll_write(Pin::new(&mut self.0), context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
