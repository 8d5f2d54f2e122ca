//! The shapes and encodings that a request body may have.

use crate::support::*;

on_both_backends!(
    takes_an_array_an_object_or_lines,
    refuses_what_is_not_json,
    converts_other_character_sets_to_utf8,
    decodes_gzip_and_zstd_on_every_route,
);

type Encode = fn(String) -> Vec<u8>;
const ENCODINGS: [(&str, Encode); 2] = [("gzip", gzip), ("zstd", zstd)];

async fn takes_an_array_an_object_or_lines(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    for (content_type, body) in [
        (
            "application/json;charset=UTF-8",
            r#" [ {"n":0} , {"n":1} ] "#,
        ),
        ("application/json", r#"[{"n":2},,{"n":3},]"#),
        ("application/json", r#"{"n":4}"#),
        ("application/x-ndjson", "{\"n\":5}\n{\"n\":6}\r\n"),
        // What `curl -d` sends unless told otherwise.
        ("application/x-www-form-urlencoded", r#"[{"n":7}]"#),
    ] {
        orders
            .post("/events")
            .body(body)
            .header("content-type", content_type)
            .await
            .expect_empty(200);
    }
    let chunked = ["Transfer-Encoding: chunked"];
    let mut wire = node.wire("POST /event-types/orders/events", &chunked).await;
    wire.send("4\r\n[{\"n\r\n5\r\n\":8}]\r\n0\r\n\r\n").await;
    wire.expect_status(200).await;

    assert_eq!(orders.read_numbers().await, Vec::from_iter(0..9));
}

async fn refuses_what_is_not_json(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let bodies: [&[u8]; _] = [
        b"",
        b" \n",
        b"null",
        b"[1]",
        b"[[]]",
        b"[{}",
        b"[{}] x",
        b"[{},{\"a\":\"\xFF\"}]",
        b"[{},{\"a\":\"raw\nbreak\"}]",
        br#"[{},{"a":1,}]"#,
        br#"[{},{'a':1}]"#,
        br#"[{},{"a":007}]"#,
        br#"[{},{"a":1.}]"#,
        br#"[{},{"a":1e999}]"#,
        br#"[{},{"a":"\'"}]"#,
    ];
    for body in bodies {
        orders.post("/events").body(body).await.problem(400);
    }
    let duplicate = r#"[{},{"deep":{"twice":1,"tw\u0069ce":2}}]"#;
    orders
        .post("/events")
        .body(duplicate)
        .await
        .refused(400, "twice");
    assert_eq!(orders.written().await, 0);
}

async fn converts_other_character_sets_to_utf8(backend: Backend) {
    let node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let text = r#"{"city":"Köln"}"#;
    let marked = format!("\u{feff}{text}");
    for (charset, body) in [
        ("", marked.clone().into_bytes()),
        (
            "",
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ),
        (
            ";charset=ISO-8859-1",
            text.chars().map(|c| c as u8).collect(),
        ),
    ] {
        let content_type = format!("application/json{charset}");
        orders
            .post("/events")
            .body(body)
            .header("content-type", &content_type)
            .await
            .expect(200);
    }
    let stored = orders.read_all().await;
    assert_eq!(
        Vec::from_iter(stored.iter().map(|event| &event.text)),
        [text; 3]
    );
}

async fn decodes_gzip_and_zstd_on_every_route(backend: Backend) {
    let node = backend.start(&[]).await;
    for (name, encode) in ENCODINGS {
        let definition = encode(undefined(name).to_string());
        let event_type = node.event_type(name);
        let batch = encode(json!(numbered(0..100)).to_string());
        for (call, body, status) in [
            (node.post("/event-types"), definition.clone(), 201),
            (node.put(&format!("/event-types/{name}")), definition, 200),
            (event_type.post("/events"), batch.clone(), 200),
            (
                event_type.post("/cursors-lag"),
                encode("[]".to_owned()),
                200,
            ),
        ] {
            call.body(body)
                .header("content-encoding", name)
                .await
                .expect(status);
        }

        let publish = |body: &[u8], encoding| {
            event_type
                .post("/events")
                .body(body)
                .header("content-encoding", encoding)
        };
        publish(b"[{}]", name).await.refused(400, name);
        publish(&batch[..batch.len() - 3], name)
            .await
            .refused(400, name);
        publish(b"[{}]", "br").await.refused(415, "br");
        publish(br#"[{"n":100}]"#, "identity").await.expect(200);
        assert_eq!(event_type.read_numbers().await, Vec::from_iter(0..=100));
    }
}
