//! Requests to the endpoints of webhooks: where they may go, and how they are signed.

mod guard;
mod resolver;
mod secrets;

use std::{
    convert::Infallible,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use futures_util::stream;
use reqwest::{Client, Response, StatusCode, header, redirect};
use rioni_model::root_cause;
use rioni_runtime::clock;
use tokio::sync::Semaphore;
use url::Url;

use self::{guard::AddressError, resolver::GuardedResolver};
pub use self::{guard::Guard, secrets::Secrets};

const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// A reply is read only so that its connection can be used again.
const MAX_REPLY_BYTES: usize = 64 * 1024;

pub struct WebhookClient {
    /// A permit for each request, so that slow endpoints cannot use up the node's open files.
    pub sockets: Arc<Semaphore>,
    guard: Arc<Guard>,
    /// Made on first use, since loading the system's root certificates takes time.
    client: OnceLock<Result<Client, String>>,
}

pub struct Message {
    /// The same on each attempt.
    pub id: String,
    pub headers: Vec<(String, String)>,
    pub body: Body,
}

pub enum Body {
    Whole(Bytes),
    /// Too long to hold, so it is made once for the signature and again for the request.
    Deferred {
        length: usize,
        pieces: Box<dyn Fn() -> Box<dyn Iterator<Item = Bytes> + Send> + Send + Sync>,
    },
}

impl Message {
    pub fn signed(mut self, secrets: &Secrets) -> Self {
        let now = clock::now();
        let signature = match &self.body {
            Body::Whole(body) => secrets.sign(&self.id, now, [body]),
            Body::Deferred { pieces, .. } => secrets.sign(&self.id, now, pieces()),
        };
        let headers = [
            ("webhook-id", self.id.clone()),
            ("webhook-timestamp", (now.millis() / 1000).to_string()),
            ("webhook-signature", signature),
        ];
        self.headers
            .extend(headers.map(|(name, value)| (name.to_owned(), value)));
        self
    }
}

/// It never quotes the reply, or a webhook would be a way to read other servers.
#[derive(Clone, Debug)]
pub struct DeliveryError {
    pub cause: String,
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
}

impl DeliveryError {
    pub fn new(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            status: None,
            retry_after: None,
        }
    }

    /// The receiver wants no more events.
    pub fn is_gone(&self) -> bool {
        self.status == Some(StatusCode::GONE.as_u16())
    }
}

impl WebhookClient {
    pub fn new(guard: Guard, max_requests: usize) -> Self {
        Self {
            sockets: Arc::new(Semaphore::new(max_requests)),
            guard: Arc::new(guard),
            client: OnceLock::new(),
        }
    }

    /// Checks a URL that holds an address. A name is checked when it is resolved, for each connection.
    pub fn check(&self, url: &str) -> Result<Url, AddressError> {
        let url = Url::parse(url)?;
        self.guard.check_host(&url)?;
        Ok(url)
    }

    pub async fn post(
        &self,
        url: &str,
        message: Message,
        timeout: Duration,
    ) -> Result<(), DeliveryError> {
        let url = self.check(url).map_err(DeliveryError::new)?;
        let client = self.client.get_or_init(|| self.new_client()).clone();
        let mut request = client
            .map_err(DeliveryError::new)?
            .post(url)
            .timeout(timeout);
        for (name, value) in message.headers {
            request = request.header(name, value);
        }
        request = match message.body {
            Body::Whole(body) => request.body(body),
            Body::Deferred { length, pieces } => {
                let pieces = stream::iter(pieces().map(Ok::<_, Infallible>));
                let request = request.header(header::CONTENT_LENGTH, length);
                request.body(reqwest::Body::wrap_stream(pieces))
            }
        };
        let mut reply = request.send().await.map_err(|error| {
            DeliveryError::new(match error.is_timeout() {
                true => format!("no reply within {} s", timeout.as_secs()),
                false => root_cause(&error.without_url()),
            })
        })?;
        let outcome = check_status(&reply);
        let mut read = 0;
        while read < MAX_REPLY_BYTES
            && let Ok(Some(chunk)) = reply.chunk().await
        {
            read += chunk.len();
        }
        outcome
    }

    fn new_client(&self) -> Result<Client, String> {
        // A redirect or a proxy would lead to an address that the guard has not seen.
        let builder = || {
            Client::builder()
                .redirect(redirect::Policy::none())
                .no_proxy()
                .dns_resolver(GuardedResolver::new(self.guard.clone()))
                .user_agent(concat!("rioni/", env!("CARGO_PKG_VERSION")))
        };
        // A system without root certificates can still speak plain HTTP.
        let client = builder()
            .build()
            .or_else(|_| builder().tls_certs_only([]).build());
        client.map_err(|error| root_cause(&error))
    }
}

fn check_status(reply: &Response) -> Result<(), DeliveryError> {
    let status = reply.status();
    if status.is_success() {
        return Ok(());
    }
    let hint = if status.is_redirection() {
        ", and redirects are not followed"
    } else {
        ""
    };
    let asked = reply.headers().get(header::RETRY_AFTER);
    let asked = asked.and_then(|value| value.to_str().ok());
    Err(DeliveryError {
        cause: format!("the endpoint answered {status}{hint}"),
        status: Some(status.as_u16()),
        retry_after: asked.and_then(|text| retry_after(text, SystemTime::now())),
    })
}

fn retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    let wait = match text.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text)
            .ok()?
            .duration_since(now)
            .ok()?,
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Mon, 06 May 2024 09:00:00 GMT").unwrap();
        for (text, seconds) in [
            ("7", Some(7)),
            ("18446744073709551615", Some(3600)),
            ("Mon, 06 May 2024 09:01:30 GMT", Some(90)),
            ("Mon, 06 May 2024 08:00:00 GMT", None),
            ("-1", None),
            ("soon", None),
        ] {
            assert_eq!(
                retry_after(text, now),
                seconds.map(Duration::from_secs),
                "{text}"
            );
        }
    }
}
