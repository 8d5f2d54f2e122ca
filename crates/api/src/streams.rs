//! Opening a stream.

use rioni_model::{lenient::integer, text_enum};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

text_enum! {
    /// Events as they were published, as structured CloudEvents, or each within its `LogRecord`.
    /// `replica` gives every record whole, and is for replicators.
    EventFormat { Plain = "events", CloudEvents = "cloudevents", Records = "records", Replica = "replica" }
}

/// The parameters that both kinds of stream take.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub struct StreamParameters {
    /// The most events in one batch. Default 1.
    #[serde(default, deserialize_with = "integer")]
    pub batch_limit: Option<i32>,
    /// End after this many events. Default 0: no limit.
    #[serde(default, deserialize_with = "integer")]
    pub stream_limit: Option<i32>,
    /// Seconds after which a partition sends what it has, or a keep-alive. Default 30.
    #[serde(default, deserialize_with = "integer")]
    pub batch_flush_timeout: Option<i32>,
    /// End after this many seconds, at most 4200. Default: about an hour.
    #[serde(default, deserialize_with = "integer")]
    pub stream_timeout: Option<i32>,
    /// End once every partition has sent this many keep-alives in a row. Default 0: no limit.
    #[serde(default, deserialize_with = "integer")]
    pub stream_keep_alive_limit: Option<i32>,
    /// Default `events`.
    #[serde(default)]
    #[param(inline)]
    pub event_format: Option<EventFormat>,
    /// Give Avro's decimals, times and UUIDs as people write them. By default as the subscription says, or false.
    #[serde(default)]
    pub logical_types: Option<bool>,
}

impl StreamParameters {
    pub fn format(self) -> EventFormat {
        self.event_format.unwrap_or(EventFormat::Plain)
    }
}

/// The parameters that only a subscription's stream takes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub struct FlowParameters {
    /// The stream pauses while this many events are uncommitted. Default 10; at most 1,000,000 take effect.
    #[serde(default, deserialize_with = "integer")]
    pub max_uncommitted_events: Option<i32>,
    /// Seconds without a commit or a heartbeat after which the stream ends. Default 60, at most 3600.
    #[serde(default, deserialize_with = "integer")]
    pub commit_timeout: Option<i32>,
    /// Seconds of append time that one batch may span. Default 0: any.
    #[serde(default, deserialize_with = "integer")]
    pub batch_timespan: Option<i32>,
}

/// A partition that a stream asks for.
#[derive(Debug, Deserialize, ToSchema)]
#[schema(as = EventTypePartition)]
pub struct PartitionDraft {
    #[schema(required, value_type = String, example = "order.placed")]
    pub event_type: Option<String>,
    #[schema(required, value_type = String, example = "0")]
    pub partition: Option<String>,
}

/// The parameters of a stream, and the partitions that it asks for.
#[derive(Deserialize, ToSchema)]
pub struct StreamRequest {
    #[serde(flatten)]
    pub pacing: StreamParameters,
    #[serde(flatten)]
    pub flow: FlowParameters,
    /// Without any, partitions are shared out among the streams.
    pub partitions: Option<Vec<PartitionDraft>>,
}
