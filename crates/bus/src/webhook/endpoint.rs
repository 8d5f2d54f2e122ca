//! One webhook's endpoint: posts to it with its credentials, and reads the reply's status.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::stream;
use reqwest::{
    Response, StatusCode,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use rioni_model::{
    root_cause,
    subscription::delivery::{
        Webhook,
        credentials::{Credentials, GivenSecrets},
    },
};
use rioni_oauth::{ClientCredentials, TokenClient};
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::{Body, Message, Secrets, WebhookClient};

const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// A reply is read only so that its connection can be used again.
const MAX_REPLY_BYTES: usize = 64 * 1024;

pub struct Endpoint {
    pub secrets: Secrets,
    client: Arc<WebhookClient>,
    url: Url,
    headers: HeaderMap,
    tokens: Option<(Url, TokenClient)>,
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

impl Endpoint {
    /// Fails if the secrets were not given for this definition.
    pub fn new(
        client: Arc<WebhookClient>,
        webhook: &Webhook,
        secrets: Secrets,
    ) -> Result<Self, String> {
        let credentials = Credentials::of(
            webhook,
            GivenSecrets::default(),
            secrets.credentials.as_ref(),
        );
        let values = credentials
            .map_err(|invalid| invalid.0)?
            .map(|it| it.values)
            .unwrap_or_default();
        let parse = |url: &str| Url::parse(url).map_err(|error| error.to_string());
        let mut headers = HeaderMap::new();
        for (name, value) in values.headers {
            let name = HeaderName::try_from(name).map_err(|error| error.to_string())?;
            let mut value =
                HeaderValue::try_from(value.0.trim()).map_err(|error| error.to_string())?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let mut tokens = None;
        if let Some((oauth2, secret)) = webhook.oauth2.clone().zip(values.client_secret) {
            let token_url = parse(&oauth2.token_url)?;
            let credentials = ClientCredentials {
                token_url: token_url.clone(),
                client_id: oauth2.client_id,
                client_secret: secret.0,
                scope: oauth2.scope,
                audience: oauth2.audience,
                authorities: None,
            };
            tokens = Some((
                token_url,
                TokenClient::with_http(credentials, client.http()?),
            ));
        }
        Ok(Self {
            secrets,
            client,
            url: parse(&webhook.url)?,
            headers,
            tokens,
        })
    }

    /// Returns the status with which it was accepted. The time covers getting a token too.
    pub async fn post(&self, message: Message, timeout: Duration) -> Result<u16, DeliveryError> {
        self.send(message, timeout).await.map_err(|mut failure| {
            // A proxy's own refusal looks like the endpoint's.
            if self.client.has_proxy() {
                failure.cause += " (through --webhook-proxy)";
            }
            failure
        })
    }

    async fn send(&self, message: Message, timeout: Duration) -> Result<u16, DeliveryError> {
        let deadline = Instant::now() + timeout;
        let late =
            |what: &str| DeliveryError::new(format!("no {what} within {} s", timeout.as_secs()));
        let token = match &self.tokens {
            Some(tokens) => Some(
                timeout_at(deadline, Box::pin(self.token(tokens)))
                    .await
                    .map_err(|_| late("token"))??,
            ),
            None => None,
        };
        self.client
            .admit(&self.url)
            .await
            .map_err(DeliveryError::new)?;
        let http = self.client.http().map_err(DeliveryError::new)?;
        let mut request = (http.post(self.url.clone()))
            .headers(self.headers.clone())
            .timeout(deadline.saturating_duration_since(Instant::now()));
        if let Some(token) = &token {
            request = request.bearer_auth(token);
        }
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
        let mut reply = request
            .send()
            .await
            .map_err(|error| match error.is_timeout() {
                true => late("reply"),
                false => DeliveryError::new(root_cause(&error.without_url())),
            })?;
        let outcome = check_status(&reply);
        let mut read = 0;
        while read < MAX_REPLY_BYTES
            && let Ok(Some(chunk)) = reply.chunk().await
        {
            read += chunk.len();
        }
        if let Some(((_, tokens), token)) = self.tokens.as_ref().zip(token)
            && reply.status() == StatusCode::UNAUTHORIZED
        {
            let _ = timeout_at(deadline, tokens.forget(&token)).await;
        }
        outcome
    }

    async fn token(&self, (url, tokens): &(Url, TokenClient)) -> Result<String, DeliveryError> {
        let admitted = self.client.admit(url).await;
        admitted.map_err(|cause| {
            DeliveryError::new(format!("the token endpoint is refused: {cause}"))
        })?;
        tokens.current().await.map_err(DeliveryError::new)
    }
}

fn check_status(reply: &Response) -> Result<u16, DeliveryError> {
    let status = reply.status();
    if status.is_success() {
        return Ok(status.as_u16());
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
