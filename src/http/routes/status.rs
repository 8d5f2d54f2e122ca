//! Routes about the server itself.

use axum::{Extension, http::header, response::IntoResponse};
use bytes::Bytes;
use utoipa::openapi::OpenApi;

#[derive(Clone)]
pub struct ApiDocument(Bytes);

impl ApiDocument {
    pub fn new(document: &OpenApi) -> Self {
        let text = document
            .to_pretty_json()
            .expect("the document has only string keys");
        Self(format!("{text}\n").into())
    }
}

/// Check that the node is running.
#[utoipa::path(get, path = "/health", tag = "server", responses(
    (status = 200, description = "The node can serve.", body = String, content_type = "text/plain", example = "OK"),
))]
pub async fn get_health() -> &'static str {
    "OK"
}

/// Get this document.
#[utoipa::path(get, path = "/openapi.json", tag = "server", responses(
    (status = 200, description = "The API in OpenAPI 3.1.", body = Object, example = json!({"openapi": "3.1.0"})),
))]
pub async fn get_api_document(
    Extension(ApiDocument(text)): Extension<ApiDocument>,
) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], text)
}
