//! Gets OAuth 2.0 access tokens by client credentials (RFC 6749, section 4.4).
//!
//! Part of the `rioni` program. Only what `rioni-client` exports is public API.

use std::{path::Path, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reqwest::{Certificate, Client, StatusCode, header, redirect};
use rioni_model::{quoted, root_cause};
use rioni_runtime::{clock, secret_file};
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;
/// For a token that does not say. Those of MSK IAM last 15 minutes.
const ASSUMED_LIFE_MS: i64 = 600_000;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Not `Debug`, like all here that holds a secret.
#[derive(Clone)]
pub struct AccessToken {
    pub text: String,
    pub expires_at_ms: i64,
}

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("the token endpoint refuses: {0}")]
    Refused(String),
    #[error("the token endpoint failed: {0}")]
    Unavailable(String),
}

pub struct ClientCredentials {
    pub token_url: Url,
    pub client_id: String,
    pub client_secret: String,
    /// Separated by spaces.
    pub scope: Option<String>,
    pub audience: Option<String>,
    /// If there are any, only these are trusted.
    pub authorities: Option<Vec<Certificate>>,
}

/// A client at a token endpoint, with its present token.
pub struct TokenClient {
    credentials: ClientCredentials,
    http: Client,
    /// With the time from which it is renewed.
    kept: Mutex<Option<(AccessToken, Instant)>>,
}

/// One part of a JWT, unchecked: 0 is its header, and 1 its claims.
pub fn jwt_part(token: &str, index: usize) -> Option<Value> {
    let bytes = BASE64_URL_SAFE_NO_PAD
        .decode(token.split('.').nth(index)?)
        .ok()?;
    serde_json::from_slice(&bytes).ok()
}

pub fn read_authorities(path: &Path) -> Result<Vec<Certificate>, String> {
    let pem = secret_file::read(path).map_err(|error| error.to_string());
    let found = pem.and_then(|pem| {
        let all = Certificate::from_pem_bundle(pem.as_bytes()).ok();
        all.filter(|all| !all.is_empty())
            .ok_or("it holds no PEM certificate".to_owned())
    });
    found.map_err(|cause| {
        format!(
            "cannot read PEM certificates from {}: {cause}",
            path.display()
        )
    })
}

impl AccessToken {
    /// From a bare token, or from JSON with `access_token` and perhaps `expires_in`.
    pub fn parse(text: &str) -> Option<Self> {
        let reply: Value = serde_json::from_str(text).unwrap_or_default();
        let text = match &reply {
            Value::Object(members) => members.get("access_token")?.as_str()?,
            _ => text.trim(),
        };
        let now_ms = clock::now().millis();
        // Entra's first version sends the number as a string.
        let life = &reply["expires_in"];
        let life_s = life.as_f64().or_else(|| life.as_str()?.parse().ok());
        let expires_at_ms = life_s
            .map(|seconds| now_ms.saturating_add((seconds * 1000.0) as i64))
            .or_else(|| Some((jwt_part(text, 1)?["exp"].as_f64()? * 1000.0) as i64));
        (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())).then(|| Self {
            text: text.to_owned(),
            expires_at_ms: expires_at_ms.unwrap_or(now_ms + ASSUMED_LIFE_MS),
        })
    }

    pub fn time_left(&self) -> Duration {
        let left_ms = self.expires_at_ms.saturating_sub(clock::now().millis());
        Duration::from_millis(left_ms.max(0).unsigned_abs())
    }
}

impl TokenClient {
    /// Makes no request.
    pub fn new(mut credentials: ClientCredentials) -> Result<Self, String> {
        // A redirect would take the secret to a place that nobody configured.
        let mut http = Client::builder().redirect(redirect::Policy::none());
        if credentials.authorities.is_some() || credentials.token_url.scheme() == "http" {
            http = http.tls_certs_only(credentials.authorities.take().unwrap_or_default());
        }
        let http = http.build().map_err(|error| root_cause(&error))?;
        Ok(Self::with_http(credentials, http))
    }

    /// For a caller whose own client decides where a request may go.
    pub fn with_http(credentials: ClientCredentials, http: Client) -> Self {
        Self {
            credentials,
            http,
            kept: Mutex::default(),
        }
    }

    /// For a token that has been refused before its time.
    pub async fn forget(&self, refused: &str) {
        self.kept
            .lock()
            .await
            .take_if(|(token, _)| token.text == refused);
    }

    /// Renews the token at half of its life. While the endpoint fails, it serves until it expires.
    pub async fn current(&self) -> Result<String, TokenError> {
        let mut kept = self.kept.lock().await;
        if let Some((token, _)) = kept
            .as_ref()
            .filter(|(it, due)| Instant::now() < *due && !it.time_left().is_zero())
        {
            return Ok(token.text.clone());
        }
        let (token, pause) = match (self.fetch().await, kept.clone()) {
            (Ok(new), _) => (new.clone(), new.time_left() / 2),
            (Err(_), Some((old, _))) if !old.time_left().is_zero() => (old, RETRY_PAUSE),
            (Err(error), _) => return Err(error),
        };
        Ok(kept.insert((token, Instant::now() + pause)).0.text.clone())
    }

    pub async fn fetch(&self) -> Result<AccessToken, TokenError> {
        let of = &self.credentials;
        let form = [
            ("grant_type", Some("client_credentials")),
            ("scope", of.scope.as_deref()),
            ("audience", of.audience.as_deref()),
        ];
        let encoded =
            |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
        let request = (self.http.post(of.token_url.clone()))
            .basic_auth(encoded(&of.client_id), Some(encoded(&of.client_secret)))
            .header(header::ACCEPT, "application/json")
            .timeout(TIMEOUT)
            .form(&form);
        let failed =
            |error: reqwest::Error| TokenError::Unavailable(root_cause(&error.without_url()));
        let mut reply = request.send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(failed)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(TokenError::Unavailable(
                    "its reply is larger than 1 MiB".to_owned(),
                ));
            }
        }
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        match reply.status() {
            StatusCode::OK => (AccessToken::parse(&answer.to_string())
                .filter(|_| answer.is_object()))
            .ok_or_else(|| TokenError::Refused("its reply has no access_token".to_owned())),
            status if status.is_server_error() || matches!(status.as_u16(), 408 | 429) => {
                Err(TokenError::Unavailable(status.to_string()))
            }
            // Only the code: a description may repeat what was sent.
            status => Err(TokenError::Refused(
                match answer["error"]
                    .as_str()
                    .filter(|code| !code.contains(&self.credentials.client_secret))
                {
                    Some(code) => format!("{status}, {}", quoted(code)),
                    None => status.to_string(),
                },
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_bare_or_in_a_reply_and_says_when_it_ends() {
        let claims = format!(r#"{{"exp":{}}}"#, clock::now().millis() / 1000 + 3630);
        let jwt = format!("e30.{}.", BASE64_URL_SAFE_NO_PAD.encode(claims));
        for (text, expected) in [
            (&*format!("{jwt}\r\n"), Some((&*jwt, 60))),
            (r#"{"access_token": "a", "expires_in": 90}"#, Some(("a", 1))),
            (
                r#"{"access_token": "a", "expires_in": "150"}"#,
                Some(("a", 2)),
            ),
            (r#"{"error": "invalid_client"}"#, None),
            ("Usage: signer REGION", None),
            ("\n", None),
        ] {
            let token = AccessToken::parse(text);
            let found = token
                .as_ref()
                .map(|it| (&*it.text, it.time_left().as_secs() / 60));
            assert_eq!(found, expected, "{text}");
        }
    }
}
