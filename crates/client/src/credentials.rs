//! How a client proves who it is, and whom it trusts: from flags, or from the environment.

use std::{env, path::PathBuf, str::FromStr};

use rioni_oauth::read_authorities;
use rioni_runtime::secret_file;
use url::Url;

use crate::{Client, ClientCredentials, ClientError, Result, Token};

const DEFAULT_URL: &str = "http://127.0.0.1:8080";

/// A token, or a client at a token endpoint, or neither.
#[derive(Default)]
pub struct Credentials {
    pub token: Option<String>,
    pub token_file: Option<PathBuf>,
    pub token_url: Option<Url>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_secret_file: Option<PathBuf>,
    pub scope: Option<String>,
    pub audience: Option<String>,
    pub token_ca_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

impl Client {
    /// From `RIONI_URL` and the other variables that the command line reads.
    pub fn from_env() -> Result<Self> {
        let url: Option<String> = variable("RIONI_URL")?;
        let url = server_url(url.as_deref().unwrap_or(DEFAULT_URL))
            .map_err(|cause| ClientError::Misconfigured(format!("RIONI_URL: {cause}")))?;
        Credentials::from_env()?.client(&url)
    }
}

impl Credentials {
    pub fn from_env() -> Result<Self> {
        Ok(Self {
            token: variable("RIONI_TOKEN")?,
            token_file: variable("RIONI_TOKEN_FILE")?,
            token_url: variable("RIONI_TOKEN_URL")?,
            client_id: variable("RIONI_CLIENT_ID")?,
            client_secret: variable("RIONI_CLIENT_SECRET")?,
            client_secret_file: variable("RIONI_CLIENT_SECRET_FILE")?,
            scope: variable("RIONI_TOKEN_SCOPE")?,
            audience: variable("RIONI_TOKEN_AUDIENCE")?,
            token_ca_file: variable("RIONI_TOKEN_CA_FILE")?,
            ca_file: variable("RIONI_CA_FILE")?,
        })
    }

    pub fn client(self, url: &Url) -> Result<Client> {
        let wrong = |text: &str| ClientError::Misconfigured(text.to_owned());
        let authorities = |file: Option<PathBuf>| {
            let found = file.as_deref().map(read_authorities).transpose();
            found.map_err(ClientError::Unusable)
        };
        let token = (self.token_file.map(Token::File)).or(self.token.map(Token::Text));
        let has_token = token.is_some();
        let client = Client::new(url.clone(), token, authorities(self.ca_file)?)?;
        let token_url = match self.token_url {
            None if has_token || self.client_id.is_none() => return Ok(client),
            None => return Err(wrong("a client-id needs a token-url")),
            Some(_) if has_token => return Err(wrong("give a token or a token-url, not both")),
            Some(token_url) => token_url,
        };
        let in_file = self
            .client_secret_file
            .as_deref()
            .map(secret_file::read_value);
        let in_file = in_file.transpose().map_err(|error| {
            ClientError::Unusable(format!("cannot read the client-secret-file: {error}"))
        })?;
        let secret = in_file.or(self.client_secret);
        let (client_id, client_secret) = self.client_id.zip(secret).ok_or_else(|| {
            wrong("a token-url needs a client-id, and a client-secret or client-secret-file")
        })?;
        client.with_credentials(ClientCredentials {
            token_url,
            client_id,
            client_secret,
            scope: self.scope,
            audience: self.audience,
            authorities: authorities(self.token_ca_file)?,
        })
    }
}

/// Without a scheme it is `http`.
pub fn server_url(text: &str) -> Result<Url, &'static str> {
    let url = if text.contains("://") {
        text.parse()
    } else {
        format!("http://{text}").parse::<Url>()
    };
    url.ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("expected a URL such as http://127.0.0.1:8080")
}

/// An empty one counts as absent. The error leaves out the value, which may be a secret.
fn variable<T: FromStr>(name: &str) -> Result<Option<T>> {
    let parse = |value: std::ffi::OsString| {
        let parsed = value.to_str().and_then(|text| text.parse().ok());
        parsed.ok_or_else(|| ClientError::Misconfigured(format!("{name} is malformed")))
    };
    let value = env::var_os(name).filter(|value| !value.is_empty());
    value.map(parse).transpose()
}
