//! `X-Flow-Id`, which ties a request to its reply, its log lines and its events.

use axum::{
    extract::Request,
    http::{HeaderName, HeaderValue},
    response::{IntoResponse, Response},
};
use tracing::Instrument;

use crate::problem::Problem;

pub const HEADER: HeaderName = HeaderName::from_static("x-flow-id");
/// It is copied into every event of a batch.
const MAX_BYTES: usize = 1024;

#[derive(Clone)]
pub struct FlowId(String);

impl FlowId {
    pub fn of(request: &Request) -> String {
        let id = request.extensions().get::<Self>();
        id.expect("the layer adds it to every request").0.clone()
    }
}

pub async fn attach<Served>(mut request: Request, serve: impl FnOnce(Request) -> Served) -> Response
where
    Served: Future<Output = Response>,
{
    let sent = request.headers().get(HEADER).filter(|id| !id.is_empty());
    let too_long = sent.is_some_and(|value| value.len() > MAX_BYTES);
    let value = sent.filter(|_| !too_long).cloned().unwrap_or_else(random);
    let mut response = if too_long {
        Problem::bad_request(format!("X-Flow-Id is longer than {MAX_BYTES} bytes.")).into_response()
    } else {
        let flow_id = String::from_utf8_lossy(value.as_bytes()).into_owned();
        // At this level it is on every line, however few the operator asks for.
        let span = tracing::error_span!("request", flow_id, method = %request.method(), path = request.uri().path());
        request.extensions_mut().insert(FlowId(flow_id));
        serve(request).instrument(span).await
    };
    response.headers_mut().insert(HEADER, value);
    response
}

fn random() -> HeaderValue {
    let text = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(24));
    HeaderValue::try_from(text).expect("letters and digits are valid in a header")
}
