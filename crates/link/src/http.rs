//! Carries a client's requests over connections of our own making, which reqwest does not allow.

use std::{io, path::Path, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{
    client::legacy::{
        Client,
        connect::{Connect, HttpConnector},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use reqwest::{Body, Request, Response};
use rioni_client::{ClientError, Transport};
use rioni_model::root_cause;
use tokio::{net::TcpStream, time::timeout};
use tower::{BoxError, ServiceExt, service_fn};
use url::Url;

use crate::{
    Congestion,
    quic::SILENCE,
    quic_dialer::QuicDialer,
    trust::{client_config, unusable},
};

/// For a request without a limit of its own, until its reply begins.
const HEAD_TIMEOUT: Duration = Duration::from_secs(150);

struct Link<C>(Client<C, Body>);

/// To the UDP port with the number of the URL's port.
pub fn over_quic(url: &Url, ca_file: Option<&Path>) -> Result<Arc<dyn Transport>, ClientError> {
    let (Some(host), Some(port), "https") =
        (url.host_str(), url.port_or_known_default(), url.scheme())
    else {
        let rule = "QUIC is always encrypted, so its URL starts with https://";
        return Err(ClientError::Misconfigured(rule.to_owned()));
    };
    let dialer = Arc::new(QuicDialer::new(host, port, client_config(ca_file)?)?);
    let connector = service_fn(move |_| -> BoxFuture<io::Result<_>> {
        let dialer = dialer.clone();
        Box::pin(async move { dialer.open().await.map(TokioIo::new) })
    });
    // A new stream costs no round trip.
    let mut builder = Client::builder(TokioExecutor::new());
    let client = builder.pool_max_idle_per_host(0).build(connector);
    Ok(Arc::new(Link(client)))
}

pub fn over_tcp(
    congestion: Congestion,
    ca_file: Option<&Path>,
) -> Result<Arc<dyn Transport>, ClientError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(SILENCE));
    tcp.set_keepalive(Some(SILENCE));
    tcp.set_keepalive_interval(Some(SILENCE));
    let tcp = tcp.map_result(move |connected: Result<TokioIo<TcpStream>, _>| {
        let stream = connected?;
        congestion.apply(stream.inner())?;
        Ok::<_, BoxError>(stream)
    });
    let tls = HttpsConnectorBuilder::new().with_tls_config(client_config(ca_file)?);
    let connector = tls.https_or_http().enable_http1().wrap_connector(tcp);
    let mut builder = Client::builder(TokioExecutor::new());
    let client = builder.pool_timer(TokioTimer::new()).build(connector);
    Ok(Arc::new(Link(client)))
}

impl<C: Connect + Clone + Send + Sync + 'static> Transport for Link<C> {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Response, ClientError>> {
        let (url, limit) = (request.url().origin(), request.timeout().copied());
        let exchange = async move {
            let sent = self.0.request(request.try_into().map_err(unusable)?).await;
            let reply = sent.map_err(|error| match error.is_connect() {
                true => ClientError::Unreachable {
                    url: url.ascii_serialization(),
                    cause: root_cause(&error),
                },
                false => ClientError::Broken(root_cause(&error)),
            })?;
            let (head, body) = reply.into_parts();
            let mut body = Body::wrap(body);
            // A request's own limit is for its whole reply.
            if limit.is_some() {
                let whole = body.collect().await;
                let whole = whole.map_err(|error| ClientError::Broken(root_cause(&error)))?;
                body = whole.to_bytes().into();
            }
            Ok(hyper::Response::from_parts(head, body).into())
        };
        Box::pin(async move {
            let late = |_| ClientError::Broken("operation timed out".to_owned());
            (timeout(limit.unwrap_or(HEAD_TIMEOUT), exchange).await).map_err(late)?
        })
    }
}
