//! The gateway's administrators, blacklist and features.

use axum::{
    Json,
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use rioni_api::{Blacklist, Blocked, FeatureState, FeatureStates};
use rioni_bus::admin::{AuditEntry, Resource};
use rioni_model::{
    access::{Authorization, AuthorizationDraft},
    errors::FieldErrors,
    gateway::{BlacklistKind, Feature, blacklist_entry},
    rights::{Right, Rights},
};
use serde_json::json;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::policies::ANY_TOKEN;
use crate::{
    Bus, State,
    extract::{Object, segments},
    problem::Problem,
    router::Routes,
    warnings::Warnings,
};

pub fn add_to(routes: Routes) -> Routes {
    routes
        .route(ANY_TOKEN, routes!(get_admins, set_admins))
        .route(ANY_TOKEN, routes!(get_blacklist))
        .route(ANY_TOKEN, routes!(add_to_blacklist, remove_from_blacklist))
        .route(ANY_TOKEN, routes!(list_features, set_feature))
}

/// Get the gateway's administrators.
#[utoipa::path(get, path = "/settings/admins", tag = "settings", responses(
    (status = 200, description = "Each list ends with those given by `--admin`.", body = Authorization),
))]
async fn get_admins(rights: Rights) -> Result<Json<Authorization>, Problem> {
    rights.on_gateway(Right::Read)?;
    let mut lists = rights.gateway.admins.clone();
    for list in lists.lists_mut() {
        list.retain(|listed| !rights.static_rights.admins.contains(listed));
        list.extend(rights.static_rights.admins.iter().cloned());
    }
    Ok(Json(lists))
}

/// Replace the gateway's administrators.
#[utoipa::path(post, path = "/settings/admins", tag = "settings",
    request_body(content = Authorization, example = json!({
        "admins": [{"data_type": "team", "value": "platform"}],
        "readers": [{"data_type": "team", "value": "platform"}],
        "writers": [{"data_type": "team", "value": "platform"}],
    })),
    responses(
        (status = 200, description = "Replaced. Those given by `--admin` stay."),
        (status = 422, description = "A list is missing or empty, or has a duplicate."),
    ),
)]
async fn set_admins(
    bus: State,
    rights: Rights,
    Object(draft): Object<AuthorizationDraft>,
) -> Result<(), Problem> {
    rights.on_gateway(Right::Admin)?;
    rights.not_read_only()?;
    let mut errors = FieldErrors::default();
    let mut lists = draft.checked(&mut errors);
    errors.finish()?;
    // Sending back what GET showed must not make a flag's administrator outlive the flag.
    for list in lists.lists_mut() {
        list.retain(|listed| !rights.static_rights.admins.contains(listed));
    }
    let old = bus
        .registry
        .policy
        .change_gateway(&rights, Right::Admin, |gateway| {
            gateway.admins = lists.clone();
            Ok(())
        });
    let old = old.await?;
    let entry = AuditEntry::new(Resource::Admins, "-", Some(&old.admins), Some(&lists));
    bus.audit.record(&rights, entry).await;
    Ok(())
}

/// Get the blacklist.
#[utoipa::path(get, path = "/settings/blacklist", tag = "settings", responses(
    (status = 200, description = "Who and what is blocked.", body = Blacklist),
))]
async fn get_blacklist(rights: Rights) -> Result<Json<Blacklist>, Problem> {
    rights.on_gateway(Right::Read)?;
    let blocked = |event_types, apps| Blocked {
        event_types: rights.gateway.blocked(event_types),
        apps: rights.gateway.blocked(apps),
    };
    Ok(Json(Blacklist {
        consumers: blocked(BlacklistKind::ConsumerEventType, BlacklistKind::ConsumerApp),
        producers: blocked(BlacklistKind::ProducerEventType, BlacklistKind::ProducerApp),
    }))
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
struct EntryPath {
    /// What to block.
    #[param(inline, example = "PRODUCER_APP")]
    blacklist_type: BlacklistKind,
    /// An event type's name, or a caller's subject or client id. It need not exist.
    #[param(example = "billing")]
    name: String,
}

impl<S: Sync> FromRequestParts<S> for EntryPath {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let [kind, name] = <[String; 2]>::try_from(segments(parts).await?).unwrap_or_default();
        let blacklist_type = kind
            .parse()
            .map_err(|cause| Problem::bad_request(format!("The blacklist type {cause}.")))?;
        Ok(Self {
            blacklist_type,
            name,
        })
    }
}

/// Block a caller or an event type.
///
/// Open streams that it concerns end within seconds.
#[utoipa::path(put, path = "/settings/blacklist/{blacklist_type}/{name}", tag = "settings", params(EntryPath), responses(
    (status = 204, description = "Blocked."),
    (status = 422, description = "The blacklist is full, or the name is too long."),
))]
async fn add_to_blacklist(
    bus: State,
    rights: Rights,
    entry: EntryPath,
) -> Result<StatusCode, Problem> {
    set_blocked(&bus, &rights, entry, true).await
}

/// Unblock a caller or an event type.
#[utoipa::path(delete, path = "/settings/blacklist/{blacklist_type}/{name}", tag = "settings", params(EntryPath), responses(
    (status = 204, description = "Not blocked."),
))]
async fn remove_from_blacklist(
    bus: State,
    rights: Rights,
    entry: EntryPath,
) -> Result<StatusCode, Problem> {
    set_blocked(&bus, &rights, entry, false).await
}

async fn set_blocked(
    bus: &Bus,
    rights: &Rights,
    entry: EntryPath,
    blocked: bool,
) -> Result<StatusCode, Problem> {
    let (kind, name) = (entry.blacklist_type, entry.name);
    rights.on_gateway(Right::Write)?;
    let old = bus
        .registry
        .policy
        .change_gateway(rights, Right::Write, |gateway| {
            gateway.set_blocked(kind, &name, blocked)
        })
        .await?;
    let object = json!({"type": kind, "name": name});
    let previous = old.blocks(kind, &name).then_some(&object);
    let new = blocked.then_some(&object);
    if previous.or(new).is_some() {
        let id = blacklist_entry(kind, &name);
        let entry = AuditEntry::new(Resource::BlacklistEntry, id, previous, new);
        bus.audit.record(rights, entry).await;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// List the features.
#[utoipa::path(get, path = "/settings/features", tag = "settings", responses(
    (status = 200, description = "All of them.", body = FeatureStates),
))]
async fn list_features(rights: Rights) -> Result<(Warnings, Json<FeatureStates>), Problem> {
    rights.on_gateway(Right::Read)?;
    let items = Feature::ALL
        .iter()
        .map(|&feature| FeatureState {
            feature,
            enabled: rights.gateway.has(feature),
        })
        .collect();
    let idle = Feature::ALL.iter().filter(|it| it.why_idle().is_some());
    let idle = Vec::from_iter(idle.map(Feature::to_string)).join(", ");
    let warning = format!("these features have no effect: {idle}");
    Ok((Warnings(vec![warning]), Json(FeatureStates { items })))
}

/// Switch a feature on or off.
#[utoipa::path(post, path = "/settings/features", tag = "settings",
    request_body(content = FeatureState, example = json!({"feature": "audit_log_collection", "enabled": true})),
    responses((status = 204, description = "Switched.")),
)]
async fn set_feature(
    bus: State,
    rights: Rights,
    Object(new): Object<FeatureState>,
) -> Result<(StatusCode, Warnings, ()), Problem> {
    rights.on_gateway(Right::Write)?;
    let old = bus
        .registry
        .policy
        .change_gateway(&rights, Right::Write, |gateway| {
            gateway.set_feature(new.feature, new.enabled);
            Ok(())
        });
    let previous = FeatureState {
        enabled: old.await?.has(new.feature),
        ..new
    };
    let entry = AuditEntry::new(Resource::Feature, new.feature, Some(&previous), Some(&new));
    bus.audit.record(&rights, entry).await;
    let idle = new.feature.why_idle();
    let warning = idle.map(|why| format!("the feature {} has no effect: {why}", new.feature));
    let warnings = Warnings(Vec::from_iter(warning));
    Ok((StatusCode::NO_CONTENT, warnings, ()))
}
