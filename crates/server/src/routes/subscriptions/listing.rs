//! Listing subscriptions, by offset or by token.

use std::collections::BTreeSet;

use axum::{Json, extract::RawQuery};
use rioni_api::{
    EventTypeStats, Link, Links, ListedSubscription, SubscriptionPage, SubscriptionQuery,
};
use rioni_bus::subscription::{Operation, StatsDetail, SubscriptionError};
use rioni_model::{
    gateway::Feature, id::SubscriptionId, rights::Rights, subscription::Subscription,
};
use rioni_store::{PageStart, SubscriptionFilter};

use crate::{Bus, State, extract::Query, links::Paging, problem::Problem};

/// List subscriptions.
#[utoipa::path(get, path = "/subscriptions", tag = "subscriptions",
    params(SubscriptionQuery, Paging, ("event_type" = Option<Vec<String>>, Query, nullable = false, description = "Only those that have all of these. Repeat it, or join names with commas.")),
    responses((status = 200, description = "Newest first, unless paged by token.", body = SubscriptionPage)),
)]
pub async fn list_subscriptions(
    bus: State,
    rights: Rights,
    Query(query): Query<SubscriptionQuery>,
    Query(paging): Query<Paging>,
    RawQuery(raw): RawQuery,
) -> Result<Json<SubscriptionPage>, Problem> {
    let page = paging.page()?;
    let names = event_type_names(raw.as_deref().unwrap_or_default());
    let reader = query.reader.as_deref().map(str::parse).transpose();
    let reader = reader
        .map_err(|cause| Problem::bad_request(format!("The parameter reader is wrong: {cause}")))?;
    let by_token = page.offset == 0 && rights.gateway.has(Feature::TokenSubscriptionsIteration);
    let start = query
        .token
        .as_deref()
        .or(by_token.then_some("new"))
        .map_or(Ok(PageStart::Offset(page.offset)), token_start)?;

    let mut found = match names.iter().map(|name| name.parse()).collect() {
        Ok(event_types) => {
            let filter = SubscriptionFilter {
                owning_application: query.owning_application.clone(),
                reader,
                event_types,
            };
            bus.subscriptions
                .catalog
                .list(&filter, start, page.limit + 1)
                .await?
        }
        // No subscription has an event type with such a name.
        Err(_) => Vec::new(),
    };
    let more = found.len() as i64 > page.limit;
    found.truncate(page.limit as usize);
    let base = link_base(&query, &names);
    let links = match start {
        // Nakadi links on whenever the page is full.
        PageStart::Offset(_) => page.links(&base, found.len() as i64 == page.limit),
        PageStart::After(id) => {
            token_links(&base, page.limit, &found, (id != SubscriptionId::NIL, more))
        }
        PageStart::Before(_) => {
            found.reverse();
            token_links(&base, page.limit, &found, (more, true))
        }
    };

    let mut items = Vec::new();
    for subscription in found {
        let status = if query.show_status {
            status(&bus, &rights, subscription.id).await?
        } else {
            None
        };
        items.push(ListedSubscription {
            subscription,
            status,
        });
    }
    Ok(Json(SubscriptionPage { items, links }))
}

/// `None` where the caller could not ask for the stats, or the subscription has gone meanwhile.
async fn status(
    bus: &Bus,
    rights: &Rights,
    id: SubscriptionId,
) -> Result<Option<Vec<EventTypeStats>>, SubscriptionError> {
    match bus
        .subscriptions
        .access
        .get_for(id, rights, Operation::Stats)
        .await
    {
        Err(SubscriptionError::NoSuchSubscription(_) | SubscriptionError::Denied(_)) => Ok(None),
        found => bus
            .subscriptions
            .stats
            .partitions(&found?, StatsDetail::Assignment)
            .await
            .map(Some),
    }
}

fn event_type_names(query: &str) -> BTreeSet<String> {
    let values = form_urlencoded::parse(query.as_bytes()).filter(|(name, _)| name == "event_type");
    let lists = Vec::from_iter(values.map(|(_, list)| list)).join(",");
    let names = lists.split(',').map(str::trim);
    names
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect()
}

fn link_base(query: &SubscriptionQuery, event_types: &BTreeSet<String>) -> String {
    let mut pairs = form_urlencoded::Serializer::new(String::new());
    pairs.extend_pairs(event_types.iter().map(|name| ("event_type", name)));
    pairs.extend_pairs(query.reader.iter().map(|reader| ("reader", reader)));
    let owner = query.owning_application.as_ref();
    pairs.extend_pairs(owner.map(|owner| ("owning_application", owner)));
    pairs.extend_pairs(query.show_status.then_some(("show_status", "true")));
    let pairs = pairs.finish();
    let separator = if pairs.is_empty() { "" } else { "&" };
    format!("/subscriptions?{pairs}{separator}")
}

fn token_start(token: &str) -> Result<PageStart, Problem> {
    let start = match token.split_at_checked(1) {
        _ if token.eq_ignore_ascii_case("new") => Some(PageStart::After(SubscriptionId::NIL)),
        Some(("a", id)) => id.parse().ok().map(PageStart::After),
        Some(("b", id)) => id.parse().ok().map(PageStart::Before),
        _ => None,
    };
    start.ok_or_else(|| {
        Problem::bad_request("The parameter token is neither new nor one from a link.")
    })
}

fn token_links(
    base: &str,
    limit: i64,
    page: &[Subscription],
    (has_prev, has_next): (bool, bool),
) -> Links {
    let link = |direction, edge: &Subscription| Link {
        href: format!(
            "{base}token={direction}{}&limit={limit}",
            edge.id.0.simple()
        ),
    };
    let prev = page.first().filter(|_| has_prev).map(|it| link('b', it));
    let next = page.last().filter(|_| has_next).map(|it| link('a', it));
    Links { prev, next }
}
