//! An event type's schema versions.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use rioni_api::{Compatibility, DeliveredSchemaQuery, Links, SchemaPage, SchemaQuery};
use rioni_bus::admin::AuditEntry;
use rioni_model::{
    draft::SchemaDraft,
    rights::{Right, Rights},
    schema_version::SchemaVersion,
};
use serde_json::Value;

use super::{IfMatch, NamePath};
use crate::{
    State,
    extract::{LastSegment, Named, Object, Query},
    links::Paging,
    problem::Problem,
    warnings::Warnings,
};

/// List the versions of a schema.
#[utoipa::path(get, path = "/event-types/{name}/schemas", tag = "schemas", params(NamePath, Paging), responses(
    (status = 200, description = "Newest first.", body = SchemaPage),
    (status = 404, description = "No such event type."),
))]
pub async fn list_schemas(
    bus: State,
    rights: Rights,
    Named(name): Named,
    Query(paging): Query<Paging>,
) -> Result<Json<SchemaPage>, Problem> {
    let page = paging.page()?;
    let event_type = bus.catalog.get_for(&name, &rights, Right::View).await?;
    let mut items = bus
        .catalog
        .schemas
        .list(&event_type, page.offset, page.limit + 1)
        .await?;
    let has_next = items.len() as i64 > page.limit;
    items.truncate(page.limit as usize);
    let links = if items.is_empty() {
        Links::default()
    } else {
        page.links(&format!("/event-types/{name}/schemas?"), has_next)
    };
    Ok(Json(SchemaPage { items, links }))
}

/// Add a version of the schema, or find one.
#[utoipa::path(post, path = "/event-types/{name}/schemas", tag = "schemas", params(NamePath, SchemaQuery, IfMatch),
    request_body(content = SchemaDraft, example = json!(example())),
    responses(
        (status = 200, description = "The schema is now the latest; the body is empty. `fetch` gives a `SchemaVersion` as JSON."),
        (status = 404, description = "No such event type or, with `fetch`, no such schema."),
        (status = 412, description = "The event type has changed since the `ETag` in `If-Match` was read."),
        (status = 422, description = "The schema is invalid or incompatible."),
    ),
)]
pub async fn add_schema(
    bus: State,
    rights: Rights,
    Named(name): Named,
    Query(SchemaQuery {
        fetch,
        preferred_version,
    }): Query<SchemaQuery>,
    IfMatch { precondition }: IfMatch,
    Object(draft): Object<SchemaDraft>,
) -> Result<Response, Problem> {
    let sent = draft.checked().map_err(Problem::bad_request)?;
    if fetch {
        let event_type = bus.catalog.get_for(&name, &rights, Right::View).await?;
        return Ok(Json(bus.catalog.schemas.find_equal(&event_type, sent).await?).into_response());
    }
    let (old, outcome) = bus
        .catalog
        .add_schema(&name, sent, preferred_version, &rights, &precondition)
        .await?;
    if outcome.event_type != old {
        let entry = AuditEntry::event_type_changed(&old, &outcome.event_type);
        bus.audit.record(&rights, entry).await;
    }
    Ok((Warnings(outcome.warnings), ()).into_response())
}

/// Get one version of a schema.
#[utoipa::path(get, path = "/event-types/{name}/schemas/{version}", tag = "schemas",
    params(NamePath, ("version" = String, Path, description = "A version, or `latest`.", example = "1.0.0")),
    responses(
        (status = 200, description = "That version.", body = SchemaVersion),
        (status = 404, description = "No such event type or version."),
    ),
)]
pub async fn get_schema(
    bus: State,
    rights: Rights,
    Named(name): Named,
    LastSegment(version): LastSegment,
) -> Result<Json<SchemaVersion>, Problem> {
    let event_type = bus.catalog.get_for(&name, &rights, Right::View).await?;
    Ok(Json(bus.catalog.schemas.get(&event_type, &version).await?))
}

/// Check whether a schema could follow a version.
#[utoipa::path(post, path = "/event-types/{name}/schemas/{version}/compatibility-check", tag = "schemas",
    params(NamePath, ("version" = String, Path, description = "A version, or `latest`.", example = "latest")),
    request_body(content = SchemaDraft, example = json!(example())),
    responses(
        (status = 200, description = "The verdict. Nothing is stored.", body = Compatibility),
        (status = 404, description = "No such event type or version."),
        (status = 422, description = "The schema is missing or invalid."),
    ),
)]
pub async fn check_compatibility(
    bus: State,
    rights: Rights,
    Named(name): Named,
    LastSegment(version): LastSegment,
    Object(draft): Object<SchemaDraft>,
) -> Result<Json<Compatibility>, Problem> {
    let event_type = bus.catalog.get_for(&name, &rights, Right::View).await?;
    Ok(Json(
        bus.catalog
            .schemas
            .check_compatibility(event_type, &version, draft)
            .await?,
    ))
}

/// Get the schema that whole events are validated against.
#[utoipa::path(get, path = "/event-types/{name}/effective-schema", tag = "schemas", params(NamePath), responses(
    (status = 200, description = "The latest schema within its category's envelope.", body = Object, example = json!({"type": "object"})),
    (status = 404, description = "No such event type."),
))]
pub async fn get_effective_schema(
    bus: State,
    rights: Rights,
    Named(name): Named,
) -> Result<Json<Value>, Problem> {
    let event_type = bus.catalog.get_for(&name, &rights, Right::View).await?;
    Ok(Json(bus.catalog.schemas.effective(event_type).await?))
}

/// Get the schema of events as they are delivered.
///
/// It is a JSON Schema even for an Avro event type, and has what the bus adds to `metadata`.
#[utoipa::path(get, path = "/event-types/{name}/delivered-schema", tag = "schemas", params(NamePath, DeliveredSchemaQuery), responses(
    (status = 200, description = "For the events of the latest version.", body = Object, example = json!({"type": "object"})),
    (status = 404, description = "No such event type."),
))]
pub async fn get_delivered_schema(
    bus: State,
    rights: Rights,
    Named(name): Named,
    Query(DeliveredSchemaQuery { logical_types }): Query<DeliveredSchemaQuery>,
) -> Result<Json<Value>, Problem> {
    let event_type = bus.catalog.get_for(&name, &rights, Right::View).await?;
    Ok(Json(
        bus.catalog
            .schemas
            .delivered(event_type, logical_types)
            .await?,
    ))
}

fn example() -> Value {
    serde_json::json!({"type": "json_schema", "schema": {"properties": {"total": {"type": "number"}, "note": {"type": "string"}}}})
}
