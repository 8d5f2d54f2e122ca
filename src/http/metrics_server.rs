//! `--metrics-listen`: a second port, with the metrics for Prometheus and nothing else.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    middleware::{Next, from_fn},
    routing::get,
};
use tokio::{net::TcpListener, task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    Bus,
    idle::Idle,
    layers::attach_flow_id,
    problem::Problem,
    scrape,
    server::{ACCEPT_PAUSE, Conversation, converse},
};
use crate::metrics::{Format, Sheet};

/// Further ones wait to be accepted.
const MAX_CONNECTIONS: usize = 32;
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn serve_metrics(listener: TcpListener, bus: Arc<Bus>) {
    serve_sheet(listener, move |sheet| scrape::report(&bus, sheet)).await;
}

/// It ends, with its connections, when the future is dropped.
pub async fn serve_sheet(listener: TcpListener, fill: impl Fn(&mut Sheet) + Send + Sync + 'static) {
    let fill = Arc::new(fill);
    let answer = move |headers: HeaderMap| {
        let format = scrape::wanted_format(&headers).unwrap_or(Format::Prometheus);
        scrape::reply(format, move |sheet| fill(sheet))
    };
    let app = Router::new()
        .route("/metrics", get(answer))
        .fallback(async || Problem::not_found("This port serves only /metrics."))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "This port takes only GET.")
        })
        .layer(from_fn(|request, next: Next| {
            attach_flow_id(request, |request| next.run(request))
        }));
    let mut connections = JoinSet::new();
    loop {
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((socket, peer)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let conversation = Conversation {
            peer: peer.ip(),
            app: app.clone(),
            closing: CancellationToken::new(),
            activity: Arc::<Idle>::default().enter(0),
            write_timeout: WRITE_TIMEOUT,
        };
        connections.spawn(converse(socket, conversation));
    }
}
