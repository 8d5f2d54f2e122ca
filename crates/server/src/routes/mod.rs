//! The routes, each registered together with its part of the API document.

mod async_api;
mod avro_schemas;
mod cloud_events;
mod consumer_tag;
mod cursors;
mod dry_run;
mod event_types;
mod idempotency;
mod metrics;
mod publishing;
mod reading;
mod replica;
mod schemas;
mod settings;
mod status;
mod storages;
mod subscriptions;
mod version;

use std::sync::Arc;

use axum::{
    Extension, Router,
    http::{Method, StatusCode, Uri},
};
use rioni_model::{name::EventTypeName, quoted};
use utoipa::{IntoParams, OpenApi};
use utoipa_axum::{router::OpenApiRouter, routes};

use self::dry_run::DryRun;
use super::{Bus, document, problem::Problem, warnings};

pub fn router() -> Router<Arc<Bus>> {
    let (router, document) = OpenApiRouter::with_openapi(document::Frame::openapi())
        .routes(routes!(
            event_types::list_event_types,
            event_types::create_event_type
        ))
        .routes(routes!(
            event_types::get_event_type,
            event_types::update_event_type,
            event_types::delete_event_type
        ))
        .routes(routes!(event_types::set_partition_count))
        .routes(routes!(event_types::list_partition_strategies))
        .routes(routes!(event_types::list_enrichment_strategies))
        .routes(routes!(schemas::list_schemas, schemas::add_schema))
        .routes(routes!(schemas::get_schema))
        .routes(routes!(schemas::check_compatibility))
        .routes(routes!(schemas::get_effective_schema))
        .routes(routes!(avro_schemas::list_avro_schemas))
        .routes(routes!(avro_schemas::get_avro_schema))
        .routes(routes!(async_api::get_async_api_document))
        .routes(routes!(publishing::publish_events, reading::stream_events))
        .routes(routes!(publishing::delete_events))
        .routes(routes!(
            replica::get_replica_abilities,
            replica::replicate_records
        ))
        .routes(routes!(reading::list_partitions))
        .routes(routes!(reading::get_partition))
        .routes(routes!(cursors::measure_distances))
        .routes(routes!(cursors::measure_lag))
        .routes(routes!(cursors::shift_cursors))
        .merge(subscriptions::router())
        .merge(settings::router())
        .merge(storages::router())
        .routes(routes!(metrics::get_metrics))
        .routes(routes!(metrics::get_request_metrics))
        .routes(routes!(metrics::get_stream_metrics))
        .routes(routes!(version::get_version))
        .routes(routes!(status::get_health))
        .routes(routes!(status::get_readiness))
        .routes(routes!(status::get_api_document))
        .split_for_parts();
    let router = dry_run::refuse_where_unknown(router, &document);
    let router = warnings::warn_of_unknown_members(router, &document);
    let document = status::ApiDocument::new(&document::complete(document));
    router
        .merge(super::console::router())
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(Extension(document))
}

async fn no_route(uri: Uri) -> Problem {
    Problem::not_found(format!(
        "There is no route {}. /openapi.json lists them all.",
        quoted(uri.path())
    ))
}

async fn wrong_method(method: Method) -> Problem {
    Problem::new(
        StatusCode::METHOD_NOT_ALLOWED,
        format!("This route does not take {method}."),
    )
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it describes the placeholder in the API document")]
struct NamePath {
    /// The event type's name.
    #[param(value_type = String, example = "order.placed")]
    name: EventTypeName,
}
