//! Counts each request, under labels that no client can add to.

use std::time::Instant;

use axum::{
    extract::{MatchedPath, Request},
    response::Response,
};
use rioni_metrics::{Cause, Traffic};

const METHODS: [&str; 7] = ["POST", "GET", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];

/// A caller can make up methods, but must not make up labels or the names of spans.
pub fn known_method(request: &Request) -> Option<&'static str> {
    METHODS.into_iter().find(|known| request.method() == *known)
}

pub struct RequestTimer {
    route: Option<MatchedPath>,
    method: &'static str,
    started: Instant,
}

impl RequestTimer {
    pub fn start(request: &Request) -> Self {
        Self {
            route: request.extensions().get().cloned(),
            method: known_method(request).unwrap_or("other"),
            started: Instant::now(),
        }
    }

    pub fn finish(self, traffic: &Traffic, response: &Response) {
        let route = self.route.as_ref().map_or("unmatched", MatchedPath::as_str);
        let status = response.status().as_u16();
        traffic.answered(route, self.method, status, self.started.elapsed());
        let named = response.extensions().get::<Cause>().copied();
        if let Some(cause) = named.or_else(|| usual_cause(status)) {
            traffic.refused(cause);
        }
    }
}

fn usual_cause(status: u16) -> Option<Cause> {
    Some(match status {
        207 => Cause::PartlyWritten,
        400 | 408 | 415 => Cause::Malformed,
        401 => Cause::Unauthenticated,
        403 | 501 => Cause::Forbidden,
        404 | 405 => Cause::NotFound,
        409 => Cause::Conflict,
        413 => Cause::TooLarge,
        429 => Cause::Quota,
        500.. => Cause::Unavailable,
        402.. => Cause::InvalidRequest,
        _ => return None,
    })
}
