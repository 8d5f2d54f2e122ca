//! The Avro schemas of the batches that are published and streamed.

use axum::{
    Json,
    extract::{Path, rejection::PathRejection},
};
use rioni_api::{BatchSchema, BatchSchemas};
use rioni_model::quoted;
use rioni_payload::schema::avro::{Message, WIRE_VERSIONS};
use utoipa::IntoParams;

use crate::{extract::LastSegment, problem::Problem};

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it describes the placeholder in the API document")]
struct BatchPath {
    /// `batch.publishing` or `batch.consumption`.
    #[param(example = "batch.publishing")]
    name: String,
}

/// List the versions of a batch's Avro schema.
#[utoipa::path(get, path = "/avro-schemas/{name}/versions", tag = "schemas", params(BatchPath), responses(
    (status = 200, description = "Oldest first.", body = BatchSchemas),
    (status = 404, description = "No such schema."),
))]
pub async fn list_avro_schemas(
    LastSegment(name): LastSegment,
) -> Result<Json<BatchSchemas>, Problem> {
    let items = versions(&name)?.collect();
    Ok(Json(BatchSchemas { items }))
}

/// Get one version of a batch's Avro schema.
#[utoipa::path(get, path = "/avro-schemas/{name}/versions/{version}", tag = "schemas",
    params(BatchPath, ("version" = String, Path, description = "`0` or `1`.", example = "1")),
    responses(
        (status = 200, description = "That version.", body = BatchSchema),
        (status = 404, description = "No such schema or version."),
    ),
)]
pub async fn get_avro_schema(
    path: Result<Path<(String, String)>, PathRejection>,
) -> Result<Json<BatchSchema>, Problem> {
    let Path((name, version)) = path.map_err(|_| Problem::not_found("The path is not UTF-8."))?;
    let found = versions(&name)?.find(|schema| schema.version == version);
    found.map(Json).ok_or_else(|| {
        Problem::not_found(format!(
            "{name} has the versions 0 and 1, but not {}.",
            quoted(&version)
        ))
    })
}

fn versions(name: &str) -> Result<impl Iterator<Item = BatchSchema>, Problem> {
    let message = match name {
        "batch.publishing" => Message::PublishingBatch,
        "batch.consumption" => Message::ConsumptionBatch,
        _ => {
            return Err(Problem::not_found(format!(
                "The Avro schemas are batch.publishing and batch.consumption, not {}.",
                quoted(name)
            )));
        }
    };
    Ok((0..WIRE_VERSIONS).map(move |version| BatchSchema {
        avro_schema: message.schema(version),
        version: version.to_string(),
    }))
}
