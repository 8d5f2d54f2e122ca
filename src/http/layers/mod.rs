//! What happens to every request, around its route.

mod admission;
mod authentication;
mod browser_guard;
mod compression;
mod cors;
mod flow_id;
mod scopes;

use std::sync::Arc;

use axum::{
    Router,
    extract::Request,
    http::{Method, Uri, uri::PathAndQuery},
    middleware::{Next, from_fn, from_fn_with_state},
    response::{IntoResponse, Response},
};
use tower::ServiceBuilder;
use tracing::Instrument;

pub use self::{
    authentication::{Authentication, is_open},
    browser_guard::BrowserGuard,
    cors::CorsOrigin,
    flow_id::FlowId,
    scopes::RouteScopes,
};
use super::{Bus, State, problem::Problem};

pub fn wrap(routes: Router<Arc<Bus>>, bus: &Arc<Bus>) -> Router {
    // Outermost first. CORS headers and the flow id must be on refusals too, and a preflight has no token.
    let layers = ServiceBuilder::new()
        .layer(from_fn_with_state(bus.clone(), cors::mark_reply))
        .layer(from_fn(flow_id::attach))
        .layer(from_fn_with_state(bus.clone(), cors::answer_preflight))
        .layer(from_fn_with_state(bus.clone(), browser_guard::check))
        .layer(from_fn_with_state(bus.clone(), authentication::check))
        .layer(from_fn_with_state(bus.clone(), admission::admit))
        .layer(from_fn(compression::compress))
        .layer(from_fn_with_state(bus.clone(), finish_changes));
    routes.layer(layers).with_state(bus.clone())
}

/// A client that hangs up drops the handler. A change must not stop half-way, so it gets a task.
async fn finish_changes(bus: State, request: Request, next: Next) -> Response {
    if request.method() == Method::GET {
        return next.run(request).await;
    }
    let outcome = bus.tasks.spawn(next.run(request).in_current_span()).await;
    outcome.unwrap_or_else(|error| {
        tracing::error!(%error, "a request's task failed");
        Problem::unavailable("The request failed on the way; it may have taken effect.")
            .into_response()
    })
}

/// Runs before routing: Nakadi takes one trailing slash on every route, without a redirect.
pub fn drop_trailing_slash(uri: &mut Uri) {
    let Some(path) = uri.path().strip_suffix('/').filter(|path| !path.is_empty()) else {
        return;
    };
    let target = uri
        .query()
        .map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
    if let Ok(target) = PathAndQuery::try_from(target) {
        *uri = target.into();
    }
}
