//! What both ends of a QUIC connection agree on. Each stream stands for a connection of HTTP/1.1, so a
//! request meets the same code and limits as over TCP.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use quinn::{Endpoint, EndpointConfig, ServerConfig, TokioRuntime, TransportConfig, VarInt};
use socket2::{Domain, Socket, Type};

use crate::delivery_rate;

/// For ALPN.
pub const PROTOCOL: &[u8] = b"rioni/1";
/// A connection whose other end has been silent for so long is dead. It limits a handshake too.
pub const SILENCE: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// quinn gives up on a stream with over 1,024 gaps, which this stays below at a loss of 15%.
const STREAM_WINDOW_BYTES: u32 = 8 << 20;
/// What a server holds for one connection, in each direction.
const CONNECTION_WINDOW_BYTES: u32 = 16 << 20;
const MAX_STREAMS: u32 = 10_000;
/// The kernel may grant less.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;

fn transport() -> TransportConfig {
    let mut config = TransportConfig::default();
    config
        .congestion_controller_factory(Arc::new(delivery_rate::Factory))
        .initial_rtt(Duration::from_millis(150))
        .max_idle_timeout(SILENCE.try_into().ok())
        .stream_receive_window(STREAM_WINDOW_BYTES.into())
        .send_window(CONNECTION_WINDOW_BYTES.into())
        .max_concurrent_uni_streams(VarInt::from_u32(0))
        .datagram_receive_buffer_size(None);
    config
}

pub fn server_transport() -> Arc<TransportConfig> {
    let mut config = transport();
    config
        .receive_window(CONNECTION_WINDOW_BYTES.into())
        .max_concurrent_bidi_streams(MAX_STREAMS.into());
    Arc::new(config)
}

/// Only its streams have windows, or those that a relay has stopped reading would hold up its commits.
pub(crate) fn client_transport() -> Arc<TransportConfig> {
    let mut config = transport();
    config
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_concurrent_bidi_streams(VarInt::from_u32(0));
    Arc::new(config)
}

pub fn bind(address: SocketAddr, server: Option<ServerConfig>) -> io::Result<Endpoint> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    // The usual buffer overflows whenever the process waits for a core.
    socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.bind(&address.into())?;
    let config = EndpointConfig::default();
    Endpoint::new(config, server, socket.into(), Arc::new(TokioRuntime))
}
