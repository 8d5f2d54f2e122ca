//! The form in which a stream gives its events. It is chosen once, when the stream opens.

use bytes::Bytes;
use rioni_api::EventFormat;
use rioni_log::LogError;
use rioni_model::{errors::FieldErrors, rights::Rights, subscription::PartitionKey};
use rioni_payload::{
    PayloadFormat, Text,
    cloud_events::{Origin, named_type},
    foreign::looks_like_an_event,
    schema::avro,
};

use super::{StreamError, decoder::damaged, fetch::Event};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoder {
    Json,
    CloudEvents,
    Records,
    /// Every record whole, with no check of its owner or its addressee.
    Replica,
    Avro,
}

impl Encoder {
    pub fn choose(
        payload: PayloadFormat,
        format: EventFormat,
        has_filter: bool,
        rights: &Rights,
    ) -> Result<Self, StreamError> {
        let mut errors = FieldErrors::default();
        if format == EventFormat::Replica {
            rights.to_replicate()?;
            let rule = "cannot be replica with a filter";
            errors.require(!has_filter, "event_format", rule);
        }
        let encoder = match (payload, format) {
            (PayloadFormat::Json, EventFormat::Plain) => Self::Json,
            (PayloadFormat::Json, EventFormat::CloudEvents) => Self::CloudEvents,
            (PayloadFormat::Json, EventFormat::Records) => Self::Records,
            (PayloadFormat::Json, EventFormat::Replica) => Self::Replica,
            (PayloadFormat::Avro, _) => {
                let rule = "must be events in a stream of Avro";
                errors.require(format == EventFormat::Plain, "event_format", rule);
                Self::Avro
            }
        };
        Ok(errors.finish_with(Some(encoder))?)
    }

    /// Whether the event goes out exactly as it was fetched.
    pub(super) fn keeps(self, event: &Event) -> bool {
        match self {
            Self::Json => looks_like_an_event(event.original()),
            Self::Replica => true,
            Self::CloudEvents | Self::Records | Self::Avro => false,
        }
    }

    /// `json` makes the event's JSON form, for the encoders that need it.
    pub(super) fn encode(
        self,
        event: &mut Event,
        key: &PartitionKey,
        shows_headers: bool,
        json: impl FnOnce(&Bytes) -> Result<Text, LogError>,
    ) -> Result<(), LogError> {
        let stored = event.original();
        if self.keeps(event) {
            event.detach(Bytes::copy_from_slice(stored));
            return Ok(());
        }
        let origin = Origin {
            event_type: &key.event_type,
            partition: key.partition,
            position: event.position,
            appended_at_ms: event.appended_at_ms,
            replay_of: None,
        };
        let encoded = match self {
            Self::Json | Self::Replica => json(stored)?,
            Self::CloudEvents => {
                let text = json(stored)?;
                let replay_of = key
                    .is_redrive()
                    .then(|| named_type(text.outline()))
                    .flatten();
                text.to_cloud_event(&Origin {
                    replay_of,
                    ..origin
                })
            }
            Self::Records => event.as_record(&json(stored)?, shows_headers),
            Self::Avro if event.is_tombstone => {
                Text::Whole(avro::to_tombstone_datum(stored, &origin).into())
            }
            Self::Avro => Text::Whole(avro::to_datum(stored, &origin).map_err(damaged)?.into()),
        };
        event.convert(encoded);
        Ok(())
    }
}
