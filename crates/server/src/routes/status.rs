//! Routes about the server itself.

use std::sync::LazyLock;

use axum::{Json, extract::RawQuery, http::header, response::IntoResponse};
use rioni_bus::readiness::Dependency;
use rioni_metrics::{REVISION, VERSION};
use serde_json::{Value, json};

use crate::{State, problem::Problem};

static API_DOCUMENT: LazyLock<String> = LazyLock::new(|| {
    let text = super::all().document().to_pretty_json();
    text.expect("the document has only string keys") + "\n"
});

/// Check that the node is running.
#[utoipa::path(get, path = "/health", tag = "server", responses(
    (status = 200, description = "The process is running.", body = String, content_type = "text/plain", example = "OK"),
))]
pub async fn get_health() -> &'static str {
    "OK"
}

/// Check that the node should be sent work.
#[utoipa::path(get, path = "/ready", tag = "server",
    params(("needs" = Option<String>, Query, nullable = false, example = "log,lease",
        pattern = "^(store|log|lease)(,(store|log|lease))*$",
        description = "Which of `store`, `log` and `lease` count, with commas between. By default all.")),
    responses(
        (status = 200, description = "The store and the log answer, the node's lease holds, and it is not stopping.", body = String, content_type = "text/plain", example = "OK"),
    ),
)]
pub async fn get_readiness(bus: State, RawQuery(query): RawQuery) -> Result<&'static str, Problem> {
    let query = query.unwrap_or_default();
    let asked = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "needs");
    let names = asked.map_or("store,log,lease".into(), |(_, names)| names);
    let need = |name| match name {
        "store" => Ok(Dependency::Store),
        "log" => Ok(Dependency::Log),
        "lease" => Ok(Dependency::Lease),
        _ => Err(Problem::bad_request(
            "needs takes store, log and lease, with commas between.",
        )),
    };
    let needs: Vec<_> = names.split(',').map(need).collect::<Result<_, _>>()?;
    match bus.readiness.failures(&needs).join("; ").as_str() {
        "" => Ok("OK"),
        reasons => Err(Problem::unavailable(format!(
            "This node is not ready: {reasons}."
        ))),
    }
}

/// Get this document.
#[utoipa::path(get, path = "/openapi.json", tag = "server", responses(
    (status = 200, description = "The API in OpenAPI 3.1.", body = Object, example = json!({"openapi": "3.1.0"})),
))]
pub async fn get_api_document() -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "application/json")],
        API_DOCUMENT.as_str(),
    )
}

/// Get this node's version.
#[utoipa::path(get, path = "/version", tag = "server", responses(
    (status = 200, description = "`scm_source` has the `revision`, or is null if the build was not told of one.",
        body = Object, example = json!({"version": "0.1.0", "scm_source": null})),
))]
pub async fn get_version() -> Json<Value> {
    let source = REVISION
        .map(|revision| json!({"author": "", "revision": revision, "status": "", "url": ""}));
    Json(json!({"version": VERSION, "scm_source": source}))
}
