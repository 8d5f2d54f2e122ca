//! Opening a stream.

use std::{fmt, str::FromStr};

use rioni_model::{
    lenient::integer, quoted, subscription::SubscriptionCursor, text_enum, timestamp::Timestamp,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

text_enum! {
    /// Events as they were published, as structured CloudEvents, or each within its `LogRecord`.
    /// `replica` gives every record whole, and is for replicators.
    EventFormat { Plain = "events", CloudEvents = "cloudevents", Records = "records", Replica = "replica" }
}

/// Where a stream stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Until {
    /// After what was newest when it opened.
    End,
    /// Before the first event that was appended from then on.
    Time(Timestamp),
}

impl FromStr for Until {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("end") {
            return Ok(Self::End);
        }
        Timestamp::parse(text).map(Self::Time).ok_or_else(|| {
            let text = quoted(text);
            format!(
                "{text} is neither end nor a time in RFC 3339; in a URL, write %2B for a plus sign"
            )
        })
    }
}

impl fmt::Display for Until {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::End => f.write_str("end"),
            Self::Time(time) => time.fmt(f),
        }
    }
}

impl TryFrom<String> for Until {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Until> for String {
    fn from(until: Until) -> Self {
        until.to_string()
    }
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
    /// Also give each deleted key, as an event with nothing but `metadata.is_tombstone` and `metadata.partition_compaction_key`.
    #[serde(default)]
    pub tombstones: Option<bool>,
    /// `end` stops after what is newest now, and a time in RFC 3339 before the events from then on.
    /// The last line then has `info.ending` set to `end_reached`.
    #[serde(default)]
    #[param(value_type = Option<String>, example = "end")]
    #[schema(value_type = Option<String>, example = "end")]
    pub until: Option<Until>,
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
    /// Seconds after a disconnect for which the stream keeps its partitions, and may still commit. Default and most: 60.
    #[serde(default, deserialize_with = "integer")]
    pub grace_seconds: Option<i32>,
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

/// An event that a stream's consumer cannot process.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EventRejection {
    /// Of its batch.
    pub cursor: SubscriptionCursor,
    /// Which event of the batch it is. Default: the last, which the cursor names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eid: Option<String>,
    /// For the dead letter, which keeps 300 characters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ParkedEvent {
    #[schema(format = "uuid")]
    pub dead_letter_id: String,
}
