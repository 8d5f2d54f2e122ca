//! Whose certificates a client accepts.

use std::path::Path;

use rioni_client::ClientError;
use rioni_runtime::secret_file;
use tokio_rustls::rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};

/// Trusts only the authorities in `ca_file`, or else those of the system.
pub fn client_config(ca_file: Option<&Path>) -> Result<ClientConfig, ClientError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match ca_file {
        None => rustls_native_certs::load_native_certs().certs,
        Some(path) => {
            let pem = secret_file::read(path).map_err(unusable)?;
            let found = CertificateDer::pem_slice_iter(pem.as_bytes());
            found.collect::<Result<_, _>>().map_err(unusable)?
        }
    });
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = (builder.with_safe_default_protocol_versions()).map_err(unusable)?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

pub fn unusable(cause: impl ToString) -> ClientError {
    ClientError::Unusable(cause.to_string())
}
