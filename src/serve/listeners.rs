//! The sockets on which a node serves.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, ensure};
use rioni_server::{Listeners, QuicListener, Tls};
use tokio::net::{TcpSocket, lookup_host};

use super::Flags;

const LISTEN_BACKLOG: u32 = 4096;

pub async fn open(flags: &Flags) -> anyhow::Result<Listeners> {
    let tls = flags.network.tls()?;
    let tcp_address = address(flags, "--listen", &flags.listen).await?;
    let bind = || {
        let socket = if tcp_address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(tcp_address)?;
        socket.listen(LISTEN_BACKLOG)
    };
    let tcp = bind().with_context(|| format!("cannot listen on {tcp_address}"))?;
    let quic = quic(flags, tls.clone()).await?;
    let quic = (quic.map(|(address, tls)| QuicListener::bind(address, tls))).transpose()?;
    Ok(Listeners {
        tcp,
        congestion: flags.network.tcp_congestion.clone(),
        tls,
        quic,
    })
}

/// Where and with which certificate, if it is asked for.
pub async fn quic(
    flags: &Flags,
    tls: Option<Arc<Tls>>,
) -> anyhow::Result<Option<(SocketAddr, Arc<Tls>)>> {
    let Some(wanted) = &flags.network.quic_listen else {
        return Ok(None);
    };
    let tls = tls
        .context("--quic-listen needs --tls-cert and --tls-key, since QUIC is always encrypted")?;
    Ok(Some((address(flags, "--quic-listen", wanted).await?, tls)))
}

pub async fn address(flags: &Flags, flag: &str, wanted: &str) -> anyhow::Result<SocketAddr> {
    let address = lookup_host(wanted)
        .await
        .ok()
        .and_then(|mut found| found.next());
    let address = address
        .with_context(|| format!("{flag} {wanted} is not an address such as 127.0.0.1:8080"))?;
    ensure!(
        address.ip().is_loopback() || flags.auth.mode().is_some(),
        "{address} is not a loopback address, and authentication is off; pass --auth-issuer or --auth-tokens-file, or --auth none to let everyone who can reach it in"
    );
    Ok(address)
}
