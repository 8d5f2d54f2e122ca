//! Checks the paths in a subscription's `delivery` against the event types that it is for.

use rioni_model::{
    event_type::{EventType, PartitionStrategy},
    partitioning::KeyPath,
    quoted,
    rights::{Right, Rights},
    schema_version::SchemaType,
    subscription::{
        Subscription,
        delivery::{Delivery, Ordering},
    },
};
use rioni_payload::{
    filter::{Declaration, Kinds, Step},
    schema::{Parsed, TypeSettings},
};
use rioni_runtime::blocking::off_thread;

use crate::registry::Registry;

/// This is advice, so it never fails.
pub async fn path_warnings(registry: &Registry, of: &Subscription, rights: &Rights) -> Vec<String> {
    let mut warnings = Vec::new();
    let Some(delivery) = of
        .delivery
        .as_ref()
        .filter(|delivery| !paths(delivery).is_empty())
    else {
        return warnings;
    };
    if delivery.ordering() == Ordering::Partition && delivery.scheduling().not_before.is_some() {
        warnings.push("with the ordering partition, an event that is not yet due holds up all later ones of its partition".to_owned());
    }
    for name in &of.event_types {
        if let Ok(loaded) = registry.load_for(name, rights, Right::View).await {
            let delivery = delivery.clone();
            let doubts = off_thread(move || doubts(&delivery, &loaded.event_type)).await;
            warnings.extend(
                doubts
                    .into_iter()
                    .map(|doubt| format!("on {}, {doubt}", quoted(name.as_str()))),
            );
        }
    }
    warnings
}

/// Each with the member that has it.
fn paths(delivery: &Delivery) -> Vec<(&'static str, &String)> {
    let scheduling = delivery.scheduling();
    let mut paths = Vec::from_iter(
        scheduling
            .ordering_key
            .iter()
            .map(|path| ("ordering_key", path)),
    );
    paths.extend(
        scheduling
            .not_before
            .iter()
            .map(|path| ("not_before", path)),
    );
    if let Delivery::Webhook(webhook) = delivery {
        paths.extend(webhook.fields.iter().flatten().map(|path| ("fields", path)));
    }
    paths
}

fn doubts(delivery: &Delivery, of: &EventType) -> Vec<String> {
    let mut doubts = Vec::new();
    if let Ok(schema) = Parsed::stored(&of.schema) {
        let mut outline = schema.outline(TypeSettings::of(of));
        for (member, path) in paths(delivery) {
            let (declared, enters_list) = declaration(path, |steps| outline.look_up(steps));
            let doubt = match declared {
                _ if enters_list && member != "fields" => {
                    "leads through an array, and so names no single value".to_owned()
                }
                Declaration::Missing {
                    nearest: Some(name),
                } => format!(
                    "the schema does not declare; did you mean {}?",
                    quoted(&name)
                ),
                Declaration::Missing { nearest: None } => "the schema does not declare".to_owned(),
                Declaration::Declared(kinds)
                    if member == "not_before"
                        && of.schema.kind == SchemaType::JsonSchema
                        && !kinds.meets(Kinds::STRING) =>
                {
                    format!("is {kinds}, so its events are parked; it must be a time in RFC 3339")
                }
                Declaration::Declared(_) | Declaration::Unknown => continue,
            };
            doubts.push(format!(
                "delivery.{member} has {}, which {doubt}",
                quoted(path)
            ));
        }
    }
    if let Some(key) =
        (delivery.scheduling().ordering_key.as_ref()).filter(|key| is_spread(key, of))
    {
        doubts.push(format!("events with the same {} may be in several partitions, and are in order only within each; partition by it with hash", quoted(key)));
    }
    doubts
}

/// Also whether the path leads through an array.
fn declaration(path: &str, mut look_up: impl FnMut(&[Step]) -> Declaration) -> (Declaration, bool) {
    let (mut steps, mut found) = (Vec::new(), Declaration::Unknown);
    for name in KeyPath::parse(path).segments() {
        if matches!(found, Declaration::Declared(kinds) if kinds.is_only(Kinds::LIST)) {
            steps.push(Step::Element);
        }
        steps.push(Step::Member(name.clone()));
        found = look_up(&steps);
        if !matches!(found, Declaration::Declared(_)) {
            break;
        }
    }
    (
        found,
        steps.iter().any(|step| matches!(step, Step::Element)),
    )
}

/// Nothing is known of how another's topic is partitioned.
fn is_spread(key: &str, of: &EventType) -> bool {
    let fields = of.partition_key_fields.iter();
    let paths = Vec::from_iter(fields.map(|field| KeyPath::of_partition_key(field, of.category)));
    let is_partition_key =
        of.partition_strategy == PartitionStrategy::Hash && paths == [KeyPath::parse(key)];
    of.partition_count > 1 && of.source.is_none() && !is_partition_key
}
