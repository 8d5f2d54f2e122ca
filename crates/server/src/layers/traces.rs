//! Reads the caller's trace context, and makes a span of each request while spans are exported.

use axum::{
    extract::{MatchedPath, Request},
    http::HeaderMap,
    response::Response,
};
use opentelemetry::{
    Context, KeyValue,
    trace::{Span as _, SpanContext, SpanKind, Status, TraceContextExt, TraceFlags, Tracer},
};
use opentelemetry_sdk::trace::{SdkTracer, Span};
use rioni_model::trace_context::{TRACEPARENT, TRACESTATE, TraceContext};

use super::{counting::known_method, flow_id};
use crate::headers;

/// Ends when it is dropped, so also if the client hangs up.
pub struct RequestSpan(Box<Span>);

/// The context that the request's events carry: of its own span if it has one, else the caller's.
pub fn context_for_events(request: &Request) -> Option<TraceContext> {
    let own = request.extensions().get::<TraceContext>().cloned();
    own.or_else(|| callers_context(request.headers()))
}

fn callers_context(headers: &HeaderMap) -> Option<TraceContext> {
    let mut parents = headers.get_all(TRACEPARENT).iter();
    let parent = parents.next().filter(|_| parents.next().is_none())?;
    let states = Vec::from_iter(headers::texts(headers, TRACESTATE));
    TraceContext::parse(parent.to_str().ok()?, &states.join(","))
}

pub fn begin(tracer: &SdkTracer, request: &mut Request) -> Option<RequestSpan> {
    let caller = callers_context(request.headers());
    let parent = caller.as_ref().map_or_else(Context::new, remote_parent);
    let method = known_method(request).unwrap_or("_OTHER");
    let mut name = method.to_owned();
    let mut attributes = vec![KeyValue::new("http.request.method", name.clone())];
    if let Some(route) = request.extensions().get::<MatchedPath>() {
        name = format!("{method} {}", route.as_str());
        attributes.push(KeyValue::new("http.route", route.as_str().to_owned()));
    }
    let span = tracer
        .span_builder(name)
        .with_kind(SpanKind::Server)
        .with_attributes(attributes)
        .start_with_context(tracer, &parent);
    let own = span.span_context();
    // A trace that nobody began and nobody records is not worth its bytes in each event.
    if own.is_sampled() || caller.is_some() {
        request.extensions_mut().insert(TraceContext {
            trace_id: u128::from_be_bytes(own.trace_id().to_bytes()),
            span_id: u64::from_be_bytes(own.span_id().to_bytes()),
            flags: own.trace_flags().to_u8(),
            state: caller.and_then(|caller| caller.state),
        });
    }
    span.is_recording().then(|| RequestSpan(Box::new(span)))
}

impl RequestSpan {
    pub fn end(mut self, response: &Response) {
        let (span, status) = (&mut self.0, response.status());
        let code = i64::from(status.as_u16());
        span.set_attribute(KeyValue::new("http.response.status_code", code));
        if let Some(flow_id) = headers::text(response.headers(), flow_id::HEADER) {
            span.set_attribute(KeyValue::new("flow_id", flow_id.into_owned()));
        }
        if status.is_server_error() {
            span.set_status(Status::error(""));
        }
    }
}

fn remote_parent(caller: &TraceContext) -> Context {
    let state = caller.state.as_ref().and_then(|state| state.parse().ok());
    Context::new().with_remote_span_context(SpanContext::new(
        caller.trace_id.into(),
        caller.span_id.into(),
        TraceFlags::new(caller.flags),
        true,
        state.unwrap_or_default(),
    ))
}
