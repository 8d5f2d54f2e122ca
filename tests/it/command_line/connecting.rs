//! What all commands share: finding the server, tokens, usage and completions.

use super::*;

#[tokio::test]
async fn a_missing_server_is_named_with_what_to_try() {
    // Bound, so that nobody else can take the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let nowhere = Api::new(socket.local_addr().unwrap().to_string());
    for words in [
        "event-type list",
        "subscription list",
        "publish a",
        "tail a",
        "consume a",
    ] {
        let ended = run_with(&nowhere, words, "{}").await;
        ended.failed(6, &[&nowhere.address(), "rioni serve", "--url"]);
    }
}

#[tokio::test]
async fn a_token_comes_from_a_flag_a_file_or_the_environment() {
    let provider = Provider::start().await;
    let flags = provider.flags();
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    let node = Backend::Embedded.start(&flags).await;
    let token = provider.token(json!({"sub": "ann"}));
    let (_file, path) = file(format!("{token}\r\n"));

    run(&node, "event-type list").await.failed(5, &["--token"]);
    let wrong = run(&node, "event-type list --token s3cret").await;
    wrong.failed(5, &["--token"]);
    assert!(!wrong.stderr.contains("s3cret"));
    run(&node, &format!("event-type list --token {token}"))
        .await
        .ok();
    run(&node, &format!("event-type list --token-file {path}"))
        .await
        .ok();
    let mut list = command(&node, "event-type list");
    Running::spawn(list.env("RIONI_TOKEN", &token))
        .end()
        .await
        .ok();

    let ann = json!([{"data_type": "user", "value": "ann"}]);
    let rights = authorization("till").with(json!({"admins": ann}));
    let definition = undefined("orders").with(json!({"authorization": rights}));
    node.with_token(&token).create(definition).await;
    let publish = format!("publish orders --token {token}");
    let forbidden = run_with(&node, &publish, "{}").await;
    forbidden.failed(5, &["0 events stored"]);
}

#[tokio::test]
async fn wrong_usage_and_missing_things_have_their_exit_codes() {
    let (node, _orders) = node_with_orders(0).await;
    let id = uuid::Uuid::new_v4();
    for (words, code, text) in [
        ("publish", 2, "<NAME>"),
        ("tail orders --from yesterday", 2, "begin, end"),
        ("event-type delete ..", 2, "expected a name"),
        ("event-type list --url ftp://x", 2, "expected a URL"),
        ("publish orders no-such-file", 3, "no-such-file"),
        ("tail orders --partition 9", 3, "no such partition"),
        ("event-type get missing", 4, "missing"),
        ("event-type delete orders/schemas", 4, "orders/schemas"),
        ("publish missing", 4, "missing"),
        ("tail missing", 4, "missing"),
        (&format!("consume {id}"), 4, &id.to_string()),
        (
            &format!("consume {id} --from begin"),
            2,
            "subscription reset",
        ),
        ("event-type create orders", 7, "orders"),
    ] {
        let ended = run_with(&node, words, "{}").await;
        ended.failed(code, &[text]);
        assert_eq!(ended.stdout, "", "{words}");
    }
}

#[tokio::test]
async fn completions_know_the_commands() {
    let unused = Api::new("127.0.0.1:0".to_owned());
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = run(&unused, &format!("completions {shell}")).await;
        for word in ["repartition", "fill-metadata"] {
            assert!(script.ok().contains(word), "{shell} lacks {word}");
        }
    }
}
