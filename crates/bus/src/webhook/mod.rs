//! Requests to the endpoints of webhooks: where they may go, and what they show to be let in.

mod client;
mod endpoint;
mod guard;
mod message;
mod resolver;
mod secrets;
mod vault;

pub use self::{
    client::{EgressProxy, WebhookClient},
    endpoint::{DeliveryError, Endpoint},
    guard::Guard,
    message::{Body, Message},
    secrets::Secrets,
    vault::{SecretKey, Vault, is_sealed},
};
