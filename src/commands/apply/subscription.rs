//! Applies one subscription. The server has no dry run for these, so its rules are run here.

use anyhow::ensure;
use reqwest::StatusCode;
use rioni_client::{Client, views::Subscription};
use rioni_model::{
    errors::Invalid,
    id::SubscriptionId,
    subscription::{
        delivery::credentials::GivenSecrets, draft::SubscriptionDraft, standby::STANDS_IN_FOR,
    },
};
use rioni_payload::filter::Filter;
use rioni_runtime::clock;
use rioni_terminal::{exit::BadInput, output};
use serde_json::json;

use super::{Action, Change, difference, event_type};

/// Where it started says nothing of where it is, so only its creation heeds these.
const OF_THE_START: [&str; 3] = ["read_from", "read_from_time", "initial_cursors"];

pub struct Plan {
    wanted: Subscription,
    change: Change,
    id: Option<String>,
}

/// What identifies it.
pub fn name(of: &Subscription) -> String {
    let mut event_types = of.event_types();
    event_types.sort_unstable();
    event_types.dedup();
    let group = Some(of.consumer_group()).filter(|group| !group.is_empty());
    format!(
        "{}/{} of {}",
        of.owning_application(),
        group.unwrap_or("default"),
        event_types.join(", ")
    )
}

pub async fn plan(
    client: &Client,
    mut wanted: Subscription,
    event_types: &[event_type::Plan],
) -> anyhow::Result<Plan> {
    let name = name(&wanted);
    let refused = |Invalid(cause)| BadInput(format!("{name}: {cause}"));
    draft(&wanted)?
        .create(SubscriptionId::random(), clock::now(), Filter::check)
        .map_err(refused)?;
    if wanted.json["logical_types"] == true {
        client.require_logical_types().await?;
    }
    let candidates = client.list_subscriptions(
        Some(wanted.owning_application()),
        wanted.event_types().first().copied(),
    );
    let found = candidates.await?.into_iter().find(|it| {
        self::name(it) == name && it.owning_application() == wanted.owning_application()
    });
    // Creating a queue or a webhook takes over the standby that stands in for it.
    let mode = wanted.delivery_mode();
    let found =
        found.filter(|it| mode.is_none() || it.json["annotations"][STANDS_IN_FOR].as_str() != mode);
    let Some(stored) = found else {
        for needed in wanted.event_types() {
            let is_planned = event_types.iter().any(|plan| plan.wanted.name() == needed);
            let exists = is_planned || client.event_type(needed).find().await?.is_some();
            ensure!(
                exists,
                BadInput(format!(
                    "{name}: the event type {needed} does not exist, and no file defines it"
                ))
            );
        }
        return Ok(Plan {
            wanted,
            change: Change::new("subscription", name.clone(), None),
            id: None,
        });
    };

    for member in OF_THE_START {
        wanted.json[member] = stored.json[member].clone();
    }
    // An update would keep these, though the file has dropped them.
    for (member, cleared) in [
        ("filter", json!("")),
        ("on_filter_failure", json!("skip")),
        ("logical_types", json!(false)),
        ("dead_letter_lifetime_seconds", json!(0)),
    ] {
        if wanted.json[member].is_null() && !stored.json[member].is_null() {
            wanted.json[member] = cleared;
        }
    }
    let has_lost_delivery = wanted.json["delivery"].is_null() && stored.delivery_mode().is_some();
    ensure!(
        !has_lost_delivery,
        BadInput(format!(
            "{name}: it has a delivery, which cannot be removed"
        ))
    );
    for (member, cleared) in [
        ("headers", json!({})),
        ("oauth2", json!({})),
        ("fields", json!([])),
    ] {
        let delivery = &mut wanted.json["delivery"];
        if !stored.json["delivery"][member].is_null()
            && delivery.is_object()
            && delivery[member].is_null()
        {
            delivery[member] = cleared;
        }
    }
    let old = serde_json::from_value(stored.json.clone())?;
    let new = draft(&wanted)?
        .update(&old, clock::now(), Filter::check)
        .map_err(refused)?;
    let mut differences = difference::between(&json!(old), &json!(new));
    if has_other_secrets(client, &stored, &wanted).await? {
        let [from, to] = ["the stored values", "other values"]
            .map(|text| json!({"delivery": {"credentials": text}}));
        differences.extend(difference::between(&from, &to));
    }
    Ok(Plan {
        wanted,
        change: Change::new("subscription", name.clone(), Some(differences)),
        id: Some(stored.id().to_owned()),
    })
}

/// Replies hide them, but creating a subscription that exists changes nothing, and says whether they differ.
async fn has_other_secrets(
    client: &Client,
    stored: &Subscription,
    wanted: &Subscription,
) -> anyhow::Result<bool> {
    if draft(wanted)?.secrets() == GivenSecrets::default() {
        return Ok(false);
    }
    let mut probe = Subscription {
        json: stored.json.clone(),
    };
    for member in ["headers", "oauth2"] {
        probe.json["delivery"][member] = wanted.json["delivery"][member].clone();
    }
    match client.post_subscription(&probe, |_| ()).await {
        Err(error) if error.status() == Some(StatusCode::CONFLICT) => Ok(true),
        found => Ok(found.map(|_| false)?),
    }
}

fn draft(wanted: &Subscription) -> Result<SubscriptionDraft, BadInput> {
    serde_path_to_error::deserialize(&wanted.json).map_err(|error| BadInput(error.to_string()))
}

impl Plan {
    pub async fn carry_out(mut self, client: &Client, dry_run: bool) -> anyhow::Result<Change> {
        match self.id {
            _ if dry_run || self.change.action == Action::None => {}
            Some(id) => output::warn_all(&client.subscription(&id).update(&self.wanted).await?),
            None => {
                let (created, is_new) =
                    client.post_subscription(&self.wanted, output::warn).await?;
                self.change.name += &format!(" ({})", created.id());
                self.change.secret = created.secret().map(str::to_owned);
                if is_new {
                    client.fix_start(&created).await?;
                }
            }
        }
        Ok(self.change)
    }
}
