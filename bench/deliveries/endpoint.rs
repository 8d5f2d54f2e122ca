//! An endpoint that accepts every request of a webhook.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path},
    http::StatusCode,
    routing::post,
};
use serde_json::json;
use tokio::net::TcpSocket;

use super::Tally;

const BACKLOG: u32 = 8192;

pub async fn run(address: SocketAddr, events_each: usize, tally: Arc<Tally>) -> anyhow::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    let listener = socket.listen(BACKLOG)?;
    let accept = async move |Path(webhook): Path<usize>, body: Bytes| {
        tally.settle(tally.note(&body, webhook * events_each));
        StatusCode::NO_CONTENT
    };
    let routes = Router::new().route("/{webhook}", post(accept));
    println!("{}", json!({"ready": true}));
    tokio::spawn(async { axum::serve(listener, routes.layer(DefaultBodyLimit::disable())).await });
    std::future::pending().await
}

/// Lets the last replies out.
pub async fn linger() {
    tokio::time::sleep(Duration::from_millis(200)).await;
}
