//! The flags for TLS on the listener, for CORS, and for where webhooks may go.

use std::{path::PathBuf, sync::Arc};

use anyhow::bail;
use clap::Args;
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
}

impl NetworkFlags {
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
