//! An endpoint for webhooks, on loopback.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use aws_lc_rs::hmac;
use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode, Uri},
    response::{AppendHeaders, IntoResponse},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{Vary, eventually};

pub const ALLOW_LOOPBACK: &str = "--webhook-allow-network=127.0.0.0/8";

#[derive(Clone, Debug)]
pub struct Push {
    pub at: Instant,
    /// As the request line has it, which for a proxy is the whole URL.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub enum Answer {
    Status(u16),
    With(u16, &'static str, String),
    Never,
}

pub struct Receiver {
    pub url: String,
    pushes: Arc<Mutex<Vec<Push>>>,
    _serving: AbortOnDropHandle<()>,
}

impl Push {
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn attempt(&self) -> u32 {
        self.header("x-rioni-attempt").parse().unwrap()
    }

    pub fn is_signed_with(&self, secret: &Value) -> bool {
        let key = STANDARD.decode(secret.as_str().unwrap().strip_prefix("whsec_").unwrap());
        let head = format!(
            "{}.{}.",
            self.header("webhook-id"),
            self.header("webhook-timestamp")
        );
        let tag = hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA256, &key.unwrap()),
            &[head.as_bytes(), &self.body].concat(),
        );
        let expected = format!("v1,{}", STANDARD.encode(tag));
        self.header("webhook-signature")
            .split(' ')
            .any(|one| one == expected)
    }

    /// The `n` of each event.
    pub fn numbers(&self) -> Vec<i64> {
        let events = match serde_json::from_slice(&self.body).unwrap() {
            Value::Array(events) => events,
            event => vec![event],
        };
        events
            .iter()
            .map(|event| event["n"].as_i64().unwrap())
            .collect()
    }
}

impl Receiver {
    pub async fn accepting() -> Self {
        Self::start(|_| Answer::Status(204)).await
    }

    pub async fn start(answer: impl Fn(&Push) -> Answer + Clone + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        let pushes = Arc::new(Mutex::new(Vec::new()));
        let record = pushes.clone();
        let app = Router::new().fallback(move |uri: Uri, headers, body| async move {
            let push = Push {
                at: Instant::now(),
                target: uri.to_string(),
                headers,
                body,
            };
            let answer = answer(&push);
            record.lock().unwrap().push(push);
            let status = |code| StatusCode::from_u16(code).unwrap();
            match answer {
                Answer::Status(code) => status(code).into_response(),
                Answer::With(code, name, value) => {
                    (status(code), AppendHeaders([(name, value)])).into_response()
                }
                Answer::Never => std::future::pending().await,
            }
        });
        let app = app.layer(DefaultBodyLimit::disable());
        let serving = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self {
            url,
            pushes,
            _serving: AbortOnDropHandle::new(serving),
        }
    }

    /// The members of a subscription that pushes here, and retries quickly.
    pub fn webhook(&self, settings: Value) -> Value {
        let delivery =
            json!({"mode": "webhook", "url": self.url, "min_backoff_ms": 10, "max_backoff_ms": 50});
        json!({"delivery": delivery.with(settings)})
    }

    pub fn pushes(&self) -> Vec<Push> {
        self.pushes.lock().unwrap().clone()
    }

    /// Waits for at least so many requests, and returns all.
    pub async fn until(&self, count: usize) -> Vec<Push> {
        eventually(&format!("{count} requests"), async || {
            self.pushes().len() >= count
        })
        .await;
        self.pushes()
    }

    /// The `n` of every event in the first requests.
    pub async fn numbers(&self, requests: usize) -> Vec<i64> {
        self.until(requests)
            .await
            .iter()
            .flat_map(Push::numbers)
            .collect()
    }
}
