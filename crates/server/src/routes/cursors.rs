//! Cursor arithmetic.

use axum::Json;
use rioni_api::{Distance, DistanceQuery, PartitionView, ShiftQuery};
use rioni_model::{
    cursor::Cursor,
    rights::{Right, Rights},
};

use super::NamePath;
use crate::{
    State,
    extract::{Array, Named},
    problem::Problem,
};

/// Measure distances between cursors.
#[utoipa::path(post, path = "/event-types/{name}/cursor-distances", tag = "partitions", params(NamePath),
    request_body(content = Vec<DistanceQuery>, example = json!([{
        "initial_cursor": {"partition": "0", "offset": "BEGIN"},
        "final_cursor": {"partition": "0", "offset": "001-0001-000000000000000004"},
    }])),
    responses(
        (status = 200, description = "In the order asked.", body = Vec<Distance>),
        (status = 404, description = "No such event type."),
        (status = 422, description = "A cursor is wrong."),
    ),
)]
pub async fn measure_distances(
    bus: State,
    rights: Rights,
    Named(name): Named,
    Array(queries): Array<DistanceQuery>,
) -> Result<Json<Vec<Distance>>, Problem> {
    let loaded = bus.registry.load_for(&name, &rights, Right::View).await?;
    for query in &queries {
        require_filled([&query.initial_cursor, &query.final_cursor])?;
    }
    Ok(Json(bus.streams.distances(&loaded, queries).await?))
}

/// Measure how far cursors lag behind the newest events.
#[utoipa::path(post, path = "/event-types/{name}/cursors-lag", tag = "partitions", params(NamePath),
    request_body(content = Vec<Cursor>, example = json!([{"partition": "0", "offset": "BEGIN"}])),
    responses(
        (status = 200, description = "In the order asked.", body = Vec<PartitionView>),
        (status = 404, description = "No such event type."),
        (status = 422, description = "A cursor is wrong."),
    ),
)]
pub async fn measure_lag(
    bus: State,
    rights: Rights,
    Named(name): Named,
    Array(cursors): Array<Cursor>,
) -> Result<Json<Vec<PartitionView>>, Problem> {
    let loaded = bus.registry.load_for(&name, &rights, Right::Read).await?;
    require_filled(&cursors)?;
    Ok(Json(bus.streams.lags(&loaded, &cursors).await?))
}

/// Move cursors forwards or backwards.
#[utoipa::path(post, path = "/event-types/{name}/shifted-cursors", tag = "partitions", params(NamePath),
    request_body(content = Vec<ShiftQuery>, example = json!([{"partition": "0", "offset": "BEGIN", "shift": 10}])),
    responses(
        (status = 200, description = "In the order asked.", body = Vec<Cursor>),
        (status = 404, description = "No such event type."),
        (status = 422, description = "A cursor is wrong, or a shift leads before the first event."),
    ),
)]
pub async fn shift_cursors(
    bus: State,
    rights: Rights,
    Named(name): Named,
    Array(queries): Array<ShiftQuery>,
) -> Result<Json<Vec<Cursor>>, Problem> {
    let loaded = bus.registry.load_for(&name, &rights, Right::Read).await?;
    require_filled(queries.iter().map(|query| &query.cursor))?;
    Ok(Json(bus.streams.shifted(&loaded, queries).await?))
}

/// Nakadi answers 400 for an empty field here, as for a missing one.
fn require_filled<'a>(cursors: impl IntoIterator<Item = &'a Cursor>) -> Result<(), Problem> {
    let is_blank = |cursor: &Cursor| cursor.partition.is_empty() || cursor.offset.is_empty();
    if cursors.into_iter().any(is_blank) {
        return Err(Problem::bad_request(
            "A cursor's partition and offset must not be empty.",
        ));
    }
    Ok(())
}
