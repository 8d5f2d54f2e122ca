//! Another way to carry a client's requests.

use std::pin::Pin;

use reqwest::{Request, Response};

use crate::Result;

/// Takes the place of the client's own connections, with their certificate authorities and proxies.
pub trait Transport: Send + Sync {
    /// The request has its token, and may have a timeout.
    fn send(&self, request: Request)
    -> Pin<Box<dyn Future<Output = Result<Response>> + Send + '_>>;
}
