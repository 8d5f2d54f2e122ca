//! The AsyncAPI document.

use std::{collections::BTreeSet, time::Duration};

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use rioni_bus::catalog::AsyncApi;
use rioni_model::{
    event_type::EventType,
    name::EventTypeName,
    rights::{Right, Rights},
};
use rioni_runtime::blocking::off_thread;
use tokio::{sync::Semaphore, time::timeout};

use crate::{Bus, State, body, extract::Query, problem::Problem};

const MAX_BYTES: usize = 64 * 1024 * 1024;
const MAX_NAMES: usize = 100;
const PAGE: i64 = 100;
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// How many documents a node writes or sends at once.
static DOCUMENTS: Semaphore = Semaphore::const_new(2);

/// Describe event types in AsyncAPI 3.
///
/// Each event type that the caller may view is a channel, with its effective schema in draft 7.
#[utoipa::path(get, path = "/asyncapi.json", tag = "schemas",
    params(("event_type" = Option<Vec<String>>, Query, nullable = false, description = "Only these; at most 100.")),
    responses(
        (status = 200, description = "The document.", body = Object, example = json!({"asyncapi": "3.0.0"})),
        (status = 404, description = "No such event type."),
        (status = 422, description = "The document would be larger than 64 MiB."),
    ),
)]
pub async fn get_async_api_document(
    bus: State,
    rights: Rights,
    Query(query): Query<Vec<(String, String)>>,
) -> Result<Response, Problem> {
    let names = names(&query)?;
    let Ok(Ok(permit)) = timeout(LONGEST_WAIT, DOCUMENTS.acquire()).await else {
        return Err(Problem::unavailable(
            "This node is busy with other AsyncAPI documents.",
        ));
    };
    let document = if names.is_empty() {
        of_all(&bus, &rights).await?
    } else {
        let mut named = Vec::new();
        for name in &names {
            named.push(bus.catalog.get_for(name, &rights, Right::View).await?);
        }
        extend(AsyncApi::default(), named).await?
    };
    let text = off_thread(move || document.into_json()).await;
    let body = body::holding(text, permit);
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

fn names(query: &[(String, String)]) -> Result<BTreeSet<EventTypeName>, Problem> {
    let invalid = |cause| Problem::bad_query("event_type", cause);
    let given = query.iter().filter(|(key, _)| key == "event_type");
    let names: Result<BTreeSet<EventTypeName>, _> = given.map(|(_, name)| name.parse()).collect();
    match names {
        Ok(names) if names.len() <= MAX_NAMES => Ok(names),
        Ok(_) => Err(invalid(format!("more than {MAX_NAMES} names"))),
        Err(error) => Err(invalid(error.to_string())),
    }
}

async fn of_all(bus: &Bus, rights: &Rights) -> Result<AsyncApi, Problem> {
    let mut document = AsyncApi::default();
    let mut after = String::new();
    loop {
        let mut page = bus.catalog.list_after(&after, PAGE).await?;
        let Some(last) = page.last() else {
            return Ok(document);
        };
        after = last.name.to_string();
        page.retain(|event_type| rights.on_event_type(event_type, Right::View).is_ok());
        document = extend(document, page).await?;
    }
}

async fn extend(mut document: AsyncApi, event_types: Vec<EventType>) -> Result<AsyncApi, Problem> {
    off_thread(move || {
        for event_type in &event_types {
            document.add(event_type);
            if document.size_bytes() > MAX_BYTES {
                return Err(Problem::unprocessable(format!(
                    "The document would be larger than {MAX_BYTES} bytes: choose event types with ?event_type=NAME."
                )));
            }
        }
        Ok(document)
    })
    .await
}
