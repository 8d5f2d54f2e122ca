//! Schemas that are far larger once compiled.

use super::{assert_grew_less, peak_mib, replicate};
use crate::support::*;

on_both_backends!(compiled_schemas_of_every_kind_share_one_budget);

/// Each of its keywords keeps a path with the long name, and so takes that much once compiled.
fn heavy(name_bytes: usize, keywords: usize) -> Value {
    let properties = (0..keywords).map(|n| (n.to_string(), json!({"minLength": 1})));
    let inner = json!({"properties": Value::from_iter(properties)});
    json!({"properties": {"n": {"type": "integer"}, "k".repeat(name_bytes): inner}})
}

async fn compiled_schemas_of_every_kind_share_one_budget(backend: Backend) {
    let mut node = backend.start(&["--schema-cache-bytes=10000000"]).await;
    let mut types = Vec::new();
    for n in 0..10 {
        let definition = undefined(&format!("type-{n}")).with_schema(heavy(50_000, 80));
        types.push(node.create(definition).await);
    }
    let before_mib = peak_mib(&mut node);

    // The second round finds each schema evicted.
    for (round, n, status) in [(0, json!(1), 200), (1, json!("bad"), 422)] {
        for each in &types {
            let event = json!({"n": n});
            let copy = replicate(each, round, &[event.to_string()]);
            copy.await.expect(status);
            each.try_publish([event]).await.expect(status);
        }
    }

    // All twenty take 150 MiB.
    assert_grew_less(&mut node, before_mib, 64);
}

#[tokio::test]
async fn a_schema_that_would_take_gigabytes_is_refused() {
    let mut node = Backend::Embedded.start(&[]).await;
    let before_mib = peak_mib(&mut node);
    let definition = undefined("orders").with_schema(heavy(500_000, 2000));
    let reply = node.post("/event-types").json(&definition).await;
    reply.refused(422, "more than 128 MiB");
    assert_grew_less(&mut node, before_mib, 64);
}
