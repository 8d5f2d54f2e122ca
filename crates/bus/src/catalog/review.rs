//! Checks a new or changed event type together with its schema. No I/O, but it may take long.

use rioni_model::{
    draft::{ChangeOutcome, CheckedDraft, SchemaText},
    errors::{FieldErrors, Invalid},
    event_type::{
        Category, CompatibilityMode, EventType, PartitionHash, PartitionStrategy, SelectorType,
    },
    gateway::Feature,
    quoted,
    rights::Rights,
    schema_version::{ChangeLevel, SchemaType, SchemaVersion},
    timestamp::Timestamp,
};
use rioni_payload::schema::{self, Schema, SchemaError, avro::AvroSchema};

use super::{CatalogError, CatalogSettings};
use crate::registry::envelope;

/// A schema in either language.
pub enum Parsed {
    Json(Box<Schema>),
    Avro(AvroSchema),
}

impl Parsed {
    fn new(kind: SchemaType, text: &str) -> Result<Self, SchemaError> {
        Ok(match kind {
            SchemaType::JsonSchema => Self::Json(Box::new(Schema::parse(text)?)),
            SchemaType::AvroSchema => Self::Avro(AvroSchema::parse(text)?),
        })
    }

    pub fn stored(version: &SchemaVersion) -> Result<Self, SchemaError> {
        Self::new(version.kind, &version.schema)
    }

    /// Equal as JSON or, for Avro, by fingerprint.
    pub fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Json(one), Self::Json(other)) => one.same_json(other),
            (Self::Avro(one), Self::Avro(other)) => one.has_fingerprint_of(other),
            _ => false,
        }
    }

    /// How far the change from `old` reaches, and its warnings, if the modes allow it.
    pub fn after(
        &self,
        old: &Self,
        (stored_mode, new_mode): (CompatibilityMode, CompatibilityMode),
        settings: &CatalogSettings,
    ) -> Result<(ChangeLevel, Vec<String>), Invalid> {
        match (old, self) {
            (Self::Json(old), Self::Json(new)) => {
                let change =
                    schema::evolve(old, new, stored_mode, new_mode, settings.strict_evolution)?;
                return Ok((change.level, change.warnings));
            }
            (Self::Avro(_), Self::Json(_)) => {
                return Err(Invalid(
                    "A JSON Schema cannot follow an Avro schema".to_owned(),
                ));
            }
            (Self::Avro(old), Self::Avro(new)) => new.may_follow(old, new_mode)?,
            (Self::Json(_), Self::Avro(_)) => {}
        }
        Ok((ChangeLevel::Major, Vec::new()))
    }
}

pub fn parse(sent: &SchemaText, settings: &CatalogSettings) -> Result<Parsed, Invalid> {
    let bytes = sent.text.len();
    let limit = settings.limits.schema_bytes;
    if bytes > limit {
        return Err(Invalid(format!(
            "The schema has {bytes} bytes; the limit is {limit}"
        )));
    }
    Ok(Parsed::new(sent.kind, &sent.text)?)
}

pub fn creation(
    fields: CheckedDraft,
    settings: &CatalogSettings,
    now: Timestamp,
) -> Result<ChangeOutcome, Invalid> {
    let schema = parse(&fields.schema, settings)?;
    let mut outcome = fields.create(&settings.limits, now)?;
    accept(&schema, &mut outcome)?;
    Ok(outcome)
}

pub fn update(
    old: &EventType,
    fields: CheckedDraft,
    rights: &Rights,
    settings: &CatalogSettings,
    now: Timestamp,
) -> Result<ChangeOutcome, CatalogError> {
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
    Ok(evolution(old, outcome, sent, settings)?)
}

pub fn new_schema(
    old: &EventType,
    sent: SchemaText,
    settings: &CatalogSettings,
    now: Timestamp,
) -> Result<ChangeOutcome, Invalid> {
    let event_type = EventType {
        updated_at: now.after(old.updated_at),
        ..old.clone()
    };
    evolution(
        old,
        ChangeOutcome {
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
    mut outcome: ChangeOutcome,
    sent: SchemaText,
    settings: &CatalogSettings,
) -> Result<ChangeOutcome, Invalid> {
    let before = Parsed::stored(&old.schema)?;
    let after = parse(&sent, settings)?;
    accept(&after, &mut outcome)?;
    let is_unchanged = match (&before, &after) {
        (Parsed::Json(before), Parsed::Json(after)) => {
            sent.text == old.schema.schema || (sent.sent_as_object && before.same_json(after))
        }
        (Parsed::Avro(before), Parsed::Avro(after)) => before.is_same(after),
        _ => false,
    };
    if is_unchanged {
        return Ok(outcome);
    }
    let new = &mut outcome.event_type;
    let modes = (old.compatibility_mode, new.compatibility_mode);
    let (level, warnings) = after.after(&before, modes, settings)?;
    let version = old.schema.version.bumped(level);
    new.schema = SchemaVersion {
        kind: sent.kind,
        schema: sent.text,
        version,
        created_at: new.updated_at,
    };
    outcome.warnings.extend(warnings);
    Ok(outcome)
}

pub fn accept(schema: &Parsed, outcome: &mut ChangeOutcome) -> Result<(), Invalid> {
    let ChangeOutcome {
        event_type,
        warnings,
    } = outcome;
    let schema = match schema {
        Parsed::Json(schema) => schema,
        Parsed::Avro(schema) => {
            warnings.extend(schema.warnings());
            return Ok(());
        }
    };
    let envelope = envelope(event_type);
    warnings.extend(schema.accept(envelope)?);

    let mut errors = FieldErrors::default();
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
        errors.require(
            schema.declares(envelope, path),
            field,
            format_args!(
                "names {}, which the effective schema does not declare",
                quoted(path)
            ),
        );
    }

    // With compaction, murmur2 hashes the compaction key and reads no field.
    let reads_fields = event_type.partition_hash != Some(PartitionHash::Murmur2)
        || !event_type.cleanup_policy.compacts();
    if event_type.partition_strategy == PartitionStrategy::Hash && reads_fields {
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
    errors.finish()
}
