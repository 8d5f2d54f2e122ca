//! TLS on the listener.

use std::{fs, os::unix::fs::symlink, path::Path};

use tempfile::TempDir;
use tokio::{io::AsyncReadExt, net::TcpStream};

use super::certificates::Certificate;
use crate::support::*;

pub struct Server {
    process: Process,
    address: String,
    _storage: Storage,
}

impl Server {
    pub async fn start(directory: &Path) -> Self {
        let storage = Backend::Embedded.storage().await;
        let mut process = serve(
            &storage,
            &directory.join("cert.pem"),
            &directory.join("key.pem"),
        );
        eventually("the node to listen", async || {
            assert!(!process.has_exited());
            process.stdout().ends_with('\n')
        })
        .await;
        let line = process.stdout();
        let address = line.trim().strip_prefix("Rioni is listening on https://");
        Self {
            process,
            address: address.unwrap().to_owned(),
            _storage: storage,
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.address)
    }

    async fn presents(&self, certificate: &Certificate) -> bool {
        let reply = certificate.client().get(self.url("/event-types")).send();
        within_deadline("a reply", reply).await.is_ok()
    }

    fn complaints(&self) -> usize {
        self.process.stderr().matches("keeping the old TLS").count()
    }
}

fn serve(storage: &Storage, certificate: &Path, key: &Path) -> Process {
    let mut command = storage.serve_command();
    Process::spawn(
        command
            .arg("--tls-cert")
            .arg(certificate)
            .arg("--tls-key")
            .arg(key),
    )
}

#[tokio::test]
async fn a_stream_outlives_a_certificate_swapped_through_a_link() {
    let (old, new) = (Certificate::generate(), Certificate::generate());
    let mount = TempDir::new().unwrap();
    let (link, next) = (mount.path().join("data"), mount.path().join("next"));
    symlink(old.0.path(), &link).unwrap();
    let server = Server::start(&link).await;
    let events = server.url("/event-types/orders/events");
    let created = old.client().post(server.url("/event-types"));
    assert_eq!(
        created
            .json(&undefined("orders"))
            .send()
            .await
            .unwrap()
            .status(),
        201
    );
    let stream = old
        .client()
        .get(format!("{events}?stream_limit=1"))
        .send()
        .await
        .unwrap();
    assert!(!server.presents(&new).await);

    symlink(new.0.path(), &next).unwrap();
    fs::rename(next, link).unwrap();
    eventually("the new certificate", async || server.presents(&new).await).await;
    assert!(!server.presents(&old).await);
    let published = new.client().post(events).json(&numbered(7..8)).send();
    assert_eq!(published.await.unwrap().status(), 200);
    let text = within_deadline("the event", stream.text()).await.unwrap();
    assert!(text.contains(r#"[{"n":7}]"#), "{text}");
}

#[tokio::test]
async fn a_bad_renewal_keeps_the_old_certificate() {
    let (old, new) = (Certificate::generate(), Certificate::generate());
    let live = TempDir::new().unwrap();
    let (certificate, key) = (live.path().join("cert.pem"), live.path().join("key.pem"));
    fs::copy(old.certificate_file(), &certificate).unwrap();
    fs::copy(old.key_file(), &key).unwrap();
    let server = Server::start(live.path()).await;

    fs::copy(new.certificate_file(), &certificate).unwrap();
    eventually("a complaint", async || server.complaints() == 1).await;
    assert!(server.presents(&old).await);
    fs::remove_file(&key).unwrap();
    eventually("another", async || server.complaints() == 2).await;
    assert!(server.presents(&old).await);
    fs::copy(new.key_file(), &key).unwrap();
    eventually("the new certificate", async || server.presents(&new).await).await;
    assert_eq!(server.complaints(), 2);
}

#[tokio::test]
async fn a_silent_or_plain_client_holds_up_nobody_and_is_dropped() {
    let certificate = Certificate::generate();
    let server = Server::start(certificate.0.path()).await;
    let mut silent = TcpStream::connect(&server.address).await.unwrap();
    let plain = Api::new(server.address.clone()).get("/event-types");
    assert!(plain.try_send().await.is_err());
    assert!(server.presents(&certificate).await);
    assert!(silent.try_read(&mut [0]).is_err(), "it is still open");
    let read = within_deadline("the close", silent.read(&mut [0])).await;
    assert_eq!(read.unwrap(), 0);
}

#[tokio::test]
async fn unusable_files_stop_the_start() {
    let (ours, other) = (Certificate::generate(), Certificate::generate());
    let (certificate, key) = (ours.certificate_file(), ours.key_file());
    let contents = format!("\n{}", fs::read_to_string(&key).unwrap());
    let storage = Backend::Embedded.storage().await;
    for (certificate, key, cause) in [
        (&certificate, &other.key_file(), "does not match"),
        (&key, &key, "is not a PEM certificate"),
        (&certificate, &certificate, "is not a PEM private key"),
        (
            &certificate,
            &key.with_extension("gone"),
            "cannot read --tls-key",
        ),
        (&certificate, &contents.clone().into(), "not their contents"),
    ] {
        let error = serve(&storage, certificate, key).failure().await;
        assert!(error.contains(cause), "{error}");
        assert!(!error.contains(contents.lines().nth(3).unwrap()));
    }
    let alone = Process::spawn(storage.serve_command().arg("--tls-key").arg(key));
    assert!(alone.failure().await.contains("go together"));
}

#[tokio::test]
async fn a_command_says_how_to_trust_an_unknown_certificate() {
    let certificate = Certificate::generate();
    let server = Server::start(certificate.0.path()).await;
    let words = format!("event-type list --url {}", server.url(""));
    let ended = crate::command_line::run::run(&Api::new(server.address.clone()), &words).await;
    ended.failed(6, &["certificate", "--ca-file"]);
}
