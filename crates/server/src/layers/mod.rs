//! What happens to every request, around its route.

mod admission;
mod authentication;
mod browser_guard;
mod compression;
mod cors;
mod counting;
mod flow_id;
mod large_replies;
mod traces;
mod unstoppable;

use std::{panic::AssertUnwindSafe, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{Method, Uri, Version, uri::PathAndQuery},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use rioni_metrics::Cause;
use tracing::Instrument;

use self::unstoppable::Unstoppable;
pub use self::{
    authentication::{Authentication, RouteScopes},
    browser_guard::BrowserGuard,
    cors::CorsOrigin,
    flow_id::{FlowId, attach as attach_flow_id},
    large_replies::count_if_large,
    traces::context_for_events,
};
use super::{
    Bus, event_source, extract::KeptShare, known_names::KnownNames, policy::RoutePolicy,
    problem::Problem, routes::console,
};

/// The steps are calls within one layer, since each layer of axum costs a request several boxes.
pub async fn around_route(
    State((bus, policy, known)): State<(Arc<Bus>, RoutePolicy, Arc<KnownNames>)>,
    mut request: Request,
    next: Next,
) -> Response {
    let tracer = bus.settings.tracer.as_ref().filter(|_| policy.is_traced);
    let span = tracer.and_then(|tracer| traces::begin(tracer, &mut request));
    let timer = counting::RequestTimer::start(&request);
    // CORS headers and the flow id must be on refusals too.
    let origins = &bus.settings.cors_origins;
    let origin = cors::listed_origin(origins, request.headers()).cloned();
    let is_event_source = event_source::is_opening(policy, &request);
    let serve = |request| {
        check_and_serve(&bus, policy, &known, request, next).map(IntoResponse::into_response)
    };
    let mut response = flow_id::attach(request, serve).await;
    if let Some(span) = span {
        span.end(&response);
    }
    timer.finish(&bus.traffic, &response);
    // Only now, so that metrics and traces show the refusal.
    if is_event_source {
        response = Box::pin(event_source::keep_trying(response)).await;
    }
    cors::mark_reply(origins, origin, response.headers_mut());
    response
}

async fn check_and_serve(
    bus: &Bus,
    policy: RoutePolicy,
    known: &KnownNames,
    mut request: Request,
    next: Next,
) -> axum::response::Result<Response> {
    // A preflight has no token.
    if let Some(answer) = cors::answer_preflight(&bus.settings.cors_origins, &request) {
        return Ok(answer);
    }
    browser_guard::check(&bus.settings, request.headers())?;
    authentication::check(bus, policy, &mut request).await?;
    let log_line = admission::admit(bus, policy, &mut request)?;
    let wants_gzip = compression::is_wanted(&request);
    let unknown = known.look_at(&mut request);
    let mut response = match known.check_dry_run(&request) {
        Ok(()) => finish_changes(bus, policy, request, next).await,
        Err(refusal) => refusal.into_response(),
    };
    unknown.warn_in(&mut response);
    log_line.write(&bus.streams.kpis, &response);
    Ok(if wants_gzip {
        compression::compress(response)
    } else {
        response
    })
}

async fn finish_changes(
    bus: &Bus,
    policy: RoutePolicy,
    mut request: Request,
    next: Next,
) -> Response {
    if request.method() == Method::GET {
        return large_replies::serve(&bus.settings.budget, policy.reply, request, next).await;
    }
    if policy.is_long_poll {
        return next.run(request).await;
    }
    let share = KeptShare::default();
    request.extensions_mut().insert(share.clone());
    let change = next.run(request).inspect(move |_| drop(share));
    let change = AssertUnwindSafe(change.in_current_span()).catch_unwind();
    let outcome = Unstoppable::new(&bus.tasks, change).await;
    outcome.unwrap_or_else(|_| {
        tracing::error!("a request's handler panicked");
        Problem::unavailable("The request failed on the way; it may have taken effect.")
            .into_response()
    })
}

/// The outer layer on a connection past the node's limit, which serves one request.
pub async fn serve_when_full(
    State((bus, policy)): State<(Arc<Bus>, RoutePolicy)>,
    request: Request,
    next: Next,
) -> impl IntoResponse {
    let close = (request.version() < Version::HTTP_2).then_some([("connection", "close")]);
    if policy.is_served_when_full(request.method()) {
        return (close, next.run(request).await);
    }
    bus.traffic.refused(Cause::Overloaded);
    let limit = bus.settings.max_connections;
    let problem = Problem::unavailable(format!("This node has its limit of {limit} connections."));
    let is_event_source = event_source::is_opening(policy, &request);
    let mut refusal = flow_id::attach(request, |_| async { problem.into_response() }).await;
    if is_event_source {
        refusal = event_source::keep_trying(refusal).await;
    }
    (close, refusal)
}

/// Runs before routing: Nakadi takes one trailing slash on every route, without a redirect.
/// The console keeps its own, which its relative links need.
pub fn drop_trailing_slash(uri: &mut Uri) {
    if let Some(path) = uri.path().strip_suffix('/')
        && !matches!(uri.path(), "/" | console::ROOT)
    {
        let target = (uri.query()).map_or_else(|| path.into(), |query| format!("{path}?{query}"));
        if let Ok(target) = PathAndQuery::try_from(target) {
            *uri = target.into();
        }
    }
}
