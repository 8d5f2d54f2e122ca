//! What the caller may do, so that a page need not offer what would be refused.

use axum::Json;
use rioni_api::Permissions;
use rioni_bus::subscription::Operation;
use rioni_model::{
    quoted,
    rights::{Denied, Right, Rights},
};

use super::{NamePath, subscriptions::SubscriptionPath};
use crate::{Bus, State, extract::Named, policy::Access, problem::Problem};

fn verdict(
    bus: &Bus,
    rights: &Rights,
    access: Access,
    by_rights: Result<(), Denied>,
) -> Result<(), String> {
    let caller = bus
        .settings
        .authentication
        .as_ref()
        .zip(rights.caller.identity());
    match caller
        .and_then(|(authentication, identity)| authentication.missing_scope(identity, access))
    {
        Some(scope) => Err(format!("The token lacks the scope {}.", quoted(scope))),
        None => by_rights.map_err(|denied| denied.to_string()),
    }
}

/// Ask what you may do with an event type.
///
/// The actions are `view`, `read`, `publish`, `update`, `repartition` and `delete`.
#[utoipa::path(get, path = "/event-types/{name}/permissions", tag = "event-types", params(NamePath), responses(
    (status = 200, description = "By rights, scopes, the blacklist and features. A request may still be refused for what it asks.", body = Permissions),
    (status = 404, description = "No such event type."),
))]
pub async fn get_event_type_permissions(
    bus: State,
    rights: Rights,
    Named(name): Named,
) -> Result<Json<Permissions>, Problem> {
    let of = bus.registry.get(&name).await?.event_type;
    let holds = |right| rights.on_event_type(&of, right);
    let to_read = rights
        .not_blocked_from_consuming(std::slice::from_ref(&name))
        .and(holds(Right::Read));
    let to_publish = rights
        .not_blocked_from_publishing(&name)
        .and(rights.to_publish(&of));
    let mut permissions = Permissions::default();
    for (action, access, by_rights) in [
        ("view", Access::AnyToken, holds(Right::View)),
        ("read", Access::ReadScope, to_read),
        ("publish", Access::WriteScope, to_publish),
        (
            "update",
            Access::EventTypeScope,
            rights.not_read_only().and(holds(Right::Admin)),
        ),
        (
            "repartition",
            Access::EventTypeScope,
            rights.not_read_only().and(rights.on_gateway(Right::Write)),
        ),
        ("delete", Access::ConfigScope, rights.to_delete(&of)),
    ] {
        permissions.add(action, verdict(&bus, &rights, access, by_rights));
    }
    Ok(Json(permissions))
}

/// Ask what you may do with a subscription.
///
/// The actions are `view`, `consume`, `reset`, `manage`, `read_dead_letters`, `manage_dead_letters` and `take_over`.
/// `manage` covers updating and deleting it, and pausing, resuming and testing a webhook.
#[utoipa::path(get, path = "/subscriptions/{subscription_id}/permissions", tag = "subscriptions", params(SubscriptionPath), responses(
    (status = 200, description = "By rights, the blacklist and features. A request may still be refused for what it asks.", body = Permissions),
    (status = 404, description = "No such subscription."),
))]
pub async fn get_subscription_permissions(
    bus: State,
    rights: Rights,
    path: SubscriptionPath,
) -> Result<Json<Permissions>, Problem> {
    let access = &bus.subscriptions.access;
    let subscription = access.get(path.subscription_id).await?;
    let mut permissions = Permissions::default();
    for (action, operations) in [
        ("view", &[Operation::Stats][..]),
        ("consume", &[Operation::Stream]),
        ("reset", &[Operation::Reset]),
        ("manage", &[Operation::Manage]),
        ("read_dead_letters", &[Operation::ReadDeadLetters]),
        ("manage_dead_letters", &[Operation::ManageDeadLetters]),
        ("take_over", &[Operation::Manage, Operation::SetUpDelivery]),
    ] {
        let is_change = matches!(operations[0], Operation::Manage);
        let mut refusal = rights.not_read_only().err().filter(|_| is_change);
        for operation in operations {
            refusal = refusal.or(access.refusal(&subscription, &rights, *operation).await?);
        }
        permissions.add(action, refusal.map_or(Ok(()), Err));
    }
    Ok(Json(permissions))
}
