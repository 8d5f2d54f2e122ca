//! Opaque tokens, by introspection and by tokeninfo.

use futures_util::future::join_all;

use super::*;

fn claims() -> Value {
    json!({"sub": "alice", "uid": "alice"})
}

async fn both_nodes(provider: &Provider, flags: &[&str]) -> [(Node, &'static str); 2] {
    [
        (introspection_node(provider, flags).await, "/introspect"),
        (tokeninfo_node(provider, flags).await, "/tokeninfo"),
    ]
}

#[tokio::test]
async fn introspection_checks_the_claims() {
    let provider = Provider::start().await;
    let node = introspection_node(&provider, &[]).await;
    for (claims, cause) in bad_claims() {
        expect_invalid(&node, &provider.opaque_token(claims), cause).await;
    }
    expect_invalid(&node, "a&b=c", "active").await;
    let token = provider.opaque_token(json!({"client_id": "billing", "iss": null, "exp": null}));
    assert!(matches(&node, &token, "service:billing").await);
}

#[tokio::test]
async fn tokeninfo_checks_the_uid_and_the_realm() {
    let provider = Provider::start().await;
    let node = tokeninfo_node(&provider, &["--auth-realm=/services,/employees"]).await;
    let token =
        |uid, realm| provider.opaque_token(json!({"uid": uid, "realm": realm, "scope": ["s"]}));
    expect_invalid(&node, "unknown", "active").await;
    expect_invalid(&node, &token("", "/services"), "active").await;
    let failed = provider.opaque_token(json!({"uid": "a", "realm": "/services", "error": "x"}));
    expect_invalid(&node, &failed, "active").await;
    call(&node, &token("a", "/customers"))
        .await
        .refused(403, "realm");
    call(&node, &provider.opaque_token(claims()))
        .await
        .refused(403, "realm");
    for (realm, attribute, expected) in [
        ("/services", "service:a", true),
        ("/employees", "service:a", false),
        ("/employees", "user:a", true),
        ("/employees", "scope:s", true),
        ("/employees", "scope:uid", true),
    ] {
        let found = matches(&node, &token("a", realm), attribute).await;
        assert_eq!(found, expected, "{realm} {attribute}");
    }
}

#[tokio::test]
async fn one_answer_serves_many_requests_but_not_past_expiry() {
    let provider = Provider::start().await;
    let flags = ["--auth-cache-ms=600000", "--auth-leeway-ms=0"];
    for (node, path) in both_nodes(&provider, &flags).await {
        let token = provider.opaque_token(claims());
        for _ in 0..2 {
            for reply in join_all((0..20).map(|_| call(&node, &token))).await {
                reply.ok();
            }
        }
        assert_eq!(provider.calls(path), 1);

        let brief = json!({"sub": "a", "uid": "a", "exp": now_s() + 3, "expires_in": 2});
        let brief = provider.opaque_token(brief);
        call(&node, &brief).await.ok();
        provider.revoke(&brief);
        until_status(&node, &brief, 401).await;
    }
}

#[tokio::test]
async fn a_revoked_token_ends_with_its_cache_entry() {
    let provider = Provider::start().await;
    for (node, _) in both_nodes(&provider, &["--auth-cache-ms=200"]).await {
        let token = provider.opaque_token(claims());
        call(&node, &token).await.ok();
        provider.revoke(&token);
        until_status(&node, &token, 401).await;
    }
}

#[tokio::test]
async fn an_outage_gives_503_and_no_secret_is_told() {
    let provider = Provider::start().await;
    for (mut node, _) in both_nodes(&provider, &["--auth-timeout-ms=1000"]).await {
        let token = provider.opaque_token(claims());
        let mut told = String::new();
        for health in [
            Health::Failing,
            Health::Garbled,
            Health::Verbose,
            Health::Silent,
        ] {
            provider.set_health(health);
            let reply = call(&node, &token).await;
            reply.refused(503, "identity provider");
            told += &format!("{reply} {:?}", reply.headers);
        }
        provider.set_health(Health::Up);
        until_status(&node, &token, 200).await;
        told += &node.process().stderr();
        assert!(told.contains("502 Bad Gateway"), "{told}");
        assert!(
            !told.contains(&token) && !told.contains(Provider::SECRET),
            "{told}"
        );
    }
}

#[tokio::test]
async fn calls_to_the_provider_are_bounded() {
    let provider = Provider::start().await;
    let node = tokeninfo_node(&provider, &["--auth-timeout-ms=600000"]).await;
    provider.set_health(Health::Silent);
    let flood = join_all((0..100).map(|n| {
        node.with_token(&format!("t{n}"))
            .get("/event-types")
            .into_future()
    }));
    let watch = async {
        eventually("32 calls", async || provider.calls("/tokeninfo") >= 32).await;
        for _ in 0..20 {
            node.get("/health").await.expect(200);
        }
    };
    tokio::select! {
        _ = flood => panic!("nothing can have been answered"),
        () = watch => assert_eq!(provider.calls("/tokeninfo"), 32),
    }
}
