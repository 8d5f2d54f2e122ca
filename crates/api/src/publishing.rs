//! What a producer is told about each event of a batch that did not wholly succeed.

use rioni_model::text_enum;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

text_enum! {
    /// What became of an event: stored, at fault or not acknowledged, or held back with its batch.
    PublishingStatus { Submitted = "submitted", Failed = "failed", Aborted = "aborted" }
}

text_enum! {
    /// The steps of publishing, in order.
    Step {
        None = "none",
        Validating = "validating",
        Partitioning = "partitioning",
        Enriching = "enriching",
        Publishing = "publishing",
    }
}

/// The outcome for one event. A reply has one for each event, in the order of the request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PublishItem {
    /// The event's `metadata.eid`, valid or not, up to 255 bytes. Empty if it has none.
    pub eid: String,
    /// Only a `submitted` event is known to be stored.
    pub publishing_status: PublishingStatus,
    /// The last step that the event entered.
    pub step: Step,
    /// The cause, with each schema violation on its own line. Empty if there is nothing to say.
    pub detail: String,
    /// The chosen partition, or null if none was chosen yet.
    #[schema(required = true)]
    pub partition: Option<String>,
}

impl PublishItem {
    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.eid.len() + self.detail.len()
    }
}

#[derive(Serialize, ToSchema)]
pub struct BatchSchema {
    /// With the envelope's schema inlined.
    #[schema(value_type = Object)]
    pub avro_schema: Value,
    pub version: String,
}

#[derive(Serialize, ToSchema)]
pub struct BatchSchemas {
    pub items: Vec<BatchSchema>,
}
