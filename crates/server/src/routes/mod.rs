//! The routes, each registered with its policy and its part of the API document.

mod async_api;
mod avro_schemas;
mod cloud_events;
pub mod console;
mod consumer_tag;
mod cursors;
pub mod dry_run;
mod event_types;
mod idempotency;
mod if_match;
mod metrics;
mod permissions;
mod policies;
mod publishing;
mod reading;
mod replica;
mod schemas;
mod search;
mod settings;
mod status;
mod storages;
mod subscriptions;
mod tokens;

use rioni_model::name::EventTypeName;
use utoipa::IntoParams;
use utoipa_axum::routes;

pub use self::policies::UNKNOWN_PATH;
use self::{
    dry_run::DryRun,
    if_match::IfMatch,
    policies::{
        ANY_TOKEN, CONSUMER, EVENT_TYPE, EVENTS, LONG_POLL, PARTITIONS, PROBE, PRODUCER, PUBLIC,
        REPLICA,
    },
};
use crate::{
    policy::{IsStream, ReplySize},
    router::Routes,
};

pub fn all() -> Routes {
    let listing = EVENT_TYPE.reply(ReplySize::Listing);
    let routes = Routes::new()
        .route(
            listing,
            routes!(
                event_types::list_event_types,
                event_types::create_event_type
            ),
        )
        .route(
            EVENT_TYPE,
            routes!(
                event_types::get_event_type,
                event_types::update_event_type,
                event_types::delete_event_type
            ),
        )
        .route(EVENT_TYPE, routes!(event_types::set_partition_count))
        .route(ANY_TOKEN, routes!(permissions::get_event_type_permissions))
        .route(CONSUMER, routes!(permissions::get_subscription_permissions))
        .route(
            ANY_TOKEN.reply(ReplySize::Listing),
            routes!(search::list_publishers),
        )
        .route(LONG_POLL, routes!(search::search_events))
        .route(ANY_TOKEN, routes!(event_types::list_partition_strategies))
        .route(ANY_TOKEN, routes!(event_types::list_enrichment_strategies))
        .route(listing, routes!(schemas::list_schemas, schemas::add_schema))
        .route(EVENT_TYPE, routes!(schemas::get_schema))
        .route(EVENT_TYPE, routes!(schemas::check_compatibility))
        .route(EVENT_TYPE, routes!(schemas::get_effective_schema))
        .route(EVENT_TYPE, routes!(schemas::get_delivered_schema))
        .route(ANY_TOKEN, routes!(avro_schemas::list_avro_schemas))
        .route(ANY_TOKEN, routes!(avro_schemas::get_avro_schema))
        .route(ANY_TOKEN, routes!(async_api::get_async_api_document))
        .route(
            EVENTS.stream(IsStream::Yes),
            routes!(publishing::publish_events, reading::stream_events),
        )
        .route(PRODUCER, routes!(publishing::delete_events))
        .route(
            REPLICA,
            routes!(replica::get_replica_abilities, replica::replicate_records),
        )
        .route(PARTITIONS, routes!(reading::list_partitions))
        .route(PARTITIONS, routes!(reading::get_partition))
        .route(CONSUMER, routes!(cursors::measure_distances))
        .route(CONSUMER, routes!(cursors::measure_lag))
        .route(CONSUMER, routes!(cursors::shift_cursors))
        .route(
            ANY_TOKEN.reply(ReplySize::Uncounted),
            routes!(metrics::get_metrics),
        )
        .route(ANY_TOKEN, routes!(metrics::get_request_metrics))
        .route(ANY_TOKEN, routes!(metrics::get_stream_metrics))
        .route(ANY_TOKEN, routes!(status::get_version))
        .route(PROBE, routes!(status::get_health))
        .route(PROBE, routes!(status::get_readiness))
        .route(PUBLIC, routes!(status::get_api_document));
    let routes = subscriptions::add_to(routes);
    let routes = tokens::add_to(settings::add_to(routes));
    let routes = storages::add_to(routes);
    console::add_to(routes)
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it describes the placeholder in the API document")]
struct NamePath {
    /// The event type's name.
    #[param(value_type = String, example = "order.placed")]
    name: EventTypeName,
}
