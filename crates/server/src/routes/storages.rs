//! Storages, and the timelines that move an event type between them.

use axum::{Json, http::StatusCode};
use rioni_api::{TimelineDraft, TimelineView};
use rioni_bus::admin::{AuditEntry, Resource};
use rioni_model::{
    rights::{Right, Rights},
    storage::{Storage, StorageDraft},
};
use serde_json::json;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    NamePath,
    policies::{ANY_TOKEN, EVENT_TYPE},
};
use crate::{
    State,
    extract::{LastSegment, Named, Object},
    policy::IsStream,
    problem::Problem,
    router::Routes,
};

pub fn add_to(routes: Routes) -> Routes {
    routes
        .route(ANY_TOKEN, routes!(list_storages, create_storage))
        .route(ANY_TOKEN, routes!(get_storage, delete_storage))
        .route(
            ANY_TOKEN.stream(IsStream::IfPathLooksSo),
            routes!(set_default_storage),
        )
        .route(EVENT_TYPE, routes!(list_timelines, create_timeline))
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it describes the placeholder in the API document")]
struct IdPath {
    /// The storage's id.
    #[param(example = "default")]
    id: String,
}

/// List the storages.
#[utoipa::path(get, path = "/storages", tag = "storages", responses(
    (status = 200, description = "By id.", body = Vec<Storage>),
))]
async fn list_storages(bus: State, rights: Rights) -> Result<Json<Vec<Storage>>, Problem> {
    rights.on_gateway(Right::Read)?;
    Ok(Json(bus.catalog.storages.list().await?))
}

/// Register a Kafka cluster.
///
/// It is not contacted until an event type is made on it or moved to it.
#[utoipa::path(post, path = "/storages", tag = "storages",
    request_body(content = StorageDraft, example = json!({
        "id": "east", "storage_type": "kafka", "kafka_configuration": {"bootstrap_servers": "localhost:9092"},
    })),
    responses(
        (status = 201, description = "Registered."),
        (status = 409, description = "The id is taken."),
        (status = 422, description = "A field is missing or wrong."),
    ),
)]
async fn create_storage(
    bus: State,
    rights: Rights,
    Object(draft): Object<StorageDraft>,
) -> Result<StatusCode, Problem> {
    let new = bus.catalog.storages.add(draft, &rights).await?;
    let entry = AuditEntry::new(Resource::Storage, &new.id, None, Some(&new));
    bus.audit.record(&rights, entry).await;
    Ok(StatusCode::CREATED)
}

/// Get a storage.
#[utoipa::path(get, path = "/storages/{id}", tag = "storages", params(IdPath), responses(
    (status = 200, description = "The storage.", body = Storage),
    (status = 404, description = "No such storage."),
))]
async fn get_storage(
    bus: State,
    rights: Rights,
    LastSegment(id): LastSegment,
) -> Result<Json<Storage>, Problem> {
    rights.on_gateway(Right::Read)?;
    Ok(Json(bus.catalog.storages.get(&id).await?))
}

/// Remove a storage.
///
/// Refused with 403 while it is the default, or a timeline has events on it.
#[utoipa::path(delete, path = "/storages/{id}", tag = "storages", params(IdPath), responses(
    (status = 204, description = "Removed."),
    (status = 404, description = "No such storage."),
))]
async fn delete_storage(
    bus: State,
    rights: Rights,
    LastSegment(id): LastSegment,
) -> Result<StatusCode, Problem> {
    let old = bus.catalog.storages.delete(&id, &rights).await?;
    let entry = AuditEntry::new(Resource::Storage, id, Some(&old), None);
    bus.audit.record(&rights, entry).await;
    Ok(StatusCode::NO_CONTENT)
}

/// Choose the storage of new event types.
#[utoipa::path(put, path = "/storages/default/{id}", tag = "storages", params(IdPath), responses(
    (status = 200, description = "It is now the only default. Event types stay where they are.", body = Storage),
    (status = 404, description = "No such storage."),
))]
async fn set_default_storage(
    bus: State,
    rights: Rights,
    LastSegment(id): LastSegment,
) -> Result<Json<Storage>, Problem> {
    let old = bus.catalog.storages.make_default(&id, &rights).await?;
    let new = Storage {
        default: true,
        ..old.clone()
    };
    let entry = AuditEntry::new(Resource::Storage, id, Some(&old), Some(&new));
    bus.audit.record(&rights, entry).await;
    Ok(Json(new))
}

/// List an event type's timelines.
#[utoipa::path(get, path = "/event-types/{name}/timelines", tag = "storages", params(NamePath), responses(
    (status = 200, description = "By order, those that are cleaned up included.", body = Vec<TimelineView>),
    (status = 404, description = "No such event type."),
))]
async fn list_timelines(
    bus: State,
    rights: Rights,
    Named(name): Named,
) -> Result<Json<Vec<TimelineView>>, Problem> {
    rights.on_gateway(Right::Read)?;
    Ok(Json(bus.catalog.timelines(&name).await?))
}

/// Move an event type to a storage.
///
/// New events go there. Streams carry on, and older events stay readable for their retention time.
#[utoipa::path(post, path = "/event-types/{name}/timelines", tag = "storages", params(NamePath),
    request_body(content = TimelineDraft, example = json!({"storage_id": "default"})),
    responses(
        (status = 201, description = "The new timeline is active."),
        (status = 404, description = "No such event type."),
        (status = 409, description = "Another switch is under way."),
        (status = 422, description = "The storage is unknown, or the event type is compacted."),
    ),
)]
async fn create_timeline(
    bus: State,
    rights: Rights,
    Named(name): Named,
    Object(draft): Object<TimelineDraft>,
) -> Result<StatusCode, Problem> {
    let storage = draft.storage_id.as_deref();
    let id = bus
        .catalog
        .switcher
        .switch_timeline(&name, storage, &rights)
        .await?;
    // The switch stands, whether or not the store can still describe it.
    let timelines = bus.catalog.timelines(&name).await.unwrap_or_default();
    let new = timelines.iter().find(|timeline| timeline.id == id);
    let new = new.map_or(json!({"event_type": name, "storage_id": storage}), |new| {
        json!(new)
    });
    let entry = AuditEntry::new(Resource::Timeline, id, None, Some(&new));
    bus.audit.record(&rights, entry).await;
    Ok(StatusCode::CREATED)
}
