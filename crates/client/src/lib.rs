//! A client of the API, for the command line.

mod extensions;
mod publish;
mod retry;
mod stream;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, header, redirect};
use rioni_model::root_cause;
use rioni_runtime::secret_file;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

pub use self::{
    publish::{Published, Rejection, Sender},
    retry::Retry,
    stream::{Batch, Batches},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Repartitioning may wait out a lease and a grace.
const READ_TIMEOUT: Duration = Duration::from_secs(150);
/// Starts the text of a refusal that came without a problem, as those of proxies do.
const UNEXPLAINED: &str = "the server answered";

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: Option<Token>,
    is_rioni: Arc<OnceCell<bool>>,
}

#[derive(Clone)]
pub enum Token {
    Text(String),
    /// Read for each request, so that a long run survives its renewal.
    File(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// Nothing was sent.
    #[error("cannot reach a server at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    /// The request may have taken effect.
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("{detail}")]
    Refused {
        status: StatusCode,
        detail: String,
        retry_after: Option<Duration>,
    },
    #[error("{0}")]
    Unusable(String),
}

type Result<T, E = ClientError> = std::result::Result<T, E>;

pub struct Reply {
    pub status: StatusCode,
    /// Null if there was none.
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Client {
    pub fn new(
        base: Url,
        token: Option<Token>,
        authorities: Option<Vec<Certificate>>,
    ) -> Result<Self> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("rioni/", env!("CARGO_PKG_VERSION")))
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
            base,
            token,
            is_rioni: Arc::default(),
        })
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value> {
        Ok(self
            .call(self.request(Method::GET, path).query(query))
            .await?
            .body)
    }

    pub async fn send(&self, method: Method, path: &[&str], body: &Value) -> Result<Reply> {
        self.call(self.request(method, path).json(body)).await
    }

    /// The newest offset of each partition, by the partition's name. Nakadi has no offset `END`.
    pub async fn ends(&self, event_type: &str) -> Result<BTreeMap<String, String>> {
        #[derive(serde::Deserialize)]
        struct Partition {
            partition: String,
            newest_available_offset: String,
        }
        let request = self.request(Method::GET, &["event-types", event_type, "partitions"]);
        let all: Vec<Partition> = self.parse(request).await?;
        let ends = all
            .into_iter()
            .map(|it| (it.partition, it.newest_available_offset));
        Ok(ends.collect())
    }

    /// Each part of the path is escaped, so a name cannot become another route.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        self.http.request(method, url)
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Reply> {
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
    pub async fn parse<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let bytes = self.open(request).await?.bytes().await.map_err(broken)?;
        serde_json::from_slice(&bytes).map_err(|cause| {
            ClientError::Unusable(format!("the reply is not as expected: {cause}"))
        })
    }

    /// Fails unless the status is one of success.
    pub async fn open(&self, request: RequestBuilder) -> Result<Response> {
        let response = self.exchange(request).await?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(refusal(response).await)
        }
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Response> {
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
        request.send().await.map_err(|error| match error {
            _ if error.is_connect() => ClientError::Unreachable {
                url: self.shown_url(),
                cause: root_cause(&error),
            },
            _ if error.is_builder() => ClientError::Unusable(format!(
                "cannot make the request; is the token one line? {}",
                root_cause(&error)
            )),
            _ => broken(error),
        })
    }

    /// Without any password.
    fn shown_url(&self) -> String {
        self.base.origin().ascii_serialization()
    }
}

impl ClientError {
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether the same request may work later.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Broken(_) => true,
            Self::Refused { status, .. } => matches!(status.as_u16(), 408 | 429 | 500 | 502..=504),
            Self::Unusable(_) => false,
        }
    }
}

fn warnings(response: &Response) -> Vec<String> {
    let values = response.headers().get_all(header::WARNING).iter();
    let texts = values.filter_map(|value| value.to_str().ok()?.split('"').nth(1));
    texts.map(str::to_owned).collect()
}

async fn refusal(response: Response) -> ClientError {
    let status = response.status();
    let seconds = response
        .headers()
        .get(header::RETRY_AFTER)
        .and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
    let problem: Value = response.json().await.unwrap_or_default();
    let detail = problem["detail"]
        .as_str()
        .map_or_else(|| format!("{UNEXPLAINED} {status}"), str::to_owned);
    ClientError::Refused {
        status,
        detail,
        retry_after: seconds.map(|seconds| Duration::from_secs(seconds.into())),
    }
}

fn broken(error: reqwest::Error) -> ClientError {
    ClientError::Broken(root_cause(&error.without_url()))
}
