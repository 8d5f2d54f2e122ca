//! Which of a partition's events one stream gets, and in which form.

use rioni_api::EventFormat;
use rioni_model::{faults::Faults, record_headers::ADDRESSEE, rights::Rights};
use rioni_payload::filter::Filter;
use uuid::Uuid;

use super::fetch::Event;
use crate::registry::RegistryError;

pub struct Viewer {
    pub rights: Rights,
    /// `None` for the low-level stream.
    pub subscription: Option<Uuid>,
    pub filter: Option<Filter>,
    /// Whether the events on which the filter fails are wanted, to be parked.
    pub parks_failures: bool,
    pub format: EventFormat,
    /// Whether it gets Avro envelopes, in place of JSON.
    pub wants_avro: bool,
}

impl Viewer {
    pub fn checked(self) -> Result<Self, RegistryError> {
        let is_replica = self.format == EventFormat::Replica;
        if is_replica {
            self.rights.to_replicate()?;
        }
        let mut faults = Faults::default();
        faults.require(
            !is_replica || self.filter.is_none(),
            "event_format",
            "cannot be replica with a filter",
        );
        faults.require(
            !self.wants_avro || self.format == EventFormat::Plain,
            "event_format",
            "must be events in a stream of Avro",
        );
        Ok(faults.finish_with(Some(self))?)
    }

    pub fn sees(&self, event: &Event) -> bool {
        event
            .owner()
            .is_none_or(|(data_type, value)| self.rights.is(data_type, value))
            && (event.header(ADDRESSEE).is_none() || self.is_addressee(event))
    }

    pub fn is_addressee(&self, event: &Event) -> bool {
        let addressee = event
            .header(ADDRESSEE)
            .and_then(|id| Uuid::try_parse(id).ok());
        addressee.is_some() && addressee == self.subscription
    }
}
