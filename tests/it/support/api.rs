//! HTTP calls to one node, and checks on their replies.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::Value;

use super::{Stream, within_deadline};

const BODY_CHARS_SHOWN: usize = 2000;

/// Follows no redirect and decompresses nothing, so tests see what the server sent.
#[derive(Clone)]
pub struct Api {
    client: Client,
    address: Arc<Mutex<String>>,
    token: Option<Arc<str>>,
}

fn client() -> Client {
    Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        // Loading the system's certificates is slow, and plain HTTP needs none.
        .tls_certs_only([])
        .build()
        .unwrap()
}

impl Api {
    pub fn new(address: String) -> Self {
        Self {
            client: client(),
            address: Arc::new(Mutex::new(address)),
            token: None,
        }
    }

    /// The same node, called with this token. So is it by every handle made from the result.
    pub fn with_token(&self, token: &str) -> Self {
        Self {
            token: Some(token.into()),
            ..self.clone()
        }
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        self.address.lock().clone()
    }

    pub(super) fn move_to(&self, address: String) {
        *self.address.lock() = address;
    }

    pub fn call(&self, method: Method, path: &str) -> Call {
        let label = format!("{method} {path}");
        let url = format!("http://{}{path}", self.address());
        let mut request = self.client.request(method, url);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        Call { request, label }
    }

    pub fn get(&self, path: &str) -> Call {
        self.call(Method::GET, path)
    }

    pub fn post(&self, path: &str) -> Call {
        self.call(Method::POST, path)
    }

    pub fn put(&self, path: &str) -> Call {
        self.call(Method::PUT, path)
    }

    pub fn delete(&self, path: &str) -> Call {
        self.call(Method::DELETE, path)
    }
}

/// A request, which is sent when awaited.
#[must_use]
pub struct Call {
    request: RequestBuilder,
    /// Tells a failed check which row of its table it was at.
    label: String,
}

impl Call {
    /// Sets a header, replacing any earlier value.
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.label += &format!(" [{name}: {value}]");
        let mut headers = HeaderMap::new();
        headers.insert(name, value.parse().unwrap());
        self.request = self.request.headers(headers);
        self
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.label += &format!(" [{name}={value}]");
        self.request = self.request.query(&[(name, value)]);
        self
    }

    pub fn json(self, body: &Value) -> Self {
        self.body(body.to_string())
    }

    /// Sends these very bytes, as `application/json`.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        self.label += &format!(" {}", excerpt(&body));
        self.request = self
            .request
            .header("content-type", "application/json")
            .body(body);
        self
    }

    /// For a node that may be dead.
    pub async fn try_send(self) -> reqwest::Result<Reply> {
        let exchange = async { Reply::read(self.request.send().await?, &self.label).await };
        within_deadline(&self.label, exchange).await
    }

    /// Expects a 200, and returns as soon as the head has come.
    pub async fn stream(self) -> Stream {
        // Not from the pool: the server closes a connection soon after its stream has ended.
        let request = self.request.build().unwrap();
        let response = within_deadline(&self.label, client().execute(request))
            .await
            .unwrap();
        if response.status() != 200 {
            panic!(
                "expected a stream: {}",
                Reply::read(response, &self.label).await.unwrap()
            );
        }
        Stream::new(response)
    }
}

impl IntoFuture for Call {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let label = self.label.clone();
            self.try_send()
                .await
                .unwrap_or_else(|error| panic!("{label}: {error:?}"))
        })
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    request: String,
}

impl Reply {
    async fn read(response: Response, request: &str) -> reqwest::Result<Self> {
        Ok(Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: response.bytes().await?,
            request: request.to_owned(),
        })
    }

    /// Expects the status, and that an error other than a list of items is a well-formed problem.
    #[track_caller]
    pub fn expect(&self, status: u16) -> &Self {
        assert!(self.status == status, "expected {status}: {self}");
        if status >= 400 && !self.body.starts_with(b"[") {
            self.problem(status);
        }
        self
    }

    #[track_caller]
    pub fn expect_empty(&self, status: u16) -> &Self {
        assert!(
            self.expect(status).body.is_empty(),
            "expected no body: {self}"
        );
        self
    }

    /// Expects a 200, and returns its JSON.
    #[track_caller]
    pub fn ok(&self) -> Value {
        self.expect(200).json()
    }

    /// Expects a well-formed problem with the status, and returns it.
    #[track_caller]
    pub fn problem(&self, status: u16) -> Value {
        assert!(self.status == status, "expected {status}: {self}");
        let problem = self.json();
        let has_text = |member| {
            problem[member]
                .as_str()
                .is_some_and(|text| !text.is_empty())
        };
        assert!(
            self.header("content-type") == Some("application/problem+json")
                && self.header("x-flow-id").is_some()
                && problem["status"] == status
                && has_text("title")
                && has_text("detail"),
            "expected a problem: {self}\n{:?}",
            self.headers
        );
        problem
    }

    /// Expects a problem whose detail names the cause, in any letter case.
    #[track_caller]
    pub fn refused(&self, status: u16, cause: &str) {
        let detail = self.problem(status)["detail"]
            .as_str()
            .unwrap()
            .to_lowercase();
        assert!(
            detail.contains(&cause.to_lowercase()),
            "expected {cause:?} to be named: {self}"
        );
    }

    /// Expects a refused batch, and returns its items.
    #[track_caller]
    pub fn items(&self) -> Vec<Value> {
        match self.expect(422).json() {
            Value::Array(items) => items,
            _ => panic!("expected items: {self}"),
        }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON ({error}): {self}"),
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The `Warning` headers, a line each.
    pub fn warnings(&self) -> String {
        let values = self.headers.get_all("warning").iter();
        values
            .map(|value| value.to_str().unwrap())
            .collect::<Vec<_>>()
            .join("\n")
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}\n  gave {} {}",
            self.request,
            self.status,
            excerpt(&self.body)
        )
    }
}

fn excerpt(body: &[u8]) -> String {
    String::from_utf8_lossy(body)
        .chars()
        .take(BODY_CHARS_SHOWN)
        .collect()
}
