//! The body and headers of a webhook's request.

use uuid::Uuid;

use crate::{
    model::{
        cloud_events, sha256_hex,
        subscription::delivery::{Format, Webhook},
    },
    subscription::leases::Leased,
    webhook::Message,
};

/// The events are of one partition, and there is at least one.
pub fn compose(subscription: Uuid, webhook: &Webhook, events: &[Leased]) -> Message {
    let (first, last) = (&events[0], &events[events.len() - 1]);
    let is_batch = webhook.batch_limit > 1;
    let of_type = |media_type: &str, parts: Vec<Vec<u8>>| {
        let joined = parts.join(&b',');
        let body = if is_batch {
            [&b"["[..], &joined, b"]"].concat()
        } else {
            joined
        };
        (
            vec![("content-type".to_owned(), media_type.to_owned())],
            body,
        )
    };
    let structured =
        |event: &Leased| cloud_events::structured(event.text.as_bytes(), &event.origin());
    let (mut headers, body) = match webhook.format {
        Format::Plain => of_type(
            "application/json",
            events
                .iter()
                .map(|event| event.text.clone().into_bytes())
                .collect(),
        ),
        Format::Structured if is_batch => of_type(
            cloud_events::BATCH_MEDIA_TYPE,
            events.iter().map(structured).collect(),
        ),
        Format::Structured => of_type(cloud_events::STRUCTURED_MEDIA_TYPE, vec![structured(first)]),
        Format::Binary => cloud_events::binary(first.text.as_bytes(), &first.origin()),
    };
    let own = [
        ("x-rioni-subscription", subscription.to_string()),
        ("x-rioni-event-type", first.entry.key.event_type.to_string()),
        ("x-rioni-partition", first.entry.key.partition.to_string()),
        ("x-rioni-offset", last.entry.position.to_string()),
        ("x-rioni-attempt", first.entry.attempts.to_string()),
    ];
    headers.extend(own.map(|(name, value)| (name.to_owned(), value)));
    // Of the numbers and not the offsets, so that a receiver does not take a rewind for a retry.
    let numbers = Vec::from_iter(events.iter().map(|event| event.entry.number));
    let id = format!(
        "msg_{}",
        &sha256_hex(&format!("{subscription}{numbers:?}"))[..32]
    );
    Message { id, headers, body }
}
