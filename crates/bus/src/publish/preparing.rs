//! Fetches the schemas that a batch needs, and has it checked when its turn comes.

use std::sync::Arc;

use rioni_model::{
    record::Header,
    record_headers::ADDRESSEE,
    rights::Rights,
    schema_version::{SchemaType, Version},
    trace_context::TraceContext,
};
use rioni_payload::{
    batch::{self, Checker, Context, Halt, Prepared, Versions},
    schema::Validator,
};
use rioni_runtime::clock;

use super::{BatchKind, Charge, Publication, PublishError, Publisher};
use crate::registry::{Loaded, RegistryError, WritePermit};

/// What a [`Context`] is made of, in a form that can go to another thread.
pub(super) struct Occasion {
    pub loaded: Arc<Loaded>,
    pub schema: Option<(Version, Arc<Validator>)>,
    pub kind: BatchKind,
    pub flow_id: String,
    pub trace: Option<TraceContext>,
    pub rights: Rights,
    pub charge: Charge,
}

impl Publisher {
    pub(super) async fn prepare(
        &self,
        permit: &WritePermit,
        publication: Publication,
    ) -> Result<Prepared, PublishError> {
        let Publication {
            kind,
            body,
            is_avro,
            flow_id,
            trace,
            rights,
            addressee,
            charge,
            ..
        } = publication;
        let loaded = permit.loaded.clone();
        let schema = match (is_avro, kind) {
            (false, BatchKind::Events) => Some(self.registry.validator(&loaded).await?),
            _ => None,
        };
        let fields = trace.iter().flat_map(TraceContext::fields);
        let mut headers = Vec::from_iter(fields.map(|(name, value)| Header::new(name, value)));
        headers.extend(addressee.map(|id| Header::new(ADDRESSEE, id.to_string())));
        let occasion = Occasion {
            loaded,
            schema,
            kind,
            flow_id,
            trace,
            rights,
            charge,
        };
        let check = self.check(
            occasion,
            body.len(),
            move |context, versions| match is_avro {
                true => batch::avro::prepare(&body, context, versions),
                false => batch::prepare(&body, context).map_err(Halt::Refused),
            },
        );
        let mut prepared = check.await?;
        if !headers.is_empty() {
            (prepared.records.iter_mut())
                .for_each(|record| record.headers.extend_from_slice(&headers));
        }
        Ok(prepared)
    }

    /// Runs the work until it has every schema version that it asks for.
    pub(super) async fn check(
        &self,
        occasion: Occasion,
        input_bytes: usize,
        work: impl Fn(&Context, &Versions) -> Result<Prepared, Halt> + Send + Sync + 'static,
    ) -> Result<Prepared, PublishError> {
        let (shared, limits) = (Arc::new((occasion, work)), self.limits);
        let (loaded, mut versions) = (&shared.0.loaded, Versions::default());
        let latest = &loaded.event_type.schema;
        let mut wanted =
            (latest.kind == SchemaType::AvroSchema).then(|| latest.version.to_string());
        loop {
            if let Some(version) = wanted {
                let found = Box::pin(self.checker(loaded, &version)).await?;
                versions.0.insert(version, found);
            }
            let (shared, versions) = (shared.clone(), versions.clone());
            let attempt = move || {
                let (
                    Occasion {
                        loaded,
                        schema,
                        kind,
                        flow_id,
                        trace,
                        rights,
                        charge,
                    },
                    work,
                ) = &*shared;
                let context = Context {
                    event_type: &loaded.event_type,
                    schema: schema
                        .as_ref()
                        .map(|(version, validator)| (*version, &**validator)),
                    limits,
                    kind: *kind,
                    flow_id,
                    trace: trace.as_ref(),
                    published_by: rights.name(),
                    may_own: &|data_type, value| rights.is(data_type, value),
                    received_at: clock::now(),
                    charge: &**charge,
                };
                work(&context, &versions)
            };
            match self.turns.run(input_bytes, attempt).await {
                Ok(prepared) => return Ok(prepared),
                Err(Halt::Refused(refusal)) => return Err(refusal.into()),
                Err(Halt::Needs(version)) => wanted = Some(version),
            }
        }
    }

    async fn checker(
        &self,
        loaded: &Arc<Loaded>,
        version: &str,
    ) -> Result<Option<Checker>, RegistryError> {
        if let Some(schema) = self.registry.avro_schema(loaded, version).await? {
            return Ok(Some(Checker::Avro(schema)));
        }
        let Ok(version) = version.parse() else {
            return Ok(None);
        };
        let validator = self.registry.validator_for_copies(loaded, version).await?;
        Ok(validator.map(Checker::Json))
    }
}
