//! Event types.

use axum::{
    Extension, Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use rioni_api::{EventTypeQuery, PartitionCount};
use rioni_bus::admin::{AuditEntry, Resource};
use rioni_model::{
    access::Attribute,
    draft::{ChangeOutcome, EventTypeDraft, placement_warnings},
    event_type::{EnrichmentStrategy, EventType, PartitionStrategy},
    gateway::Feature,
    rights::{Right, Rights},
};

use super::{DryRun, IfMatch, NamePath};
use crate::{
    State,
    extract::{Named, Object, Query},
    known_names::UnknownMembers,
    problem::Problem,
    warnings::Warnings,
};

/// List event types.
#[utoipa::path(get, path = "/event-types", tag = "event-types", params(EventTypeQuery), responses(
    (status = 200, description = "Sorted by name.", body = Vec<EventType>),
))]
pub async fn list_event_types(
    bus: State,
    Query(filter): Query<EventTypeQuery>,
) -> Result<Json<Vec<EventType>>, Problem> {
    let writer = filter.writer.as_deref().map(str::parse::<Attribute>);
    let writer = (writer.transpose()).map_err(|cause| Problem::bad_query("writer", cause))?;
    let mut all = bus.catalog.list().await?;
    if let Some(owner) = filter.owning_application {
        all.retain(|event_type| event_type.owning_application == owner);
    }
    if let Some(writer) = writer {
        all.retain(|event_type| {
            let section = event_type.authorization.as_ref();
            section.is_some_and(|section| section.writers.contains(&writer))
        });
    }
    Ok(Json(all))
}

/// Create an event type.
#[utoipa::path(post, path = "/event-types", tag = "event-types", params(DryRun),
    request_body(content = EventTypeDraft, example = json!(example())),
    responses(
        (status = 200, description = "Only for a dry run, which gives an `UpdateVerdict` as JSON."),
        (status = 201, description = "Created, and usable at once on every node."),
        (status = 409, description = "The name is taken."),
        (status = 501, description = "An operator has switched creation off."),
        (status = 422, description = "A rule is broken."),
    ),
)]
pub async fn create_event_type(
    bus: State,
    rights: Rights,
    DryRun { dry_run }: DryRun,
    Extension(unknown): Extension<UnknownMembers>,
    Object(draft): Object<EventTypeDraft>,
) -> Result<Response, Problem> {
    let outcome = bus.catalog.create(draft, &rights, dry_run).await?;
    if dry_run {
        return Ok(verdict(outcome, &unknown));
    }
    let new = &outcome.event_type;
    let entry = AuditEntry::new(Resource::EventType, &new.name, None, Some(new));
    bus.audit.record(&rights, entry).await;
    Ok((StatusCode::CREATED, changed(outcome, &rights)).into_response())
}

fn verdict(mut outcome: ChangeOutcome, unknown: &UnknownMembers) -> Response {
    outcome.warnings.splice(..0, unknown.take());
    (Warnings(outcome.warnings.clone()), Json(outcome)).into_response()
}

fn changed(outcome: ChangeOutcome, rights: &Rights) -> Response {
    let has_body = (rights.gateway).has(Feature::ReturnBodyOnCreateUpdateEventType);
    let warnings = Warnings(outcome.warnings);
    if has_body {
        return (warnings, Json(outcome.event_type)).into_response();
    }
    (warnings, ()).into_response()
}

/// Get an event type.
#[utoipa::path(get, path = "/event-types/{name}", tag = "event-types", params(NamePath), responses(
    (status = 200, description = "The event type, with its latest schema.", body = EventType, headers(("ETag" = String, description = "For `If-Match`."))),
    (status = 404, description = "No such event type."),
))]
pub async fn get_event_type(
    bus: State,
    rights: Rights,
    Named(name): Named,
) -> Result<impl IntoResponse, Problem> {
    let event_type = bus.catalog.get_for(&name, &rights, Right::View).await?;
    Ok(([(header::ETAG, event_type.entity_tag())], Json(event_type)))
}

/// Replace an event type.
///
/// A changed schema becomes a new version, if the compatibility mode allows the change.
#[utoipa::path(put, path = "/event-types/{name}", tag = "event-types", params(NamePath, DryRun, IfMatch),
    request_body(content = EventTypeDraft, example = json!(example())),
    responses(
        (status = 200, description = "Replaced; the body is empty. A dry run gives an `UpdateVerdict` as JSON."),
        (status = 404, description = "No such event type."),
        (status = 412, description = "It has changed since the `ETag` in `If-Match` was read."),
        (status = 422, description = "A rule is broken, or the schema is incompatible."),
    ),
)]
pub async fn update_event_type(
    bus: State,
    rights: Rights,
    Named(name): Named,
    DryRun { dry_run }: DryRun,
    IfMatch { precondition }: IfMatch,
    Extension(unknown): Extension<UnknownMembers>,
    Object(draft): Object<EventTypeDraft>,
) -> Result<Response, Problem> {
    let (old, outcome) = bus
        .catalog
        .update(&name, draft, &rights, &precondition, dry_run)
        .await?;
    if dry_run {
        return Ok(verdict(outcome, &unknown));
    }
    let entry = AuditEntry::event_type_changed(&old, &outcome.event_type);
    bus.audit.record(&rights, entry).await;
    Ok(changed(outcome, &rights))
}

/// Delete an event type with all its events.
#[utoipa::path(delete, path = "/event-types/{name}", tag = "event-types", params(NamePath, IfMatch), responses(
    (status = 200, description = "Deleted. The name is free."),
    (status = 409, description = "It has subscriptions."),
    (status = 412, description = "It has changed since the `ETag` in `If-Match` was read."),
    (status = 404, description = "No such event type."),
))]
pub async fn delete_event_type(
    bus: State,
    rights: Rights,
    Named(name): Named,
    IfMatch { precondition }: IfMatch,
) -> Result<(), Problem> {
    let (old, subscriptions) = bus.catalog.delete(&name, &rights, &precondition).await?;
    for gone in &subscriptions {
        let entry = AuditEntry::new(Resource::Subscription, gone.id, Some(gone), None);
        bus.audit.record(&rights, entry).await;
    }
    let entry = AuditEntry::new(Resource::EventType, name, Some(&old), None);
    bus.audit.record(&rights, entry).await;
    Ok(())
}

/// Add partitions.
///
/// Keys move to other partitions, so for a while a key's new events may be read before its old ones.
/// Subscriptions' streams end. If the call fails, repeat it.
#[utoipa::path(put, path = "/event-types/{name}/partition-count", tag = "event-types", params(NamePath, IfMatch),
    request_body(content = PartitionCount, example = json!({"partition_count": 16})),
    responses(
        (status = 204, description = "Every node publishes under the new count."),
        (status = 404, description = "No such event type."),
        (status = 412, description = "It has changed since the `ETag` in `If-Match` was read."),
        (status = 422, description = "The count is missing, below the present one, or too large."),
    ),
)]
pub async fn set_partition_count(
    bus: State,
    rights: Rights,
    Named(name): Named,
    IfMatch { precondition }: IfMatch,
    Object(body): Object<PartitionCount>,
) -> Result<(StatusCode, Warnings, ()), Problem> {
    let count = body
        .partition_count
        .ok_or_else(|| Problem::unprocessable("Field \"partition_count\" is required"))?;
    let (old, new) = bus
        .subscriptions
        .repartitioner
        .repartition(&name, count.try_into().unwrap_or(0), &rights, &precondition)
        .await?;
    let entry = AuditEntry::event_type_changed(&old, &new);
    bus.audit.record(&rights, entry).await;
    let warnings = Warnings(placement_warnings(Some(&old), &new));
    Ok((StatusCode::NO_CONTENT, warnings, ()))
}

/// List the partition strategies.
#[utoipa::path(get, path = "/registry/partition-strategies", tag = "event-types", responses(
    (status = 200, description = "Their names.", body = Vec<PartitionStrategy>, example = json!(["hash", "user_defined", "random"])),
))]
pub async fn list_partition_strategies() -> impl IntoResponse {
    Json([
        PartitionStrategy::Hash,
        PartitionStrategy::UserDefined,
        PartitionStrategy::Random,
    ])
}

/// List the enrichment strategies.
#[utoipa::path(get, path = "/registry/enrichment-strategies", tag = "event-types", responses(
    (status = 200, description = "Their names.", body = Vec<EnrichmentStrategy>, example = json!(["metadata_enrichment"])),
))]
pub async fn list_enrichment_strategies() -> impl IntoResponse {
    Json([EnrichmentStrategy::MetadataEnrichment])
}

fn example() -> serde_json::Value {
    serde_json::json!({
        "name": "order.placed",
        "owning_application": "shop",
        "category": "business",
        "enrichment_strategies": ["metadata_enrichment"],
        "schema": {"type": "json_schema", "schema": {"properties": {"total": {"type": "number"}}}},
    })
}
