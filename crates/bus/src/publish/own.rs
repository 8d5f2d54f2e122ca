//! Publishing to the bus's own event types.

use std::sync::Arc;

use bytes::Bytes;
use rioni_model::{rights::Caller, system_types::SystemType};
use rioni_payload::{PayloadFormat, batch::BatchKind};
use uuid::Uuid;

use super::{Publication, PublishError, Published, Publisher};

impl Publisher {
    /// Stores the first form of the event that is accepted: one that quotes another event or a
    /// schema may be past a limit. The error is for the server's log.
    pub async fn publish_own(
        &self,
        system_type: SystemType,
        forms: &[String],
    ) -> Result<(), String> {
        self.catalog
            .ensure(system_type)
            .await
            .map_err(|error| error.to_string())?;
        let mut cause = String::new();
        for form in forms {
            let publication = Publication {
                event_type: system_type.name(),
                kind: BatchKind::Events,
                format: PayloadFormat::Json,
                body: Bytes::copy_from_slice(form.as_bytes()),
                flow_id: Uuid::new_v4().to_string(),
                trace: None,
                rights: self.registry.policy.rights(Caller::Server),
                addressee: None,
                key: None,
                sent_digest: None,
                dry_run: false,
                // One event, which must not be lost because the node is busy.
                charge: Arc::new(|_| true),
            };
            match self.publish(publication).await {
                Ok(Published::All | Published::Earlier) => return Ok(()),
                Ok(Published::Partly(_)) => {
                    return Err("the log did not confirm the write".to_owned());
                }
                Err(PublishError::Refused(refusal)) => cause = format!("{refusal:?}"),
                Err(error) => return Err(error.to_string()),
            }
        }
        Err(cause)
    }
}
