//! The HTTP API's request and reply types, with their part of the API document.
//!
//! Doc comments on these types, and their serde attributes, shape that document.

mod admin;
mod dead_letters;
mod event_types;
mod links;
mod publishing;
mod queues;
mod stats;
mod streams;
mod subscriptions;
mod webhooks;

pub use self::{
    admin::*, dead_letters::*, event_types::*, links::*, publishing::*, queues::*, stats::*,
    streams::*, subscriptions::*, webhooks::*,
};
