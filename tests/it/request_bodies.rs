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
    let latin_1 = Vec::from_iter(text.chars().map(|c| c as u8));
    let little = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let big = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes));
    let forms: [(_, Vec<u8>); _] = [
        ("", marked.clone().into()),
        ("", little(&marked)),
        ("", big(&marked)),
        ("", little(text)),
        (";charset=utf-16", big(text)),
        (";charset=ISO-8859-1", latin_1.clone()),
        (";charset=ISO-8859-1", marked.clone().into()),
        (";charset=us-ascii", text.into()),
        ("; charset=\"ASCII\"", text.into()),
        (";charset=ANSI_X3.4-1968", text.into()),
    ];
    let count = forms.len();
    for (charset, body) in forms {
        let content_type = format!("application/json{charset}");
        orders
            .post("/events")
            .body(body)
            .header("content-type", &content_type)
            .await
            .expect(200);
    }
    let half_a_pair = [little("\n{\"a\":\""), vec![0, 0xd8], little("\"}")].concat();
    for (charset, body, cause) in [
        ("us-ascii", latin_1, "not valid UTF-8 at line 1"),
        ("utf-16", half_a_pair, "not valid UTF-16LE at line 2"),
    ] {
        let content_type = format!("application/json;charset={charset}");
        let call = orders.post("/events").body(body);
        (call.header("content-type", &content_type).await).refused(400, cause);
    }
    let stored = orders.read_all().await;
    assert_eq!(
        Vec::from_iter(stored.iter().map(|event| &event.text)),
        vec![text; count]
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
