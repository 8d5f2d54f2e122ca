//! Judges a new or changed event type together with its schema. No I/O, but it may take long.

use super::{RegistryError, RegistrySettings};
use crate::{
    model::{
        draft::{Fields, Outcome, SchemaText},
        event_type::{Category, EventType, PartitionStrategy, SelectorType},
        faults::{Faults, Invalid},
        gateway::Feature,
        quoted,
        rights::Rights,
        schema_version::{SchemaType, SchemaVersion},
        timestamp::Timestamp,
    },
    schema::{self, Envelope, Schema},
};

pub fn envelope(event_type: &EventType) -> Envelope<'_> {
    Envelope {
        name: &event_type.name,
        category: event_type.category,
        mode: event_type.compatibility_mode,
        compacted: event_type.cleanup_policy.compacts(),
    }
}

pub fn parse(sent: &SchemaText, settings: &RegistrySettings) -> Result<Schema, RegistryError> {
    let (bytes, limit) = (sent.text.len(), settings.limits.schema_bytes);
    if sent.kind == SchemaType::AvroSchema {
        return Err(
            Invalid("Avro schemas are not supported: use the type json_schema".to_owned()).into(),
        );
    }
    if bytes > limit {
        return Err(Invalid(format!(
            "The schema has {bytes} bytes; the limit is {limit}"
        ))
        .into());
    }
    Ok(Schema::parse(&sent.text)?)
}

pub fn creation(
    fields: Fields,
    settings: &RegistrySettings,
    now: Timestamp,
) -> Result<Outcome, RegistryError> {
    let schema = parse(&fields.schema, settings)?;
    let mut outcome = fields.create(&settings.limits, now)?;
    accept(&schema, &mut outcome)?;
    Ok(outcome)
}

pub fn update(
    old: &EventType,
    fields: Fields,
    rights: &Rights,
    settings: &RegistrySettings,
    now: Timestamp,
) -> Result<Outcome, RegistryError> {
    let sent = fields.schema.clone();
    let outcome = fields.update(
        old,
        (!rights.is_operator()).then_some(&settings.limits),
        now,
    )?;
    rights.check_section(
        outcome.event_type.authorization.as_ref(),
        Feature::ForceEventTypeAuthz,
    )?;
    evolution(old, outcome, sent, settings)
}

pub fn new_schema(
    old: &EventType,
    sent: SchemaText,
    settings: &RegistrySettings,
    now: Timestamp,
) -> Result<Outcome, RegistryError> {
    let event_type = EventType {
        updated_at: now.after(old.updated_at),
        ..old.clone()
    };
    evolution(
        old,
        Outcome {
            event_type,
            warnings: Vec::new(),
        },
        sent,
        settings,
    )
}

/// `outcome` comes with the old schema, and leaves with the sent one as its next version.
fn evolution(
    old: &EventType,
    mut outcome: Outcome,
    sent: SchemaText,
    settings: &RegistrySettings,
) -> Result<Outcome, RegistryError> {
    let (before, after) = (Schema::parse(&old.schema.schema)?, parse(&sent, settings)?);
    accept(&after, &mut outcome)?;
    if sent.text == old.schema.schema || (sent.sent_as_object && before.same_json(&after)) {
        return Ok(outcome);
    }
    let new = &mut outcome.event_type;
    let evolution = schema::evolve(
        &before,
        &after,
        old.compatibility_mode,
        new.compatibility_mode,
        settings.strict_evolution,
    )?;
    let version = old.schema.version.bumped(evolution.level);
    new.schema = SchemaVersion {
        kind: sent.kind,
        schema: sent.text,
        version,
        created_at: new.updated_at,
    };
    outcome.warnings.extend(evolution.warnings);
    Ok(outcome)
}

pub fn accept(schema: &Schema, outcome: &mut Outcome) -> Result<(), RegistryError> {
    let Outcome {
        event_type,
        warnings,
    } = outcome;
    let envelope = envelope(event_type);
    warnings.extend(schema.accept(envelope)?);

    let mut faults = Faults::default();
    let ordering_keys = event_type
        .ordering_key_fields
        .iter()
        .map(|path| ("ordering_key_fields", path));
    let ordering_ids = event_type
        .ordering_instance_ids
        .iter()
        .map(|path| ("ordering_instance_ids", path));
    let selector = event_type
        .event_owner_selector
        .iter()
        .filter(|selector| selector.kind == SelectorType::Path);
    let owner = selector
        .filter_map(|selector| Some(("event_owner_selector.value", selector.value.as_ref()?)));
    for (field, path) in ordering_keys.chain(ordering_ids).chain(owner) {
        faults.require(
            schema.declares(envelope, path),
            field,
            format_args!(
                "names {}, which the effective schema does not declare",
                quoted(path)
            ),
        );
    }

    if event_type.partition_strategy == PartitionStrategy::Hash {
        let root = if event_type.category == Category::Data {
            "data."
        } else {
            ""
        };
        let undeclared = event_type
            .partition_key_fields
            .iter()
            .filter(|path| !schema.declares(envelope, &format!("{root}{path}")));
        warnings.extend(undeclared.map(|path| {
            format!("the partition key {} is not declared in the schema; an event without it is refused", quoted(path))
        }));
    }
    Ok(faults.finish()?)
}
