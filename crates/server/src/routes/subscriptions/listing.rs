//! Listing subscriptions, by offset or by token, or by their health.

use std::collections::BTreeSet;

use axum::{Json, extract::RawQuery};
use rioni_api::{
    EventTypeStats, Link, Links, ListedSubscription, SubscriptionOrder, SubscriptionPage,
    SubscriptionQuery,
};
use rioni_bus::subscription::{Operation, RosterPage, RosterQuery, StatsDetail, SubscriptionError};
use rioni_model::{
    gateway::Feature,
    id::SubscriptionId,
    rights::Rights,
    subscription::{
        Subscription,
        health::{Health, HealthState},
    },
};
use rioni_store::{PageStart, SubscriptionFilter};

use crate::{
    Bus, State,
    extract::Query,
    links::{Page, Paging},
    problem::Problem,
};

const MAX_SEARCH_BYTES: usize = 1000;

/// List subscriptions.
#[utoipa::path(get, path = "/subscriptions", tag = "subscriptions",
    params(SubscriptionQuery, Paging, ("event_type" = Option<Vec<String>>, Query, nullable = false, description = "Only those that have all of these. Repeat it, or join names with commas.")),
    responses((status = 200, description = "Newest first, unless sorted otherwise or paged by token.", body = SubscriptionPage)),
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
    let states = query.state.iter().flat_map(|list| list.split(','));
    let states: Result<Vec<_>, _> = states.map(|state| state.trim().parse()).collect();
    let states = states.map_err(|cause| Problem::bad_query("state", cause))?;
    // No subscription has an event type whose name is not valid.
    let event_types = names
        .iter()
        .map(|name| name.parse().ok())
        .collect::<Option<_>>();
    let filter = event_types.map(|event_types| SubscriptionFilter {
        owning_application: query.owning_application.clone(),
        reader,
        event_types,
    });
    let base = link_base(&query, &names);
    let mut listed = match query.search.is_some() || query.state.is_some() || query.sort.is_some() {
        true => by_health(&bus, &rights, (&query, filter, states), (page, &base)).await?,
        false => from_store(&bus, &rights, (&query, filter), (page, &base)).await?,
    };
    for item in listed.items.iter_mut().filter(|_| query.show_status) {
        item.status = status(&bus, &rights, item.subscription.id).await?;
    }
    Ok(Json(listed))
}

fn item((subscription, health): (Subscription, Option<Health>)) -> ListedSubscription {
    ListedSubscription {
        subscription,
        status: None,
        health,
    }
}

async fn by_health(
    bus: &Bus,
    rights: &Rights,
    (query, filter, states): (
        &SubscriptionQuery,
        Option<SubscriptionFilter>,
        Vec<HealthState>,
    ),
    (page, base): (Page, &str),
) -> Result<SubscriptionPage, Problem> {
    if query.token.is_some() {
        return Err(Problem::bad_request(
            "The parameter token goes with none of search, state and sort: page by offset.",
        ));
    }
    let search = query.search.clone().unwrap_or_default();
    if search.len() > MAX_SEARCH_BYTES {
        return Err(Problem::bad_query(
            "search",
            format_args!("it has more than {MAX_SEARCH_BYTES} bytes"),
        ));
    }
    let mut found = RosterPage::default();
    if let Some(filter) = filter {
        let wanted = RosterQuery {
            filter,
            search,
            states,
            order: query.sort.unwrap_or(SubscriptionOrder::Newest),
            offset: page.offset as usize,
            limit: page.limit as usize,
        };
        found = bus.subscriptions.stats.search(wanted, rights).await?;
    }
    Ok(SubscriptionPage {
        items: found
            .items
            .into_iter()
            .map(|(one, health)| item((one, Some(health))))
            .collect(),
        total: Some(found.total),
        states: Some(found.states),
        links: page.links(base, page.offset + page.limit < found.total as i64),
    })
}

async fn from_store(
    bus: &Bus,
    rights: &Rights,
    (query, filter): (&SubscriptionQuery, Option<SubscriptionFilter>),
    (page, base): (Page, &str),
) -> Result<SubscriptionPage, Problem> {
    let by_token = page.offset == 0 && rights.gateway.has(Feature::TokenSubscriptionsIteration);
    let token = query.token.as_deref().or(by_token.then_some("new"));
    let start = token.map_or(Ok(PageStart::Offset(page.offset)), token_start)?;
    let mut found = match filter {
        Some(filter) => {
            (bus.subscriptions.catalog)
                .list(&filter, start, page.limit + 1)
                .await?
        }
        None => Vec::new(),
    };
    let more = found.len() as i64 > page.limit;
    found.truncate(page.limit as usize);
    let links = match start {
        // Nakadi links on whenever the page is full.
        PageStart::Offset(_) => page.links(base, found.len() as i64 == page.limit),
        PageStart::After(id) => {
            token_links(base, page.limit, &found, (id != SubscriptionId::NIL, more))
        }
        PageStart::Before(_) => {
            found.reverse();
            token_links(base, page.limit, &found, (more, true))
        }
    };
    let mut health = match query.show_health {
        true => bus.subscriptions.stats.health_of(&found, rights).await?,
        false => Vec::new(),
    }
    .into_iter();
    Ok(SubscriptionPage {
        items: found
            .into_iter()
            .map(|one| item((one, health.next())))
            .collect(),
        total: None,
        states: None,
        links,
    })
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
    pairs.extend_pairs(query.show_health.then_some(("show_health", "true")));
    pairs.extend_pairs(query.search.iter().map(|words| ("search", words)));
    pairs.extend_pairs(query.state.iter().map(|states| ("state", states)));
    pairs.extend_pairs(query.sort.map(|order| ("sort", order.text())));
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
