//! The listener's certificate, which follows its files without a restart.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use arc_swap::ArcSwap;
use tokio::{
    net::TcpStream,
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        self, ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
    server::TlsStream,
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const MAX_FILE_BYTES: u64 = 1024 * 1024;

pub struct Tls {
    certificate_file: PathBuf,
    key_file: PathBuf,
    loaded_at_start: PemFiles,
    config: ArcSwap<ServerConfig>,
}

#[derive(Clone, PartialEq)]
struct PemFiles {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Tls {
    pub fn load(certificate_file: &Path, key_file: &Path) -> anyhow::Result<Self> {
        let files = PemFiles::read(certificate_file, key_file)?;
        Ok(Self {
            config: ArcSwap::from_pointee(files.config(certificate_file, key_file)?),
            certificate_file: certificate_file.to_owned(),
            key_file: key_file.to_owned(),
            loaded_at_start: files,
        })
    }

    pub(super) fn current(&self) -> Arc<ServerConfig> {
        self.config.load_full()
    }

    pub(super) async fn handshake(&self, socket: TcpStream) -> Option<TlsStream<TcpStream>> {
        let acceptor = TlsAcceptor::from(self.current());
        timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket))
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .inspect_err(|error| tracing::debug!(%error, "a TLS handshake failed"))
            .ok()
    }

    /// Compares contents: times and file events miss a swapped symbolic link.
    pub(super) async fn follow_files(self: Arc<Self>) {
        let mut handled = Ok(self.loaded_at_start.clone());
        let mut previous = handled.clone();
        loop {
            sleep(CHECK_INTERVAL).await;
            let tls = self.clone();
            let read = spawn_blocking(move || PemFiles::read(&tls.certificate_file, &tls.key_file));
            let Ok(found) = read.await else { continue };
            let found = found.map_err(|error| format!("{error:#}"));
            // Seen twice, so that files caught half-way through a renewal are left alone.
            if found == previous && found != handled {
                match found.clone().and_then(|files| self.adopt(&files)) {
                    Ok(()) => tracing::info!("using the new TLS certificate"),
                    Err(error) => tracing::error!(%error, "keeping the old TLS certificate"),
                }
                handled = found.clone();
            }
            previous = found;
        }
    }

    fn adopt(&self, files: &PemFiles) -> Result<(), String> {
        let config = files.config(&self.certificate_file, &self.key_file);
        let config = config.map_err(|error| format!("{error:#}"))?;
        self.config.store(Arc::new(config));
        Ok(())
    }
}

impl PemFiles {
    fn read(certificate_file: &Path, key_file: &Path) -> anyhow::Result<Self> {
        Ok(Self {
            certificate: read(certificate_file)
                .with_context(|| format!("cannot read --tls-cert {certificate_file:?}"))?,
            key: read(key_file).with_context(|| format!("cannot read --tls-key {key_file:?}"))?,
        })
    }

    /// The PEM parser's own messages are left out: they may quote a line of the key.
    fn config(&self, certificate_file: &Path, key_file: &Path) -> anyhow::Result<ServerConfig> {
        let chain = CertificateDer::pem_slice_iter(&self.certificate)
            .collect::<Result<Vec<_>, _>>()
            .ok()
            .filter(|chain| !chain.is_empty())
            .with_context(|| format!("--tls-cert {certificate_file:?} is not a PEM certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(&self.key).map_err(|_| {
            anyhow!("--tls-key {key_file:?} is not a PEM private key without a passphrase")
        })?;
        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .map_err(|error| match error {
                rustls::Error::InconsistentKeys(_) => anyhow!(
                    "--tls-key {key_file:?} does not match the first certificate in {certificate_file:?}"
                ),
                other => anyhow!(
                    "cannot use --tls-cert {certificate_file:?} with --tls-key {key_file:?}: {other}"
                ),
            })?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        Ok(config)
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take(MAX_FILE_BYTES + 1);
    file.read_to_end(&mut bytes)?;
    ensure!(file.limit() > 0, "it is over {MAX_FILE_BYTES} bytes");
    Ok(bytes)
}
