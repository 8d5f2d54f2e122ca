//! Which of a partition's events one stream gets, and in which form.

use rioni_model::{id::SubscriptionId, record_headers::ADDRESSEE, rights::Rights};
use rioni_payload::{filter::Filter, schema::avro::Rendering};

use super::{encoder::Encoder, fetch::Event};

pub struct Viewer {
    pub rights: Rights,
    /// `None` for the low-level stream.
    pub subscription: Option<SubscriptionId>,
    pub filter: Option<Filter>,
    /// Whether the events on which the filter fails are wanted, to be parked.
    pub parks_failures: bool,
    /// A queue or a webhook can deliver a record that is no JSON as a string, which a stream cannot.
    pub takes_any_record: bool,
    pub shows_tombstones: bool,
    pub encoder: Encoder,
    pub rendering: Rendering,
}

impl Viewer {
    pub fn sees(&self, event: &Event) -> bool {
        event.is_open_to(&self.rights, self.subscription)
    }

    pub fn is_addressee(&self, event: &Event) -> bool {
        event.is_addressed_to(self.subscription)
    }
}

impl Event {
    /// Whether its owner and its addressee let a reader of its event type have it.
    pub fn is_open_to(&self, rights: &Rights, subscription: Option<SubscriptionId>) -> bool {
        (self.owner()).is_none_or(|(data_type, value)| rights.has_attribute(data_type, value))
            && (self.header(ADDRESSEE).is_none() || self.is_addressed_to(subscription))
    }

    fn is_addressed_to(&self, subscription: Option<SubscriptionId>) -> bool {
        let addressee = self.header(ADDRESSEE).and_then(|id| id.parse().ok());
        addressee.is_some() && addressee == subscription
    }
}
