//! What happens to every request, around its route.

mod admission;
mod authentication;
mod browser_guard;
mod compression;
mod cors;
mod counting;
mod flow_id;
mod large_replies;
mod scopes;
mod traces;

use std::sync::Arc;

use axum::{
    Router,
    extract::Request,
    http::{Method, Uri, uri::PathAndQuery},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use tracing::Instrument;

pub use self::{
    authentication::{Authentication, is_open},
    browser_guard::BrowserGuard,
    cors::CorsOrigin,
    flow_id::{FlowId, attach as attach_flow_id},
    scopes::RouteScopes,
    traces::context_to_hand_on,
};
use super::{Bus, State, event_source, extract::KeptShare, problem::Problem};

pub fn wrap(routes: Router<Arc<Bus>>, bus: &Arc<Bus>) -> Router {
    let layer = from_fn_with_state(bus.clone(), around_route);
    routes.layer(layer).with_state(bus.clone())
}

/// The steps are calls within one layer, since each layer of axum costs a request several boxes.
async fn around_route(bus: State, mut request: Request, next: Next) -> Response {
    let span = traces::begin(bus.settings.tracer.as_ref(), &mut request);
    let tally = counting::Tally::start(&request);
    // CORS headers and the flow id must be on refusals too.
    let origins = &bus.settings.cors_origins;
    let origin = cors::listed_origin(origins, request.headers()).cloned();
    let is_event_source = event_source::is_opening(&request);
    let serve = |request| check_and_serve(&bus, request, next).map(IntoResponse::into_response);
    let mut response = flow_id::attach(request, serve).await;
    if let Some(span) = span {
        span.end(&response);
    }
    tally.finish(&bus.traffic, &response);
    // Only now, so that metrics and traces show the refusal.
    if is_event_source {
        response = Box::pin(event_source::keep_trying(response)).await;
    }
    cors::mark_reply(origins, origin, response.headers_mut());
    response
}

async fn check_and_serve(
    bus: &Bus,
    mut request: Request,
    next: Next,
) -> axum::response::Result<Response> {
    // A preflight has no token.
    if let Some(answer) = cors::answer_preflight(&bus.settings.cors_origins, &request) {
        return Ok(answer);
    }
    browser_guard::check(&bus.settings, request.headers())?;
    authentication::check(&bus.settings, &mut request).await?;
    let visit = admission::admit(bus, &mut request)?;
    let wants_gzip = compression::is_wanted(&request);
    let response = finish_changes(bus, request, next).await;
    visit.log(response.status());
    Ok(if wants_gzip {
        compression::compress(response)
    } else {
        response
    })
}

/// A client that hangs up drops the handler. A change must not stop half-way, so it gets a task.
async fn finish_changes(bus: &Bus, mut request: Request, next: Next) -> Response {
    if request.method() == Method::GET {
        return large_replies::serve(&bus.settings.budget, request, next).await;
    }
    // A worker that has hung up must not be leased the next event.
    if is_long_poll(request.uri().path()) {
        return next.run(request).await;
    }
    let share = KeptShare::default();
    request.extensions_mut().insert(share.clone());
    let change = next.run(request).inspect(move |_| drop(share));
    let outcome = bus.tasks.spawn(change.in_current_span()).await;
    outcome.unwrap_or_else(|error| {
        tracing::error!(%error, "a request's task failed");
        Problem::unavailable("The request failed on the way; it may have taken effect.")
            .into_response()
    })
}

fn is_long_poll(path: &str) -> bool {
    path.starts_with("/subscriptions/") && path.ends_with("/receive")
}

/// Whether a node serves it past its limit on connections: a probe, or what lets a consumer go on.
pub fn is_served_when_full(request: &Request) -> bool {
    let path = request.uri().path();
    let action = (path.strip_prefix("/subscriptions/"))
        .and_then(|rest| Some(rest.split_once('/')?.1))
        .filter(|_| request.method() == Method::POST);
    is_probe(path) || matches!(action, Some("cursors" | "heartbeat" | "acks"))
}

fn is_probe(path: &str) -> bool {
    matches!(path, "/health" | "/ready")
}

/// Runs before routing: Nakadi takes one trailing slash on every route, without a redirect.
/// The console keeps its own, on which its relative links rest.
pub fn drop_trailing_slash(uri: &mut Uri) {
    let Some(path) = uri
        .path()
        .strip_suffix('/')
        .filter(|path| !path.is_empty() && uri.path() != super::console::ROOT)
    else {
        return;
    };
    let target = uri
        .query()
        .map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
    if let Ok(target) = PathAndQuery::try_from(target) {
        *uri = target.into();
    }
}
