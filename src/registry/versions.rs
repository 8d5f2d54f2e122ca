//! The schema versions that events are checked and read with, compiled once for each `Loaded`.

use std::sync::Arc;

use super::{Loaded, Registry, RegistryError, review::envelope};
use crate::{
    blocking::off_thread,
    model::{
        event_type::EventType,
        faults::Invalid,
        schema_version::{SchemaType, SchemaVersion, Version},
    },
    schema::{
        Schema, Validator,
        avro::{self, AvroSchema},
    },
};

const MAX_CACHED_VERSIONS: usize = 64;

impl Registry {
    /// `None` if there is no such Avro version. A miss asks the store, so a version that is newer
    /// than `loaded` is found.
    pub async fn avro_schema(
        &self,
        loaded: &Arc<Loaded>,
        version: &str,
    ) -> Result<Option<Arc<AvroSchema>>, RegistryError> {
        if let Some(cached) = loaded.avro_schemas.read().get(version) {
            return Ok(Some(cached.clone()));
        }
        let of = &loaded.event_type;
        let stored = match version.parse::<Version>() {
            Ok(version) if version == of.schema.version => Some(of.schema.clone()),
            Ok(version) => self.store.schema_version(&of.name, version).await?,
            Err(_) => None,
        };
        let Some(stored) = stored.filter(|stored| stored.kind == SchemaType::AvroSchema) else {
            return Ok(None);
        };
        let schema = Arc::new(off_thread(move || AvroSchema::parse(&stored.schema)).await?);
        let mut cached = loaded.avro_schemas.write();
        if cached.len() == MAX_CACHED_VERSIONS {
            cached.clear();
        }
        cached.insert(version.to_owned(), schema.clone());
        Ok(Some(schema))
    }

    /// For the newest JSON Schema version, which may be older than an Avro one.
    pub async fn validator(
        &self,
        loaded: &Arc<Loaded>,
    ) -> Result<(Version, Arc<Validator>), RegistryError> {
        let compile = || async {
            let Some(stored) = self.newest_json_schema(&loaded.event_type).await? else {
                return Ok(None);
            };
            let loaded = loaded.clone();
            off_thread(move || {
                let validator =
                    Schema::parse(&stored.schema)?.compile(envelope(&loaded.event_type))?;
                Ok::<_, RegistryError>(Some((stored.version, Arc::new(validator))))
            })
            .await
        };
        let compiled = loaded.validator.get_or_try_init(compile).await?.clone();
        Ok(compiled.ok_or_else(|| {
            Invalid(format!(
                "EventType \"{}\" has only Avro schemas: publish with Content-Type {}",
                loaded.event_type.name,
                avro::MEDIA_TYPE
            ))
        })?)
    }

    async fn newest_json_schema(
        &self,
        of: &EventType,
    ) -> Result<Option<SchemaVersion>, RegistryError> {
        if of.schema.kind == SchemaType::JsonSchema {
            return Ok(Some(of.schema.clone()));
        }
        self.newest_schema(of, |stored| stored.kind == SchemaType::JsonSchema)
            .await
    }
}
