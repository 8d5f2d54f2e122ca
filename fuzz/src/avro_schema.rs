//! The input is an Avro schema and its next version, with a tab between.

use rioni_model::compatibility::CompatibilityRule;
use rioni_payload::{
    confluent::WriterSchema,
    schema::avro::{self, AvroSchema, Rendering},
};

pub fn run(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let (old, new) = text.split_once('\t').unwrap_or((&text, ""));
    let (Some(old), Some(new)) = (checked(old), checked(new)) else {
        return false;
    };
    let (backward, forward) = (new.cannot_read(&old), old.cannot_read(&new));
    for line in backward.iter().chain(&forward) {
        assert!(!line.contains('\n'), "{line}");
    }
    if old.is_same(&new) {
        assert!(old.encodes_like(&new));
    }
    if old.encodes_like(&new) {
        assert!(
            backward.is_empty() && forward.is_empty(),
            "{backward:?} {forward:?}"
        );
    }
    for &rule in CompatibilityRule::ALL {
        let breaks =
            rule.is_backward() && !backward.is_empty() || rule.is_forward() && !forward.is_empty();
        assert_eq!(new.may_follow(&old, rule).is_err(), breaks, "{rule}");
    }
    true
}

fn checked(text: &str) -> Option<AvroSchema> {
    let schema = AvroSchema::parse(text)
        .inspect_err(|error| assert!(!error.to_string().contains('\n'), "{error}"))
        .ok()?;
    assert_eq!(schema.cannot_read(&schema), [""; 0]);

    let mut document = avro::document(text).unwrap();
    document.sort_all_objects();
    let laid_out = AvroSchema::parse(&format!("{document:#}")).unwrap();
    assert!(laid_out.encodes_like(&schema));

    // From a registry, a schema is taken apart and put together again.
    match WriterSchema::compile("AVRO", text, &[]) {
        Ok(WriterSchema::Avro(registered)) => assert!(registered.encodes_like(&schema)),
        other => panic!("from a registry it is refused: {:?}", other.err()),
    }
    for rendering in [Rendering::Underlying, Rendering::Readable] {
        let described = schema.delivered(rendering);
        assert!(jsonschema::validator_for(&described).is_ok(), "{described}");
    }
    Some(schema)
}
