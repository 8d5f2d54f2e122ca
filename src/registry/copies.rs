//! The schemas against which replicated events are checked.

use std::sync::Arc;

use super::{Loaded, Registry, RegistryError, review};
use crate::{
    blocking::off_thread,
    model::schema_version::{SchemaType, Version},
    schema::{Envelope, Schema, Validator},
};

impl Registry {
    /// `None` unless the version exists and is a JSON Schema.
    pub async fn validator_for_copies(
        &self,
        loaded: &Arc<Loaded>,
        version: Version,
    ) -> Result<Option<Arc<Validator>>, RegistryError> {
        if let Some((_, found)) = loaded
            .for_copies
            .lock()
            .iter()
            .find(|(known, _)| *known == version)
        {
            return Ok(Some(found.clone()));
        }
        let stored = self
            .store
            .schema_version(&loaded.event_type.name, version)
            .await?;
        let Some(stored) = stored.filter(|stored| stored.kind == SchemaType::JsonSchema) else {
            return Ok(None);
        };
        let of = loaded.clone();
        let compile = move || {
            let envelope = Envelope {
                for_copies: true,
                ..review::envelope(&of.event_type)
            };
            Schema::parse(&stored.schema)?.compile(envelope)
        };
        let validator = Arc::new(off_thread(compile).await?);
        loaded.for_copies.lock().push((version, validator.clone()));
        Ok(Some(validator))
    }
}
