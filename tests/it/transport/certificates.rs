//! Throw-away certificates, made by `openssl`.

use std::{fs, path::PathBuf, process::Command};

use tempfile::TempDir;

/// A directory with `cert.pem`, which is self-signed for 127.0.0.1, and `key.pem`.
pub struct Certificate(pub TempDir);

impl Certificate {
    pub fn generate() -> Self {
        let directory = TempDir::new().unwrap();
        let arguments = "req -config /dev/null -x509 -newkey rsa:2048 -nodes -subj /CN=test \
            -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem";
        let output = Command::new("openssl")
            .args(arguments.split(' '))
            .current_dir(&directory)
            .output()
            .expect("openssl is installed");
        assert!(output.status.success(), "{output:?}");
        Self(directory)
    }

    pub fn certificate_file(&self) -> PathBuf {
        self.0.path().join("cert.pem")
    }

    pub fn key_file(&self) -> PathBuf {
        self.0.path().join("key.pem")
    }

    /// Trusts this certificate alone.
    pub fn client(&self) -> reqwest::Client {
        let pem = fs::read(self.certificate_file()).unwrap();
        reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([reqwest::Certificate::from_pem(&pem).unwrap()])
            .build()
            .unwrap()
    }
}
