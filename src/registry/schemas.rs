//! Questions about an event type's schemas. None of them changes anything.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Registry, RegistryError, review};
use crate::{
    blocking::off_thread,
    model::{
        draft::{Outcome, SchemaDraft, SchemaText},
        event_type::{CompatibilityMode, EventType},
        schema_version::SchemaVersion,
    },
    schema::{self, Schema},
};

/// Whether a schema could follow a stored version.
#[derive(Debug, Serialize, ToSchema)]
pub struct Compatibility {
    compatible: bool,
    compatibility_mode: CompatibilityMode,
    #[schema(example = "1.0.0")]
    validated_against_version: String,
    /// The breaking changes, if it could not.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    error: Option<String>,
}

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

    /// The newest version that equals the sent schema as JSON.
    pub async fn matching_schema(
        &self,
        of: &EventType,
        sent: SchemaText,
    ) -> Result<SchemaVersion, RegistryError> {
        const PAGE: u8 = 20;
        let settings = self.settings.clone();
        let wanted =
            std::sync::Arc::new(off_thread(move || review::parse(&sent, &settings)).await?);
        for offset in (0..).step_by(PAGE.into()) {
            let (page, wanted) = (self.schemas(of, offset, PAGE.into()).await?, wanted.clone());
            if page.is_empty() {
                break;
            }
            let matches = move |stored: &SchemaVersion| {
                Schema::parse(&stored.schema).is_ok_and(|stored| stored.same_json(&wanted))
            };
            if let Some(found) = off_thread(move || page.into_iter().find(matches)).await {
                return Ok(found);
            }
        }
        Err(RegistryError::NoMatchingSchema(of.name.clone()))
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
            let verdict = schema::evolve(
                &Schema::parse(&against.schema)?,
                &new,
                mode,
                mode,
                settings.strict_evolution,
            );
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
    pub async fn effective_schema(
        &self,
        of: EventType,
    ) -> Result<serde_json::Value, RegistryError> {
        off_thread(move || Ok(Schema::parse(&of.schema.schema)?.effective(review::envelope(&of))))
            .await
    }
}
