//! Which signed tokens pass, and who their bearers are.

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::*;

#[tokio::test]
async fn only_health_and_the_document_are_open() {
    let provider = Provider::start().await;
    let node = jwt_node(&provider, &[]).await;
    node.get("/health").await.expect(200);
    node.with_token("junk").get("/openapi.json").await.ok();
    let token = provider.token(alice());
    for request in [
        node.get("/event-types"),
        node.get("/event-types/"),
        node.get("/no-such-route"),
        node.post("/health"),
        node.get("/event-types").query("access_token", &token),
        node.get("/event-types")
            .header("authorization", "Basic YTpi"),
    ] {
        let reply = request.await;
        reply.refused(401, "needs a token");
        assert_eq!(
            reply.header("www-authenticate"),
            Some(r#"Bearer realm="rioni""#)
        );
    }
    let from_afar = node
        .get("/event-types")
        .header("authorization", &format!("bearer  {token}"))
        .header("host", "bus.example.org")
        .header("origin", "https://app.example.org");
    from_afar.await.ok();
}

#[tokio::test]
async fn a_refusal_does_not_wait_for_the_body() {
    let provider = Provider::start().await;
    let node = jwt_node(&provider, &[]).await;
    let twice = format!("Authorization: Bearer {}\r\n", provider.token(alice())).repeat(2);
    for (headers, expected) in [("", b"HTTP/1.1 401"), (&twice, b"HTTP/1.1 400")] {
        let mut socket = TcpStream::connect(node.address()).await.unwrap();
        let head =
            format!("POST /event-types HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n{headers}\r\n");
        socket.write_all(head.as_bytes()).await.unwrap();
        let mut status = [0; 12];
        let read = within_deadline("the refusal", socket.read_exact(&mut status));
        read.await.unwrap();
        assert_eq!(&status, expected);
    }
}

#[tokio::test]
async fn tokens_are_ignored_while_authentication_is_off() {
    let node = Backend::Embedded.start(&[]).await;
    call(&node, "junk").await.ok();
}

#[tokio::test]
async fn wrong_claims_are_refused() {
    let provider = Provider::start().await;
    let node = jwt_node(&provider, &[]).await;
    let mut rows = bad_claims();
    rows.extend([
        (json!({"sub": "a", "iss": null}), "no issuer"),
        (json!({"sub": "a", "exp": null}), "no expiry"),
        (json!({"sub": "a", "exp": "never"}), "no expiry"),
        (json!({"sub": "a", "nbf": "soon"}), "malformed"),
        (json!({"sub": "a", "pad": "x".repeat(25_000)}), "32 KiB"),
    ]);
    for (claims, cause) in rows {
        expect_invalid(&node, &provider.token(claims), cause).await;
    }
    let good = json!({"sub": "a".repeat(256), "aud": ["other", "rioni"], "nbf": now_s() + 2});
    call(&node, &provider.token(good)).await.ok();
}

#[tokio::test]
async fn forged_and_malformed_tokens_are_refused() {
    /// `{"alg":"none"}`
    const NONE: &str = "eyJhbGciOiJub25lIn0";
    let provider = Provider::start().await;
    let node = jwt_node(&provider, &[]).await;
    let good = provider.token(alice());
    call(&node, &good).await.ok();
    let parts = |token: &str| -> [String; 3] {
        let parts: Vec<_> = token.split('.').map(String::from).collect();
        parts.try_into().unwrap()
    };
    let [header, payload, signature] = parts(&good);
    let [_, other_payload, _] = parts(&provider.token(json!({"sub": "root"})));

    let public = provider.public_key();
    let hmac = |secret: &[u8]| {
        let mut header = Header::new(Algorithm::HS256);
        header.kid = public.common.key_id.clone();
        let key = EncodingKey::from_secret(secret).unwrap();
        jsonwebtoken::encode(&header, &provider.claims(alice()), &key).unwrap()
    };
    let raw_public = DecodingKey::from_jwk(&public).unwrap();
    let stranger = Provider::start().await;
    let with_own_key = stranger.token_with_header(provider.claims(alice()), |header| {
        header.kid = public.common.key_id.clone();
        header.jwk = Some(stranger.public_key());
        header.jku = Some(format!("{}/keys", stranger.url()));
    });
    let critical = provider.token_with_header(alice(), |it| it.crit = Some(vec!["x".into()]));
    for (token, cause) in [
        (format!("{NONE}.{payload}."), "algorithm"),
        (format!("{NONE}.{payload}.{signature}"), "algorithm"),
        (hmac(raw_public.try_get_as_bytes().unwrap()), "algorithm"),
        (hmac(json!(public).to_string().as_bytes()), "algorithm"),
        (format!("{header}.{other_payload}.{signature}"), "signature"),
        (format!("{header}.{payload}."), "signature"),
        (with_own_key, "signature"),
        (stranger.token(provider.claims(alice())), "signature"),
        (critical, "extension"),
        (format!("{header}.{payload}"), "malformed"),
        (format!("{header}.{payload}.!"), "malformed"),
        (format!("{good}.{signature}"), "malformed"),
        (format!("{good} x"), "malformed"),
        ("..".to_owned(), "malformed"),
        ("junk".to_owned(), "malformed"),
    ] {
        expect_invalid(&node, &token, cause).await;
    }
    assert_eq!(stranger.calls("/keys"), 0);
}

#[tokio::test]
async fn a_cached_token_expires() {
    let provider = Provider::start().await;
    let node = jwt_node(&provider, &["--auth-leeway-ms=0"]).await;
    let token = provider.token(json!({"sub": "a", "exp": now_s() + 4}));
    call(&node, &token).await.ok();
    until_status(&node, &token, 401).await;
}

#[tokio::test]
async fn the_type_of_access_tokens_can_be_required() {
    let provider = Provider::start().await;
    let node = jwt_node(&provider, &["--auth-require-at-jwt"]).await;
    expect_invalid(&node, &provider.token(alice()), "at+jwt").await;
    let typed = provider.token_with_header(alice(), |it| it.typ = Some("at+jwt".into()));
    call(&node, &typed).await.ok();
}

#[tokio::test]
async fn claims_match_attributes() {
    let provider = Provider::start().await;
    let usual = jwt_node(&provider, &[]).await;
    let flags = [
        "--auth-user-claim=email",
        "--auth-service-claim=appid",
        "--auth-team-claim=realm.roles,https://example.org/teams",
        "--auth-scope-claim=permissions",
    ];
    let renamed = jwt_node(&provider, &flags).await;
    let token = provider.token(json!({
        "sub": "a", "azp": "b", "groups": ["c"], "scope": "d e",
        "email": "f", "appid": "g", "realm": {"roles": ["h"]}, "https://example.org/teams": "i", "permissions": ["j"],
    }));
    for attribute in ["user:a", "service:b", "team:c", "scope:e"] {
        assert!(matches(&usual, &token, attribute).await, "{attribute}");
        assert!(!matches(&renamed, &token, attribute).await, "{attribute}");
    }
    for attribute in ["user:f", "service:g", "team:h", "team:i", "scope:j"] {
        assert!(matches(&renamed, &token, attribute).await, "{attribute}");
        assert!(!matches(&usual, &token, attribute).await, "{attribute}");
    }
}
