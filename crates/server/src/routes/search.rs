//! Finding events, and their publishers.

use std::time::Duration;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use rioni_api::{PublisherQuery, Publishers, SearchRequest, SearchResult};
use rioni_bus::catalog::filter_warnings;
use rioni_model::rights::Rights;
use tokio::{sync::Semaphore, time::timeout};

use super::NamePath;
use crate::{
    State,
    extract::{Named, Object, Query},
    layers::count_if_large,
    problem::Problem,
    warnings::Warnings,
};

/// Each holds its reply in memory.
static SEARCHES: Semaphore = Semaphore::const_new(8);
const WAIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Search events.
///
/// Events come in the order of their append, across partitions. Each call searches for about a second.
/// To go on, send the same filter with the reply's `rest`, until that is empty. Events that are published meanwhile are not searched.
#[utoipa::path(post, path = "/event-types/{name}/search", tag = "events", params(NamePath),
    request_body(content = SearchRequest, example = json!({"filter": "event.total > 100", "limit": 20})),
    responses(
        (status = 200, description = "What was found so far, which may be nothing.", body = SearchResult),
        (status = 404, description = "No such event type."),
        (status = 422, description = "The filter, the limit or a range is not valid."),
    ),
)]
pub async fn search_events(
    bus: State,
    rights: Rights,
    Named(name): Named,
    Object(request): Object<SearchRequest>,
) -> Result<Response, Problem> {
    let loaded = bus.streams.load_to_stream(&name, &rights).await?;
    let permit = timeout(WAIT_TIMEOUT, SEARCHES.acquire()).await;
    let _permit =
        permit.map_err(|_| Problem::overloaded("This node runs its limit of searches."))?;
    let filter = request.filter.clone();
    let result = bus.streams.search(&loaded, rights.clone(), request).await?;
    let warnings = filter_warnings(&bus.registry, filter.as_deref(), &[name], &rights).await;
    let response = (Warnings(warnings), Json(result)).into_response();
    Ok(count_if_large(&bus.settings.budget, response).await)
}

/// List who publishes.
///
/// The last 100 callers that have published to each event type within 30 days, of the types that you may view.
#[utoipa::path(get, path = "/publishers", tag = "event-types", params(PublisherQuery), responses(
    (status = 200, description = "The latest first.", body = Publishers),
    (status = 404, description = "No such event type."),
))]
pub async fn list_publishers(
    bus: State,
    rights: Rights,
    Query(query): Query<PublisherQuery>,
) -> Result<Json<Publishers>, Problem> {
    let name = query.event_type.as_deref().map(str::parse).transpose();
    let name = name
        .map_err(|cause| Problem::not_found(format!("The event type does not exist: {cause}.")))?;
    let items = bus.publisher.publishers(name.as_ref(), &rights).await?;
    Ok(Json(Publishers { items }))
}
