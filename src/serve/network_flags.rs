//! The flags for TLS and QUIC, for CORS, and for where webhooks may go and how their secrets are kept.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use rioni_bus::webhook::{EgressProxy, SecretKey};
use rioni_link::Congestion;
use rioni_runtime::secret_file;
use rioni_server::{CorsOrigin, Tls};

#[derive(Args)]
#[command(next_help_heading = "TLS, CORS and webhooks")]
pub struct NetworkFlags {
    /// Serve HTTPS with this PEM certificate, followed by its chain. Read again when it changes
    #[arg(long, env = "RIONI_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(
        long,
        env = "RIONI_TLS_KEY",
        hide_env_values = true,
        value_name = "FILE"
    )]
    tls_key: Option<PathBuf>,
    /// Also serve relays over QUIC, at this UDP address and with the same certificate
    #[arg(long, env = "RIONI_QUIC_LISTEN", value_name = "ADDRESS")]
    pub quic_listen: Option<String>,
    /// Send over TCP with this congestion control of Linux, such as bbr
    #[arg(long, env = "RIONI_TCP_CONGESTION", value_name = "NAME")]
    pub tcp_congestion: Option<Congestion>,
    /// An origin whose pages may call Rioni, or * for all; may be repeated, or separated by commas
    #[arg(
        long,
        env = "RIONI_CORS_ORIGIN",
        value_delimiter = ',',
        value_name = "ORIGIN"
    )]
    pub cors_origin: Vec<CorsOrigin>,
    /// A private, loopback or link-local network that webhooks may reach, such as 10.1.0.0/16; may be repeated, or separated by commas
    #[arg(
        long,
        env = "RIONI_WEBHOOK_ALLOW_NETWORK",
        value_delimiter = ',',
        value_name = "CIDR"
    )]
    pub webhook_allow_network: Vec<ipnet::IpNet>,
    /// An HTTP proxy for all requests of webhooks, such as http://proxy.internal:3128. It may hold a user and a password
    #[arg(
        long,
        env = "RIONI_WEBHOOK_PROXY",
        hide_env_values = true,
        value_name = "URL"
    )]
    webhook_proxy: Option<String>,
    /// Encrypt webhooks' secrets in the store with this key: 32 random bytes in base64. Older keys may follow, after commas
    #[arg(
        long,
        env = "RIONI_SECRETS_KEY",
        hide_env_values = true,
        value_name = "KEYS"
    )]
    secrets_key: Option<String>,
    /// The same from a file, with a key on each line
    #[arg(
        long,
        env = "RIONI_SECRETS_KEY_FILE",
        hide_env_values = true,
        conflicts_with = "secrets_key",
        value_name = "FILE"
    )]
    secrets_key_file: Option<PathBuf>,
    /// Start although a key is lost. The webhooks that need it wait until their secrets are set again
    #[arg(long, env = "RIONI_ALLOW_UNREADABLE_SECRETS")]
    pub allow_unreadable_secrets: bool,
}

impl NetworkFlags {
    pub fn webhook_proxy(&self) -> anyhow::Result<Option<EgressProxy>> {
        let proxy = self.webhook_proxy.as_deref().map(str::parse).transpose();
        proxy.map_err(|rule| anyhow!("--webhook-proxy is not valid: {rule}"))
    }

    pub fn secret_keys(&self) -> anyhow::Result<Vec<SecretKey>> {
        let (flag, text) = match (&self.secrets_key_file, &self.secrets_key) {
            (Some(file), _) => (
                "--secrets-key-file",
                secret_file::read(file).context("cannot read --secrets-key-file")?,
            ),
            (None, Some(text)) => ("--secrets-key", text.clone()),
            (None, None) => return Ok(Vec::new()),
        };
        let lines = text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'));
        let texts = lines
            .flat_map(|line| line.split(','))
            .map(str::trim)
            .filter(|text| !text.is_empty());
        let parse = |(text, number): (&str, usize)| {
            text.parse()
                .map_err(|rule| anyhow!("key {number} of {flag} is not valid: {rule}"))
        };
        let keys = texts
            .zip(1..)
            .map(parse)
            .collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(
            !keys.is_empty(),
            "{flag} holds no key; `openssl rand -base64 32` makes one"
        );
        Ok(keys)
    }

    pub fn tls(&self) -> anyhow::Result<Option<Arc<Tls>>> {
        let is_pem = |path: &PathBuf| path.to_string_lossy().contains("-----BEGIN");
        match (&self.tls_cert, &self.tls_key) {
            (None, None) => Ok(None),
            // The error for a missing file would show the key.
            (Some(certificate), Some(key)) if is_pem(certificate) || is_pem(key) => {
                bail!("--tls-cert and --tls-key take the names of files, not their contents")
            }
            (Some(certificate), Some(key)) => Ok(Some(Arc::new(Tls::load(certificate, key)?))),
            _ => bail!("--tls-cert and --tls-key go together: give both, or neither"),
        }
    }
}
