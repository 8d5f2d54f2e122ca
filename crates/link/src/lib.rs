//! HTTP/1.1 over a long link that loses packets: on QUIC, or on TCP with a chosen congestion control.
//!
//! Part of the `rioni` program. Its items are not public API.

mod delivery_rate;
mod http;
pub mod quic;
mod quic_dialer;
mod tcp;
mod trust;

pub use self::{
    http::{over_quic, over_tcp},
    tcp::Congestion,
};
