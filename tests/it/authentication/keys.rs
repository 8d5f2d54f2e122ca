//! The provider's keys change, and the provider fails.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn a_new_key_works_at_once() {
    let provider = Provider::start().await;
    let jwks = format!("--auth-jwks-url={}/keys", provider.url());
    let named = start(&[jwks], &["--auth-audience=rioni"]).await;
    let unnamed = jwt_node(&provider, &[]).await;
    let old = provider.token(alice());
    call(&named, &old).await.ok();
    call(&unnamed, &old).await.ok();

    provider.rotate();
    let (new, before) = (provider.token(alice()), provider.calls("/keys"));
    for reply in join_all((0..20).map(|_| call(&named, &new))).await {
        reply.ok();
    }
    assert_eq!(provider.calls("/keys"), before + 1);
    call(&named, &old).await.ok();
    let without_id = provider.token_with_header(alice(), |header| header.kid = None);
    call(&unnamed, &without_id).await.ok();
}

#[tokio::test]
async fn a_cached_token_goes_with_its_key() {
    let provider = Provider::start().await;
    let node = jwt_node(&provider, &["--auth-keys-refresh-ms=100"]).await;
    let old = provider.token(alice());
    call(&node, &old).await.ok();
    provider.rotate();
    provider.withdraw_oldest_key();
    until_status(&node, &old, 401).await;
    call(&node, &provider.token(alice())).await.ok();
}

#[tokio::test]
async fn unknown_key_ids_cause_one_fetch_for_each_pause() {
    for (health, status) in [(Health::Up, 401), (Health::Failing, 503)] {
        let provider = Provider::start().await;
        let flags = [
            "--auth-keys-pause-ms=600000",
            "--auth-keys-refresh-ms=600000",
        ];
        let node = jwt_node(&provider, &flags).await;
        call(&node, &provider.token(alice())).await.ok();
        provider.set_health(health);
        for round in 0..5 {
            let unknown = async |n| {
                let id = Some(format!("{round}-{n}"));
                call(
                    &node,
                    &provider.token_with_header(alice(), |it| it.kid = id),
                )
                .await
            };
            for reply in join_all((0..20).map(unknown)).await {
                reply.expect(status);
            }
        }
        assert_eq!(provider.calls("/keys"), 2);
    }
}

#[tokio::test]
async fn known_keys_outlast_an_outage() {
    let provider = Provider::start().await;
    let flags = ["--auth-keys-refresh-ms=50", "--auth-timeout-ms=1000"];
    let node = jwt_node(&provider, &flags).await;
    until_status(&node, &provider.token(alice()), 200).await;
    for health in [Health::Failing, Health::Garbled, Health::Silent] {
        provider.set_health(health);
        let before = provider.calls("/keys");
        eventually("a fetch to fail", async || {
            provider.calls("/keys") >= before + 2
        })
        .await;
        let unseen = provider.token(json!({"sub": format!("{health:?}")}));
        call(&node, &unseen).await.ok();
    }
    provider.rotate();
    let new = provider.token(alice());
    call(&node, &new).await.refused(503, "identity provider");
    provider.set_health(Health::Up);
    until_status(&node, &new, 200).await;
}

#[tokio::test]
async fn a_node_starts_while_its_provider_is_down() {
    let provider = Provider::start().await;
    provider.set_health(Health::Failing);
    let node = jwt_node(&provider, &["--auth-keys-pause-ms=100"]).await;
    node.get("/health").await.expect(200);
    let token = provider.token(alice());
    let reply = call(&node, &token).await;
    assert_eq!(reply.expect(503).header("retry-after"), Some("1"));
    provider.set_health(Health::Up);
    until_status(&node, &token, 200).await;
}

#[tokio::test]
async fn an_issuer_that_is_not_exact_is_explained() {
    let provider = Provider::start().await;
    let issuer = format!("--auth-issuer={}/", provider.url());
    let mut node = start(&[issuer], &["--auth-audience=rioni"]).await;
    call(&node, &provider.token(alice())).await.expect(503);
    assert!(node.process().stderr().contains("must be exactly"));
}
