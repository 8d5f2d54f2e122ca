//! Which of a partition's events one stream gets, and in which form.

use uuid::Uuid;

use super::{fetch::Event, parameters::EventFormat};
use crate::model::{filter::Filter, record_headers::ADDRESSEE, rights::Rights};

pub struct Viewer {
    pub rights: Rights,
    /// `None` for the low-level stream.
    pub subscription: Option<Uuid>,
    pub filter: Option<Filter>,
    pub format: EventFormat,
}

impl Viewer {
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
