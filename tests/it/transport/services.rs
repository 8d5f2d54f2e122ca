//! Postgres over TLS, and Kafka with SCRAM over TLS, set up from files.

use std::fs;

use tempfile::TempDir;
use url::Url;

use crate::support::*;

const WRONG_PASSWORD: &str = "NotThePassword";

struct Access {
    storage: Storage,
    files: TempDir,
    database_password: String,
    database_authority: String,
    kafka_password: String,
    kafka_authority: String,
}

impl Access {
    async fn correct() -> Self {
        let storage = Backend::Kafka.storage().await;
        let url = Url::parse(&storage.database_url()).unwrap();
        Self {
            storage,
            files: TempDir::new().unwrap(),
            database_password: url.password().unwrap().to_owned(),
            database_authority: required_variable("RIONI_TEST_DATABASE_CA"),
            kafka_password: required_variable("RIONI_TEST_KAFKA_SASL_PASSWORD"),
            kafka_authority: required_variable("RIONI_TEST_KAFKA_CA"),
        }
    }

    /// The files are as an editor on Windows leaves them.
    fn serve(&self, flags: &[&str]) -> Process {
        let mut url = Url::parse(&self.storage.database_url()).unwrap();
        url.set_password(Some(&self.database_password)).unwrap();
        url.query_pairs_mut()
            .append_pair("sslmode", "verify-full")
            .append_pair("sslrootcert", &self.database_authority);
        let options = format!(
            "\u{feff}# SCRAM\r\nsecurity.protocol=sasl_ssl\r\n\r\nsasl.mechanism = SCRAM-SHA-512\r\n\
             sasl.username=rioni\r\nsasl.password={}\r\nssl.ca.location={}\r\n",
            self.kafka_password, self.kafka_authority
        );
        fs::write(self.files.path().join("url"), format!("\u{feff}{url}\r\n")).unwrap();
        fs::write(self.files.path().join("options"), options).unwrap();
        Process::spawn(
            rioni()
                .current_dir(&self.files)
                .env("RIONI_LOG", "trace")
                .args(["serve", "--listen", "127.0.0.1:0"])
                .args([
                    "--kafka-brokers",
                    &required_variable("RIONI_TEST_KAFKA_SASL_BROKERS"),
                ])
                .args(["--kafka-topic-prefix", &url.path()[1..]])
                .args([
                    "--database-url-file",
                    "url",
                    "--kafka-options-file",
                    "options",
                ])
                .args(flags),
        )
    }

    fn expect_no_password_in(&self, log: &str) {
        assert!(!log.contains(&self.database_password), "{log}");
        assert!(!log.contains(&self.kafka_password), "{log}");
    }

    async fn expect_refusal(&self, causes: [&str; 2]) {
        let log = self.serve(&[]).failure().await;
        self.expect_no_password_in(&log);
        let error = &log[log.rfind("\nerror: ").expect("it ends with an error")..];
        assert!(causes.iter().all(|cause| error.contains(cause)), "{error}");
    }
}

#[tokio::test]
async fn events_flow_and_no_password_is_logged() {
    let access = Access::correct().await;
    let mut process = access.serve(&["--kafka-option", "debug=security,conf"]);
    let api = Api::new(process.listening_address().await);
    let orders = api.create(undefined("orders")).await;
    orders.publish(numbered(0..3)).await;
    assert_eq!(orders.read_numbers().await, [0, 1, 2]);
    assert!(process.stderr().contains("TRACE"));
    access.expect_no_password_in(&process.stderr());
}

#[tokio::test]
async fn a_wrong_postgres_password_is_named() {
    let mut access = Access::correct().await;
    access.database_password = WRONG_PASSWORD.to_owned();
    access
        .expect_refusal(["Postgres", "password authentication failed"])
        .await;
}

#[tokio::test]
async fn an_unknown_postgres_authority_is_named() {
    let mut access = Access::correct().await;
    access.database_authority = access.kafka_authority.clone();
    access.expect_refusal(["Postgres", "UnknownIssuer"]).await;
}

#[tokio::test]
async fn a_wrong_kafka_password_is_named() {
    let mut access = Access::correct().await;
    access.kafka_password = WRONG_PASSWORD.to_owned();
    access
        .expect_refusal(["Kafka", "invalid credentials"])
        .await;
}

#[tokio::test]
async fn an_unknown_kafka_authority_is_named() {
    let mut access = Access::correct().await;
    access.kafka_authority = access.database_authority.clone();
    access
        .expect_refusal(["Kafka", "certificate verify failed"])
        .await;
}
