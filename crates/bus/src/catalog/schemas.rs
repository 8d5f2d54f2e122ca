//! Questions about an event type's schemas. None of them changes anything.

use derive_new::new;
use rioni_api::Compatibility;
use rioni_model::{
    draft::{ChangeOutcome, SchemaDraft, SchemaText},
    errors::Invalid,
    event_type::EventType,
    name::EventTypeName,
    quoted,
    schema_version::{SchemaType, SchemaVersion},
};
use rioni_payload::schema::{Schema, avro};
use rioni_runtime::blocking::off_thread;
use rioni_store::{Store, StoreError};

use super::{
    CatalogSettings,
    review::{self, Parsed},
};
use crate::registry::{envelope, newest_schema};

#[derive(new)]
pub struct Schemas {
    store: Store,
    settings: CatalogSettings,
}

#[derive(Debug, thiserror::Error)]
pub enum SchemaLookupError {
    #[error("EventType \"{}\" has no schema version {}.", .0, quoted(.1))]
    NoSuchSchema(EventTypeName, String),
    #[error("No schema version of EventType \"{0}\" equals the given one.")]
    NoMatchingSchema(EventTypeName),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Schemas {
    /// Newest first.
    pub async fn list(
        &self,
        of: &EventType,
        offset: i64,
        limit: i64,
    ) -> Result<Vec<SchemaVersion>, SchemaLookupError> {
        Ok(self.store.schema_versions(&of.name, offset, limit).await?)
    }

    /// `version` is a number such as `1.0.0`, or `latest`.
    pub async fn get(
        &self,
        of: &EventType,
        version: &str,
    ) -> Result<SchemaVersion, SchemaLookupError> {
        let found = match version.parse() {
            Ok(version) => self.store.schema_version(&of.name, version).await?,
            Err(_) => (version == "latest").then(|| of.schema.clone()),
        };
        found.ok_or_else(|| SchemaLookupError::NoSuchSchema(of.name.clone(), version.to_owned()))
    }

    /// The newest version that equals the sent schema as JSON or, in Avro, by fingerprint.
    pub async fn find_equal(
        &self,
        of: &EventType,
        sent: SchemaText,
    ) -> Result<SchemaVersion, SchemaLookupError> {
        let settings = self.settings;
        let wanted = off_thread(move || review::parse(&sent, &settings)).await?;
        let matches = move |stored: &SchemaVersion| {
            Parsed::stored(stored).is_ok_and(|stored| stored.matches(&wanted))
        };
        let found = newest_schema(&self.store, of, matches).await?;
        found.ok_or_else(|| SchemaLookupError::NoMatchingSchema(of.name.clone()))
    }

    pub async fn check_compatibility(
        &self,
        of: EventType,
        version: &str,
        draft: SchemaDraft,
    ) -> Result<Compatibility, SchemaLookupError> {
        let against = self.get(&of, version).await?;
        let sent = SchemaDraft {
            kind: Some(against.kind),
            ..draft
        }
        .checked()?;
        let mode = of.compatibility_mode;
        let settings = self.settings;
        off_thread(move || {
            let new = review::parse(&sent, &settings)?;
            review::accept(
                &new,
                &mut ChangeOutcome {
                    event_type: of,
                    warnings: Vec::new(),
                },
            )?;
            let allowed = new.after(
                &Parsed::stored(&against).map_err(Invalid::from)?,
                (mode, mode),
                &settings,
            );
            Ok(Compatibility {
                compatible: allowed.is_ok(),
                compatibility_mode: mode,
                validated_against_version: against.version.to_string(),
                error: allowed.err().map(|error| error.to_string()),
            })
        })
        .await
    }

    /// What whole events are validated against: the user's schema within its category's envelope.
    /// An Avro schema describes only the payload, and stands alone.
    pub async fn effective(&self, of: EventType) -> Result<serde_json::Value, Invalid> {
        off_thread(move || {
            Ok(match of.schema.kind {
                SchemaType::JsonSchema => {
                    Schema::parse(&of.schema.schema)?.effective(envelope(&of))
                }
                SchemaType::AvroSchema => avro::document(&of.schema.schema)?,
            })
        })
        .await
    }
}
