//! What HTTP has to do for a browser's `EventSource`.

use std::time::Duration;

use axum::{
    body::{Body, to_bytes},
    extract::Request,
    http::{HeaderMap, HeaderName, StatusCode, header},
    response::{IntoResponse, Response},
};
use rioni_bus::stream::sse;

use crate::{headers, policy::RoutePolicy};

pub const MEDIA_TYPE: &str = "text/event-stream";
pub const HEADERS: [(HeaderName, &str); 3] = [
    (header::CONTENT_TYPE, MEDIA_TYPE),
    (header::CACHE_CONTROL, "no-cache"),
    (header::VARY, "accept"),
];
const MAX_PROBLEM_BYTES: usize = 64 * 1024;

/// A wildcard does not ask for Server-Sent Events, and in a tie with JSON, JSON wins.
pub fn is_preferred(headers: &HeaderMap) -> bool {
    let (mut events, mut lines, mut anything) = (0.0_f32, 0.0_f32, 0.0_f32);
    for entry in headers::entries(headers, header::ACCEPT) {
        let entry = entry.to_ascii_lowercase();
        let mut parts = entry.split(';').map(str::trim);
        let best = match parts.next().unwrap_or_default() {
            MEDIA_TYPE => &mut events,
            super::streaming::MEDIA_TYPE | "application/stream+json" | "application/json" => {
                &mut lines
            }
            "*/*" | "application/*" => &mut anything,
            _ => continue,
        };
        let weight = parts.find_map(|part| part.strip_prefix("q="));
        *best = best.max(weight.map_or(1.0, |weight| weight.parse().unwrap_or(0.0)));
    }
    events > lines && events >= anything
}

/// Whether this is how an `EventSource` opens a stream.
pub fn is_opening(policy: RoutePolicy, request: &Request) -> bool {
    policy.opens_stream(request.method(), request.uri().path()) && is_preferred(request.headers())
}

/// An `EventSource` never returns after a status other than 200, but does after a stream's end.
/// So a temporary refusal becomes a stream of one message.
pub async fn keep_trying(response: Response) -> Response {
    let temporary = [
        StatusCode::CONFLICT,
        StatusCode::TOO_MANY_REQUESTS,
        StatusCode::SERVICE_UNAVAILABLE,
    ];
    if !temporary.contains(&response.status()) {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let problem = to_bytes(body, MAX_PROBLEM_BYTES).await.unwrap_or_default();
    let wait = head.headers.get(header::RETRY_AFTER);
    let seconds = wait.and_then(|value| value.to_str().ok()?.parse().ok());
    let stream = sse::come_back(&problem, Duration::from_secs(seconds.unwrap_or(1)));
    head.status = StatusCode::OK;
    head.headers.remove(header::CONTENT_LENGTH);
    (HEADERS, Response::from_parts(head, Body::from(stream))).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_sent_only_to_a_client_that_prefers_them() {
        for (accept, expected) in [
            ("text/event-stream", true),
            ("Text/Event-Stream; charset=utf-8", true),
            ("text/event-stream, */*", true),
            ("text/event-stream, application/problem+json", true),
            ("application/json;q=0.5, text/event-stream; Q=0.6", true),
            ("text/event-stream;q=0", false),
            ("text/event-stream;q=much", false),
            ("text/event-stream;q=0.5, */*", false),
            ("text/event-stream, application/x-json-stream", false),
            ("text/html, image/gif, *; q=.2, */*; q=.2", false),
            ("text/*", false),
            ("*/*", false),
            ("", false),
        ] {
            let headers = HeaderMap::from_iter([(header::ACCEPT, accept.parse().unwrap())]);
            assert_eq!(is_preferred(&headers), expected, "{accept}");
        }
    }
}
