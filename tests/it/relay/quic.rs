//! A relay over QUIC, and over TCP with a chosen congestion control.

use std::{fs, net::UdpSocket};

use super::*;
use crate::transport::certificates::Certificate;

/// A node with TLS, whose QUIC port is not its TCP port. So whatever works has gone over UDP.
struct Far {
    process: Process,
    port: u16,
    certificate: Certificate,
    storage: Storage,
    flags: Vec<String>,
}

impl Far {
    async fn start(flags: Vec<String>) -> Self {
        let (certificate, storage) = (Certificate::generate(), Backend::Embedded.storage().await);
        let (process, port) = Self::launch(&storage, &certificate, &flags, 0).await;
        Self {
            process,
            port,
            certificate,
            storage,
            flags,
        }
    }

    async fn launch(
        storage: &Storage,
        certificate: &Certificate,
        flags: &[String],
        port: u16,
    ) -> (Process, u16) {
        let mut command = storage.serve_command();
        command
            .arg("--tls-cert")
            .arg(certificate.certificate_file());
        command.arg("--tls-key").arg(certificate.key_file());
        let mut process = Process::spawn(
            command
                .arg(format!("--quic-listen=127.0.0.1:{port}"))
                .args(flags),
        );
        let announcement = Regex::new(r"listening for QUIC.*127\.0\.0\.1:(\d+)").unwrap();
        eventually("the node to listen", async || {
            assert!(!process.has_exited(), "{}", process.stderr());
            announcement.is_match(&process.stderr()) && process.stderr().ends_with('\n')
        })
        .await;
        let port = announcement.captures(&process.stderr()).unwrap()[1]
            .parse()
            .unwrap();
        (process, port)
    }

    async fn start_again(&mut self) {
        (self.process, _) =
            Self::launch(&self.storage, &self.certificate, &self.flags, self.port).await;
    }

    fn url(&self) -> String {
        format!("https://127.0.0.1:{}/event-types/orders", self.port)
    }

    fn tcp_url(&self) -> String {
        let line = self.process.stdout();
        format!(
            "{}/event-types/orders",
            line.trim().rsplit(' ').next().unwrap()
        )
    }

    fn trust(&self, side: &str) -> String {
        format!(
            "--{side}-ca-file={}",
            self.certificate.certificate_file().display()
        )
    }

    fn over_quic(&self, side: &str) -> String {
        format!("--create --quic={side} {}", self.trust(side))
    }
}

#[tokio::test]
async fn events_gothere_and_on_through_a_crash_and_a_stop() {
    let ((east, west), mut far) = tokio::join!(two_nodes(), Far::start(Vec::new()));
    let orders = east.create(user_partitioned("orders", 2)).await;
    let copy = west.event_type("orders");
    orders.publish(spread(0..10, 2)).await;
    let there = relay(
        &url(&east, "orders"),
        &far.url(),
        &format!("{} {METRICS}", far.over_quic("to")),
    );
    until_outcome(&there, "copied", 10).await;
    let _on = relay(&far.url(), &url(&west, "orders"), &far.over_quic("from"));
    until_equal(&orders, &copy).await;

    far.process.kill();
    orders.publish(spread(10..20, 2)).await;
    far.start_again().await;
    until_equal(&orders, &copy).await;

    far.process.signal("TERM");
    assert!(far.process.exit_status().await.success());
    assert!(!far.process.stderr().contains("not waiting any longer"));
    orders.publish(spread(20..30, 2)).await;
    far.start_again().await;
    until_equal(&orders, &copy).await;
}

#[tokio::test]
async fn tokens_rights_and_limits_are_those_of_http() {
    let provider = Provider::start().await;
    let mut flags = provider.flags();
    flags.extend(["--replicator=user:relay", "--max-event-bytes=2000"].map(str::to_owned));
    let (east, far) = tokio::join!(Backend::Embedded.start(&[]), Far::start(flags));
    let orders = east.create(undefined("orders")).await;
    orders.publish(numbered(0..2)).await;
    let with = async |token: &str| {
        let flags = format!("{} --to-token={token}", far.over_quic("to"));
        once(&url(&east, "orders"), &far.url(), &flags).await
    };
    let token = |user: &str| provider.token(json!({"sub": user}));
    with("nonsense").await.failed(5, &["token"]);
    with(&token("stranger")).await.failed(5, &["--replicator"]);
    with(&token("relay")).await.ok();
    orders.publish([json!({"text": "x".repeat(100_000)})]).await;
    with(&token("relay"))
        .await
        .failed(3, &["offset 001-0001-000000000000000002"]);
}

#[tokio::test]
async fn the_certificate_is_checked_and_follows_its_files() {
    let (east, far) = tokio::join!(Backend::Embedded.start(&[]), Far::start(Vec::new()));
    east.create(undefined("orders")).await;
    let new = Certificate::generate();
    let flags = format!(
        "--create --quic=to --to-ca-file={}",
        new.certificate_file().display()
    );
    let from = url(&east, "orders");
    once(&from, &far.url(), &flags)
        .await
        .failed(6, &["certificate"]);

    fs::copy(new.key_file(), far.certificate.key_file()).unwrap();
    fs::copy(new.certificate_file(), far.certificate.certificate_file()).unwrap();
    eventually("the renewal", async || {
        far.process.stderr().contains("the new TLS certificate")
    })
    .await;
    once(&from, &far.url(), &flags).await.ok();
}

#[tokio::test]
async fn a_blocked_port_and_wrong_flags_are_named() {
    let east = Backend::Embedded.start(&[]).await;
    east.create(undefined("orders")).await;
    let (from, silent) = (
        url(&east, "orders"),
        UdpSocket::bind("127.0.0.1:0").unwrap(),
    );
    let address = silent.local_addr().unwrap();
    let to = format!("https://{address}/event-types/orders");
    let port = format!("UDP port {}", address.port());
    once(&from, &to, "--quic=to")
        .await
        .failed(6, &[&port, "--quic-listen", "firewall"]);
    once(&from, &to, "--quic=from")
        .await
        .failed(2, &["https://"]);
    once(&from, &to, "--tcp-congestion=none")
        .await
        .failed(2, &["--tcp-congestion"]);

    let storage = Backend::Embedded.storage().await;
    let failure = Process::spawn(storage.serve_command().arg("--quic-listen=127.0.0.1:0"))
        .failure()
        .await;
    assert!(failure.contains("--tls-cert"), "{failure}");
}

/// Every Linux has Reno, and lets anyone choose it.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn both_ends_send_with_the_chosen_congestion_control() {
    let flags = vec!["--tcp-congestion=reno".to_owned()];
    let (east, far) = tokio::join!(Backend::Embedded.start(&[]), Far::start(flags));
    east.create(undefined("orders"))
        .await
        .publish(numbered(0..3))
        .await;
    let flags = format!(
        "--create --tcp-congestion=reno {} {METRICS}",
        far.trust("to")
    );
    let running = relay(&url(&east, "orders"), &far.tcp_url(), &flags);
    until_outcome(&running, "copied", 3).await;
    let port = url::Url::parse(&far.tcp_url()).unwrap().port().unwrap();
    for end in ["sport", "dport"] {
        let filter = format!("-Htin state established {end} = :{port}");
        let sockets = std::process::Command::new("ss")
            .args(filter.split(' '))
            .output()
            .unwrap();
        let sockets = String::from_utf8(sockets.stdout).unwrap();
        assert!(sockets.contains(" reno "), "{sockets}");
    }
}
