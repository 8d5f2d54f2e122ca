//! The flags that every client command takes.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use clap::Args;
use reqwest::Certificate;
use rioni_client::{Client, Token};
use url::Url;

use super::values;

#[derive(Args)]
#[command(next_help_heading = "Server and output")]
pub struct Connection {
    /// The server
    #[arg(long, global = true, env = "RIONI_URL", hide_env_values = true, default_value = "http://127.0.0.1:8080", value_parser = server_url)]
    url: Url,
    /// A bearer token
    #[arg(long, global = true, env = "RIONI_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file with the token, read again for each request
    #[arg(long, global = true, env = "RIONI_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust only the certificate authorities in this PEM file
    #[arg(long, global = true, env = "RIONI_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Print JSON, for programs
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Args)]
pub struct RetryFlags {
    /// How long to keep trying through an outage
    #[arg(long, default_value = "2m", value_parser = values::duration, value_name = "TIME")]
    pub retry_for: Duration,
}

impl Connection {
    pub fn client(&self) -> anyhow::Result<Client> {
        self.client_at(&self.url)
    }

    /// For another node of the same bus.
    pub fn client_at(&self, url: &Url) -> anyhow::Result<Client> {
        client(url, &self.token, &self.token_file, &self.ca_file)
    }
}

pub fn client(
    url: &Url,
    token: &Option<String>,
    token_file: &Option<PathBuf>,
    ca_file: &Option<PathBuf>,
) -> anyhow::Result<Client> {
    let read = |path: &PathBuf| {
        let authorities = std::fs::read(path)
            .ok()
            .and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
        authorities
            .filter(|all| !all.is_empty())
            .with_context(|| format!("cannot read PEM certificates from {}", path.display()))
    };
    let token = token_file
        .clone()
        .map(Token::File)
        .or(token.clone().map(Token::Text));
    Ok(Client::new(
        url.clone(),
        token,
        ca_file.as_ref().map(read).transpose()?,
    )?)
}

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
