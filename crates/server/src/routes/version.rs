//! What was built.

use axum::Json;
use rioni_metrics::{REVISION, VERSION};
use serde_json::{Value, json};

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
