//! A client of Rioni's HTTP API. It works with a Nakadi too, and refuses what a Nakadi would ignore.
//!
//! A service needs a [`Producer`], a [`Consumer`] or a [`Worker`], which go on through outages:
//!
//! ```no_run
#![doc = include_str!("../examples/consume.rs")]
//! ```
//!
//! [`Client::event_type`] and [`Client::subscription`] give the operations on one resource. Requests
//! are the types of `rioni-api`. Most replies are [`views`], which keep the server's JSON.
//! These do not try again by themselves.

mod consumer;
mod credentials;
mod dead_letters;
mod error;
mod event_types;
mod extensions;
mod handler;
mod metadata;
mod producer;
mod publish;
mod registration;
mod retry;
mod stopping;
mod stream;
mod subscriptions;
mod tokens;
mod trace;
mod transport;
pub mod views;
mod worker;

use std::{path::PathBuf, sync::Arc, time::Duration};

use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, header, redirect};
pub use rioni_api::Until;
use rioni_model::root_cause;
pub use rioni_model::timestamp::Timestamp;
pub use rioni_oauth::ClientCredentials;
use rioni_oauth::{TokenClient, TokenError};
use rioni_runtime::secret_file;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::OnceCell;
pub use tokio_util::sync::CancellationToken;
pub use url::Url;

use self::error::{broken, refusal, unexpected};
pub use self::{
    consumer::Consumer,
    credentials::{Credentials, server_url},
    dead_letters::LetterPage,
    error::{ClientError, Result},
    event_types::EventTypeClient,
    handler::{Handled, HandlerError, Message},
    metadata::fill_metadata,
    producer::{BatchSender, Producer, ProducerOptions, Receipt, Rejection, SendError},
    publish::{BatchKind, Published},
    registration::{Change, DataOp},
    retry::Retry,
    stopping::StopSignals,
    stream::{Batch, Batches},
    subscriptions::{Lease, NewSubscription, Start, SubscriptionClient, SubscriptionSearch},
    transport::Transport,
    worker::Worker,
};

/// One more than a dead letter keeps, so that it shows the cut.
const MAX_REASON_CHARS: usize = 301;
const USER_AGENT: &str = concat!("rioni/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Repartitioning may wait out a lease and a grace.
const READ_TIMEOUT: Duration = Duration::from_secs(150);

/// Clones share their connections.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    transport: Option<Arc<dyn Transport>>,
    base: Url,
    token: Option<Token>,
    token_client: Option<Arc<TokenClient>>,
    is_rioni: Arc<OnceCell<bool>>,
    timeout: Option<Duration>,
    gzip: bool,
}

#[derive(Clone)]
pub enum Token {
    Text(String),
    /// Read for each request, so that a long run survives its renewal.
    File(PathBuf),
}

/// The texts of a reply's `Warning` headers.
pub type Warnings = Vec<String>;

struct Reply {
    status: StatusCode,
    /// Null if there was none.
    body: Value,
    warnings: Warnings,
}

impl Client {
    /// With `authorities`, only those are trusted.
    pub fn new(
        base: Url,
        token: Option<Token>,
        authorities: Option<Vec<Certificate>>,
    ) -> Result<Self> {
        let mut builder = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT);
        // Plain HTTP needs no authorities, and loading the system's takes time.
        if authorities.is_some() || base.scheme() == "http" {
            builder = builder.tls_certs_only(authorities.unwrap_or_default());
        }
        let http = builder
            .build()
            .map_err(|error| ClientError::Unusable(root_cause(&error)))?;
        Ok(Self {
            http,
            transport: None,
            base,
            token,
            token_client: None,
            is_rioni: Arc::default(),
            timeout: None,
            gzip: false,
        })
    }

    /// Gets its own tokens, and renews them in time.
    pub fn with_credentials(self, credentials: ClientCredentials) -> Result<Self> {
        let token_client = TokenClient::new(credentials).map_err(ClientError::Unusable)?;
        Ok(Self {
            token: None,
            token_client: Some(Arc::new(token_client)),
            ..self
        })
    }

    pub fn with_transport(self, transport: Arc<dyn Transport>) -> Self {
        Self {
            transport: Some(transport),
            ..self
        }
    }

    /// Limits each whole request, and so is not for streams.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self {
            timeout: Some(timeout),
            ..self.clone()
        }
    }

    /// Asks for subscriptions' streams in gzip, and sends batches so.
    pub fn with_gzip(self) -> Self {
        Self { gzip: true, ..self }
    }

    /// The JSON of any route, for one that has no method here.
    pub async fn get(&self, path: &[&str]) -> Result<Value> {
        self.fetch(self.request(Method::GET, path)).await
    }

    /// An empty reply is an error, since its view would read as "there is none".
    async fn fetch(&self, request: RequestBuilder) -> Result<Value> {
        match self.call(request).await?.body {
            Value::Null => Err(ClientError::Unusable("the reply is empty".to_owned())),
            body => Ok(body),
        }
    }

    async fn send(&self, method: Method, path: &[&str], body: impl Serialize) -> Result<Reply> {
        self.call(self.request(method, path).json(&body)).await
    }

    /// Each part of the path is escaped, so a name cannot become another route.
    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let request = self.http.request(method, url);
        match self.timeout {
            Some(timeout) => request.timeout(timeout),
            None => request,
        }
    }

    async fn call(&self, request: RequestBuilder) -> Result<Reply> {
        let response = self.open(request).await?;
        let (status, warnings) = (response.status(), warnings(&response));
        let bytes = response.bytes().await.map_err(broken)?;
        let body = if bytes.is_empty() {
            Some(Value::Null)
        } else {
            serde_json::from_slice(&bytes).ok()
        };
        let body = body.ok_or_else(|| {
            ClientError::Unusable(format!(
                "the reply is not JSON; is {} an event bus?",
                self.shown_url()
            ))
        })?;
        Ok(Reply {
            status,
            body,
            warnings,
        })
    }

    /// For replies that hold events, whose numbers a `Value` would round.
    async fn parse<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let bytes = self.open(request).await?.bytes().await.map_err(broken)?;
        serde_json::from_slice(&bytes).map_err(unexpected)
    }

    /// Fails unless the status is one of success.
    async fn open(&self, request: RequestBuilder) -> Result<Response> {
        let response = self.exchange(request).await?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(refusal(response).await)
        }
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Response> {
        let Some(tokens) = &self.token_client else {
            return self.send_once(request).await;
        };
        let again = request.try_clone();
        let token = self.own_token(tokens).await?;
        let response = self.send_once(request.bearer_auth(&token)).await?;
        match again.filter(|_| response.status() == StatusCode::UNAUTHORIZED) {
            None => Ok(response),
            // It may have been revoked, or the provider's keys replaced.
            Some(again) => {
                tokens.forget(&token).await;
                let token = self.own_token(tokens).await?;
                Box::pin(self.send_once(again.bearer_auth(token))).await
            }
        }
    }

    async fn own_token(&self, tokens: &TokenClient) -> Result<String> {
        Box::pin(tokens.current())
            .await
            .map_err(|error| match error {
                TokenError::Refused(_) => {
                    ClientError::refused(StatusCode::UNAUTHORIZED, error.to_string())
                }
                TokenError::Unavailable(_) => ClientError::Unreachable {
                    url: self.shown_url(),
                    cause: error.to_string(),
                },
            })
    }

    async fn send_once(&self, request: RequestBuilder) -> Result<Response> {
        let request = match &self.token {
            None => request,
            Some(Token::Text(token)) => request.bearer_auth(token.trim()),
            Some(Token::File(path)) => {
                let unreadable = |error| {
                    ClientError::Unusable(format!(
                        "cannot read the token from {}: {error}",
                        path.display()
                    ))
                };
                request.bearer_auth(secret_file::read(path).map_err(unreadable)?.trim())
            }
        };
        let failure = |error: reqwest::Error| match error {
            _ if error.is_connect() => ClientError::Unreachable {
                url: self.shown_url(),
                cause: root_cause(&error),
            },
            _ if error.is_builder() => ClientError::Unusable(format!(
                "cannot make the request; is the token one line? {}",
                root_cause(&error)
            )),
            _ => broken(error),
        };
        match &self.transport {
            None => request.send().await.map_err(failure),
            Some(transport) => {
                let request = request.header(header::USER_AGENT, USER_AGENT).build();
                transport.send(request.map_err(failure)?).await
            }
        }
    }

    /// Without any password.
    fn shown_url(&self) -> String {
        self.base.origin().ascii_serialization()
    }
}

fn warnings(response: &Response) -> Vec<String> {
    let values = response.headers().get_all(header::WARNING).iter();
    let texts = values.filter_map(|value| value.to_str().ok()?.split('"').nth(1));
    texts.map(str::to_owned).collect()
}
