//! Questions about an event type's schemas. None of them changes anything.

use rioni_api::Compatibility;
use rioni_model::{
    draft::{Outcome, SchemaDraft, SchemaText},
    event_type::EventType,
    schema_version::{SchemaType, SchemaVersion},
};
use rioni_payload::schema::{Schema, avro};
use rioni_runtime::blocking::off_thread;

use super::{
    Registry, RegistryError,
    review::{self, Parsed},
};

impl Registry {
    /// Newest first.
    pub async fn schemas(
        &self,
        of: &EventType,
        offset: i64,
        limit: i64,
    ) -> Result<Vec<SchemaVersion>, RegistryError> {
        Ok(self.store.schema_versions(&of.name, offset, limit).await?)
    }

    /// `version` is a number such as `1.0.0`, or `latest`.
    pub async fn schema(
        &self,
        of: &EventType,
        version: &str,
    ) -> Result<SchemaVersion, RegistryError> {
        let found = match version.parse() {
            Ok(version) => self.store.schema_version(&of.name, version).await?,
            Err(_) => (version == "latest").then(|| of.schema.clone()),
        };
        found.ok_or_else(|| RegistryError::NoSuchSchema(of.name.clone(), version.to_owned()))
    }

    /// The newest version that equals the sent schema as JSON or, in Avro, by fingerprint.
    pub async fn matching_schema(
        &self,
        of: &EventType,
        sent: SchemaText,
    ) -> Result<SchemaVersion, RegistryError> {
        let settings = self.settings.clone();
        let wanted = off_thread(move || review::parse(&sent, &settings)).await?;
        let matches = move |stored: &SchemaVersion| {
            Parsed::stored(stored).is_ok_and(|stored| stored.matches(&wanted))
        };
        let found = self.newest_schema(of, matches).await?;
        found.ok_or_else(|| RegistryError::NoMatchingSchema(of.name.clone()))
    }

    pub(super) async fn newest_schema(
        &self,
        of: &EventType,
        that: impl Fn(&SchemaVersion) -> bool + Send + Sync + 'static,
    ) -> Result<Option<SchemaVersion>, RegistryError> {
        const PAGE: u8 = 20;
        let that = std::sync::Arc::new(that);
        for offset in (0..).step_by(PAGE.into()) {
            let (page, that) = (self.schemas(of, offset, PAGE.into()).await?, that.clone());
            if page.is_empty() {
                break;
            }
            if let Some(found) = off_thread(move || page.into_iter().find(&*that)).await {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub async fn check_compatibility(
        &self,
        of: EventType,
        version: &str,
        draft: SchemaDraft,
    ) -> Result<Compatibility, RegistryError> {
        let against = self.schema(&of, version).await?;
        let sent = SchemaDraft {
            kind: Some(against.kind),
            ..draft
        }
        .checked()?;
        let (mode, settings) = (of.compatibility_mode, self.settings.clone());
        off_thread(move || {
            let new = review::parse(&sent, &settings)?;
            review::accept(
                &new,
                &mut Outcome {
                    event_type: of,
                    warnings: Vec::new(),
                },
            )?;
            let verdict = new.after(&Parsed::stored(&against)?, (mode, mode), &settings);
            Ok(Compatibility {
                compatible: verdict.is_ok(),
                compatibility_mode: mode,
                validated_against_version: against.version.to_string(),
                error: verdict.err().map(|error| error.to_string()),
            })
        })
        .await
    }

    /// What whole events are validated against: the user's schema within its category's envelope.
    /// An Avro schema describes only the payload, and stands alone.
    pub async fn effective_schema(
        &self,
        of: EventType,
    ) -> Result<serde_json::Value, RegistryError> {
        off_thread(move || {
            Ok(match of.schema.kind {
                SchemaType::JsonSchema => {
                    Schema::parse(&of.schema.schema)?.effective(review::envelope(&of))
                }
                SchemaType::AvroSchema => avro::document(&of.schema.schema)?,
            })
        })
        .await
    }
}
