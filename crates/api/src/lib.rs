//! The HTTP API's request and reply types, with their part of the API document.
//!
//! Doc comments on these types, and their serde attributes, shape that document.

mod admin;
mod dead_letters;
mod event_types;
mod health;
mod links;
mod permissions;
mod publishing;
mod queues;
mod search;
mod standbys;
mod stats;
mod streams;
mod subscriptions;
mod webhooks;

pub use self::{
    admin::*, dead_letters::*, event_types::*, health::*, links::*, permissions::*, publishing::*,
    queues::*, search::*, standbys::*, stats::*, streams::*, subscriptions::*, webhooks::*,
};
