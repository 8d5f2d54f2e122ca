//! Copies of another site's subscriptions.

use axum::Json;
use rioni_api::{StandbyReport, StandbyRequest};
use rioni_bus::admin::{AuditEntry, Resource};
use rioni_model::rights::Rights;

use super::SubscriptionPath;
use crate::{State, extract::Object, problem::Problem};

/// Keep a standby in step.
///
/// For a relay. It creates or updates the copy of a source's subscription, under the same id, and moves its cursors past the
/// replicated events that the source's cursors have passed. Once the copy has been read, this changes nothing.
#[utoipa::path(put, path = "/subscriptions/{subscription_id}/standby", tag = "subscriptions", params(SubscriptionPath),
    request_body(content = StandbyRequest, example = json!({
        "subscription": {"owning_application": "billing", "event_types": ["order.placed"]},
        "created_at": "2024-03-15T09:41:27Z", "event_type": "order.placed", "source": "east", "origin": "east",
        "cursors": [{"partition": "0", "offset": "001-0001-000000000000000004"}],
    })),
    responses(
        (status = 200, description = "How far it has come.", body = StandbyReport, example = json!({"taken_over": false, "items": [{
            "partition": "0", "offset": "001-0001-000000000000000002", "progress": "in_step",
        }]})),
        (status = 404, description = "No such event type."),
        (status = 409, description = "A subscription that is no copy has its id, or its owner, group and event types."),
        (status = 422, description = "A rule is broken, or another of its event types does not exist."),
    ),
)]
pub async fn follow_subscription(
    bus: State,
    rights: Rights,
    id: SubscriptionPath,
    Object(request): Object<StandbyRequest>,
) -> Result<Json<StandbyReport>, Problem> {
    let (id, mut changed) = (id.subscription_id, None);
    let report = (bus
        .subscriptions
        .standbys
        .follow(id, request, &rights, &mut changed))
    .await;
    if let Some((old, new)) = changed {
        let entry = AuditEntry::new(Resource::Subscription, id, old.as_ref(), Some(&new));
        bus.audit.record(&rights, entry).await;
    }
    Ok(Json(report?))
}
