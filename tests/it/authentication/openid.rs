//! The tour, with client-credentials tokens from npm's `oidc-provider`.

use std::{env, fs, path::PathBuf, process::Command};

use super::*;
use crate::{tour, transport::certificates::Certificate};

on_both_backends!(
    the_tour_with_jwts_across_a_rotation,
    the_tour_by_introspection
);

const SCOPES: &str = "nakadi.event_stream.read nakadi.event_stream.write nakadi.event_type.write nakadi.config.write";

struct OpenId {
    _process: Process,
    certificate: Certificate,
    issuer: String,
}

/// Where `scripts/test` installs the provider.
fn installation() -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty());
    let cache = cache.map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let directory = cache.join("rioni/oidc");
    let installed = fs::read_to_string(directory.join("installed.json")).unwrap_or_default();
    assert!(
        installed == include_str!("../../oidc/package.json"),
        "oidc-provider is missing or out of date. Run the tests with scripts/test"
    );
    directory
}

impl OpenId {
    async fn start(token_format: &str) -> Self {
        let certificate = Certificate::generate();
        // Given as text, the script finds its packages from the working directory.
        let mut process = Process::spawn(
            Command::new("node")
                .args([
                    "--input-type=module",
                    "--eval",
                    include_str!("../../oidc/provider.mjs"),
                ])
                .current_dir(installation())
                .env("TOKEN_FORMAT", token_format)
                .env("CERT_FILE", certificate.certificate_file())
                .env("KEY_FILE", certificate.key_file()),
        );
        let mut issuer = None;
        eventually("oidc-provider to listen", async || {
            assert!(!process.has_exited(), "oidc-provider exited");
            let output = process.stdout();
            issuer = output
                .lines()
                .find_map(|line| line.strip_prefix("issuer ").map(String::from));
            issuer.is_some()
        })
        .await;
        Self {
            _process: process,
            certificate,
            issuer: issuer.unwrap(),
        }
    }

    async fn node(&self, backend: Backend, more: &[&str]) -> Node {
        let authority = self.certificate.certificate_file();
        let flags = [
            "--auth-issuer",
            &self.issuer,
            "--auth-ca-file",
            authority.to_str().unwrap(),
            "--auth-audience=urn:rioni",
            "--auth-enforce-scopes",
        ];
        backend.start(&[&flags, more].concat()).await
    }

    async fn post(&self, path: &str, form: &[(&str, &str)]) -> String {
        let request = self
            .certificate
            .client()
            .post(format!("{}{path}", self.issuer));
        let reply = within_deadline(path, request.form(form).send())
            .await
            .unwrap();
        let (status, body) = (reply.status(), reply.text().await.unwrap());
        assert!(status.is_success(), "{path} gave {status} {body}");
        body
    }

    async fn token(&self, audience: &str) -> String {
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", "shop"),
            ("client_secret", "shop: 100% +secret"),
            ("scope", SCOPES),
            ("resource", audience),
        ];
        let reply: Value = serde_json::from_str(&self.post("/token", &form).await).unwrap();
        reply["access_token"].as_str().unwrap().to_owned()
    }

    async fn curlrc(&self) -> String {
        let token = self.token("urn:rioni").await;
        format!("header = \"Authorization: Bearer {token}\"\n")
    }
}

async fn the_tour_with_jwts_across_a_rotation(backend: Backend) {
    let provider = OpenId::start("jwt").await;
    let node = provider.node(backend, &["--auth-require-at-jwt"]).await;
    let old = provider.token("urn:rioni").await;
    tour::walk(&node, "shop", async |step| {
        if step == 3 {
            provider.post("/rotate", &[]).await;
        }
        provider.curlrc().await
    })
    .await;
    let key_id = |token: &str| jsonwebtoken::decode_header(token).unwrap().kid.unwrap();
    assert_ne!(key_id(&old), key_id(&provider.token("urn:rioni").await));
    call(&node, &old).await.ok();
    expect_invalid(&node, &provider.token("urn:other").await, "audience").await;
}

async fn the_tour_by_introspection(backend: Backend) {
    let provider = OpenId::start("opaque").await;
    let secret = tempfile::NamedTempFile::new().unwrap();
    fs::write(&secret, "rioni: 100% +secret\n").unwrap();
    let flags = [
        "--auth=introspection",
        "--auth-client-id=rioni",
        "--auth-client-secret-file",
        secret.path().to_str().unwrap(),
    ];
    let node = provider.node(backend, &flags).await;
    tour::walk(&node, "shop", async |_| provider.curlrc().await).await;
    expect_invalid(&node, "made-up", "active").await;
    expect_invalid(&node, &provider.token("urn:other").await, "audience").await;
    let jwt = Provider::start().await.token(alice());
    expect_invalid(&node, &jwt, "active").await;
}

#[tokio::test]
async fn a_provider_with_an_untrusted_certificate_is_not_believed() {
    let provider = OpenId::start("jwt").await;
    let issuer = format!("--auth-issuer={}", provider.issuer);
    let mut node = start(&[issuer], &["--auth-audience=urn:rioni"]).await;
    call(&node, &provider.token("urn:rioni").await)
        .await
        .expect(503);
    assert!(node.process().stderr().contains("certificate"));
}
