//! The flags that every client command takes.

use std::time::Duration;

use clap::Args;
use rioni_client::Client;
pub use rioni_client::server_url;
use url::Url;

use super::values;

crate::credential_flags!(OwnCredentials, "", "RIONI_", true, "Credentials");

#[derive(Args)]
#[command(next_help_heading = "Server and output")]
pub struct Connection {
    /// The server
    #[arg(long, global = true, env = "RIONI_URL", hide_env_values = true, default_value = "http://127.0.0.1:8080", value_parser = server_url)]
    url: Url,
    /// Print JSON, for programs
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    credentials: OwnCredentials,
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
        Ok(self.credentials.given().client(url)?)
    }
}
