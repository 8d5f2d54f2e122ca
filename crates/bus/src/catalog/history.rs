//! Compares a new schema with the versions before the latest.

use std::sync::Arc;

use rioni_model::{
    compatibility::CompatibilityRule,
    errors::Invalid,
    event_type::EventType,
    schema_version::{SchemaType, SchemaVersion},
};
use rioni_payload::schema::{Incompatible, Parsed};
use rioni_runtime::blocking::off_thread;
use rioni_store::Store;

use super::{CatalogError, CatalogSettings, review};

const PAGE: u8 = 20;
const MAX_VERSIONS: usize = 1000;
const MAX_BYTES: usize = 16 << 20;

/// A transitive rule refuses what breaks an earlier version. Under another, the newest versions are
/// compared, and the first that breaks gives a warning.
pub async fn check(
    store: &Store,
    old: &EventType,
    new: &EventType,
    settings: CatalogSettings,
) -> Result<Option<String>, CatalogError> {
    let is_avro = new.schema.kind == SchemaType::AvroSchema;
    let rule = if is_avro { new.rule() } else { old.rule() };
    // In JSON Schema only a property that is dropped and added again breaks no neighbour.
    let is_worth_a_warning =
        rule == CompatibilityRule::Backward || is_avro && rule != CompatibilityRule::None;
    if !rule.is_transitive() && !is_worth_a_warning {
        return Ok(None);
    }
    let both = Arc::new((old.clone(), new.clone()));
    let mut bytes = 0;
    for offset in (1..).step_by(PAGE.into()) {
        let page = store
            .schema_versions(&old.name, offset, PAGE.into())
            .await?;
        bytes += page
            .iter()
            .map(|version| version.schema.len())
            .sum::<usize>();
        let is_last = page.len() < usize::from(PAGE);
        if rule.is_transitive()
            && (bytes > MAX_BYTES || offset as usize + page.len() > MAX_VERSIONS)
        {
            return Err(Invalid(format!(
                "compatibility mode \"{rule}\" compares at most {MAX_VERSIONS} versions of {} MiB in all, and the event type has more",
                MAX_BYTES >> 20
            ))
            .into());
        }
        let both = both.clone();
        match off_thread(move || first_break(&page, &both.0, &both.1, &settings)).await {
            Some(refusal) if rule.is_transitive() => return Err(refusal.into()),
            Some(refusal) => {
                let cause = refusal.detail.replace('\n', " ");
                return Ok(Some(format!(
                    "a transitive mode would refuse this change. {cause}"
                )));
            }
            None if is_last || !rule.is_transitive() => break,
            None => {}
        }
    }
    Ok(None)
}

fn first_break(
    earlier: &[SchemaVersion],
    old: &EventType,
    new: &EventType,
    settings: &CatalogSettings,
) -> Option<Incompatible> {
    let mut earlier = earlier
        .iter()
        .filter(|version| version.kind == new.schema.kind)
        .peekable();
    earlier.peek()?;
    let schema = Parsed::stored(&new.schema).ok()?;
    earlier.find_map(|version| {
        let verdict = schema.after(
            &Parsed::stored(version).ok()?,
            review::terms(old, new, settings),
        );
        verdict
            .err()
            .map(|refusal| refusal.against(version.version))
    })
}
