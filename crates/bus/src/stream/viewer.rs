//! Which of a partition's events one stream gets, and in which form.

use rioni_model::{id::SubscriptionId, record_headers::ADDRESSEE, rights::Rights};
use rioni_payload::filter::Filter;

use super::{encoder::Encoder, fetch::Event};

pub struct Viewer {
    pub rights: Rights,
    /// `None` for the low-level stream.
    pub subscription: Option<SubscriptionId>,
    pub filter: Option<Filter>,
    /// Whether the events on which the filter fails are wanted, to be parked.
    pub parks_failures: bool,
    pub encoder: Encoder,
}

impl Viewer {
    pub fn sees(&self, event: &Event) -> bool {
        event
            .owner()
            .is_none_or(|(data_type, value)| self.rights.has_attribute(data_type, value))
            && (event.header(ADDRESSEE).is_none() || self.is_addressee(event))
    }

    pub fn is_addressee(&self, event: &Event) -> bool {
        let addressee = event.header(ADDRESSEE).and_then(|id| id.parse().ok());
        addressee.is_some() && addressee == self.subscription
    }
}
