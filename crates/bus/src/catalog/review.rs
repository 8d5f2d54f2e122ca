//! Checks a new or changed event type together with its schema. No I/O, but it may take long.

use rioni_model::{
    draft::{ChangeOutcome, CheckedDraft, SchemaText},
    errors::{FieldErrors, Invalid},
    event_type::{
        Category, EventType, PartitionHash, PartitionStrategy, SelectorType, UNLIMITED_RETENTION,
    },
    gateway::Feature,
    quoted,
    rights::Rights,
    schema_version::{SchemaType, SchemaVersion},
    timestamp::Timestamp,
};
use rioni_payload::schema::{Parsed, Terms, TypeSettings};

use super::{CatalogError, CatalogSettings};

/// `latest` is the version that it is to follow.
pub fn parse(
    sent: &SchemaText,
    latest: Option<&Parsed>,
    settings: &CatalogSettings,
) -> Result<Parsed, Invalid> {
    let bytes = sent.text.len();
    let limit = settings.limits.schema_bytes;
    if bytes > limit {
        return Err(Invalid(format!(
            "The schema has {bytes} bytes; the limit is {limit}"
        )));
    }
    Ok(Parsed::sent(sent, latest)?)
}

pub fn terms<'a>(old: &EventType, new: &'a EventType, settings: &CatalogSettings) -> Terms<'a> {
    Terms {
        rule: old.rule(),
        next_rule: new.rule(),
        is_strict: settings.strict_evolution,
        settings: TypeSettings::of(new),
    }
}

pub fn creation(
    fields: CheckedDraft,
    settings: &CatalogSettings,
    now: Timestamp,
) -> Result<ChangeOutcome, Invalid> {
    let schema = parse(&fields.schema, None, settings)?;
    let mut outcome = fields.create(&settings.limits, now)?;
    outcome.event_type.schema.dialect = schema.dialect();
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
    evolution(old, outcome, sent, settings)
}

/// The event type as an update would leave it, if its schema were allowed.
pub fn unjudged(
    old: &EventType,
    fields: CheckedDraft,
    settings: &CatalogSettings,
    now: Timestamp,
) -> Result<EventType, Invalid> {
    let sent = fields.schema.clone();
    let schema = parse(&sent, Some(&Parsed::stored(&old.schema)?), settings)?;
    let mut new = fields.update(old, None, now)?.event_type;
    (new.schema.kind, new.schema.schema, new.schema.dialect) =
        (sent.kind, sent.text, schema.dialect());
    Ok(new)
}

pub fn new_schema(
    old: &EventType,
    sent: SchemaText,
    settings: &CatalogSettings,
    now: Timestamp,
) -> Result<ChangeOutcome, CatalogError> {
    let event_type = EventType {
        updated_at: now.after(old.updated_at),
        ..old.clone()
    };
    evolution(
        old,
        ChangeOutcome::new(event_type, Vec::new()),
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
) -> Result<ChangeOutcome, CatalogError> {
    if old.source.is_some() && sent.kind != SchemaType::JsonSchema {
        let rule = "An event type with a source takes only JSON Schemas; Avro schemas come from source.schema_registry";
        return Err(Invalid(rule.to_owned()).into());
    }
    let before = Parsed::stored(&old.schema).map_err(Invalid::from)?;
    let after = parse(&sent, Some(&before), settings)?;
    accept(&after, &mut outcome)?;
    let has_own_layout = sent.kind == SchemaType::JsonSchema && !sent.sent_as_object;
    let is_unchanged = before.is_same(&after)
        && before.dialect() == after.dialect()
        && (!has_own_layout || sent.text == old.schema.schema);
    if is_unchanged {
        return Ok(outcome);
    }
    let new = &mut outcome.event_type;
    let evolution = after.after(&before, terms(old, new, settings))?;
    new.schema = SchemaVersion {
        kind: sent.kind,
        schema: sent.text,
        dialect: after.dialect(),
        version: old.schema.version.bumped(evolution.level),
        created_at: new.updated_at,
    };
    outcome.warnings.extend(evolution.warnings);
    Ok(outcome)
}

/// Whether it has a source, or places keys in a way that came with sources and adoption.
pub fn needs_knowledge_of_sources(event_type: &EventType) -> bool {
    event_type.source.is_some()
        || event_type.partition_order.is_some()
        || matches!(
            event_type.partition_hash,
            Some(PartitionHash::Crc32 | PartitionHash::Fnv1a)
        )
}

/// Whether a node of an earlier release would check or keep its events in the same way.
pub fn suits_earlier_releases(event_type: &EventType) -> bool {
    event_type.compatibility_rule.is_none()
        && event_type.options.retention_time != UNLIMITED_RETENTION
        && match Parsed::stored(&event_type.schema) {
            Ok(Parsed::Json(schema)) => {
                schema.is_read_alike_by_nakadi(TypeSettings::of(event_type))
            }
            _ => true,
        }
}

pub fn accept(schema: &Parsed, outcome: &mut ChangeOutcome) -> Result<(), Invalid> {
    let ChangeOutcome {
        event_type,
        warnings,
        ..
    } = outcome;
    let envelope = TypeSettings::of(event_type);
    warnings.extend(schema.accept(envelope)?);
    let Parsed::Json(schema) = schema else {
        return Ok(());
    };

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

    if event_type.partition_strategy == PartitionStrategy::Hash
        && !event_type.hashes_compaction_key()
    {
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
