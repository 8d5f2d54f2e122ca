//! The body and headers of a webhook's request.

use bytes::Bytes;
use rioni_model::{
    cursor::Position,
    id::SubscriptionId,
    name::EventTypeName,
    sha256_hex,
    subscription::delivery::{Format, Webhook},
};
use rioni_payload::{
    Text,
    cloud_events::{self, Origin},
};
use rioni_runtime::clock;
use serde_json::json;
use uuid::Uuid;

use crate::{
    subscription::window::Leased,
    webhook::{Body, Message},
};

/// The events are of one partition, and there is at least one. `texts` are their JSON forms.
pub fn compose(
    subscription: SubscriptionId,
    webhook: &Webhook,
    events: &[Leased],
    origins: &[Origin],
    texts: Vec<Text>,
) -> Message {
    let (first, last) = (&events[0], &events[events.len() - 1]);
    let (mut headers, body) = content(webhook, origins, texts);
    let replay_of = origins.iter().map(|origin| origin.replay_of.as_ref());
    if let Some(name) = replay_of
        .reduce(|one, next| one.filter(|_| one == next))
        .flatten()
    {
        headers.push(("x-rioni-replay-of".to_owned(), name.to_string()));
    }
    let own = [
        ("x-rioni-subscription", subscription.to_string()),
        ("x-rioni-event-type", first.entry.key.event_type.to_string()),
        ("x-rioni-partition", first.entry.key.partition.to_string()),
        ("x-rioni-offset", last.entry.position.to_string()),
        ("x-rioni-attempt", first.entry.attempts.to_string()),
    ];
    headers.extend(own.map(|(name, value)| (name.to_owned(), value)));
    // The id hashes the open events' numbers, not their offsets, so that events sent again after a reset get a new id.
    let numbers = Vec::from_iter(events.iter().map(|event| event.entry.number));
    let id = format!(
        "msg_{}",
        &sha256_hex(&format!("{subscription}{numbers:?}"))[..32]
    );
    Message { id, headers, body }
}

/// A request with one event that no partition has.
pub fn compose_test(
    subscription: SubscriptionId,
    webhook: &Webhook,
    event_type: &EventTypeName,
) -> Message {
    let (eid, now) = (Uuid::new_v4(), clock::now());
    let event = json!({"metadata": {"eid": eid, "occurred_at": now, "event_type": event_type}, "test": true});
    let origin = Origin {
        event_type,
        partition: 0,
        position: Position {
            timeline: 1,
            offset: -1,
        },
        appended_at_ms: now.millis(),
        replay_of: None,
    };
    let (mut headers, body) = content(
        webhook,
        &[origin],
        vec![Text::Whole(event.to_string().into())],
    );
    let own = [
        ("x-rioni-subscription", subscription.to_string()),
        ("x-rioni-event-type", event_type.to_string()),
        ("x-rioni-attempt", "1".to_owned()),
        ("x-rioni-test", "true".to_owned()),
    ];
    headers.extend(own.map(|(name, value)| (name.to_owned(), value)));
    Message {
        id: format!("msg_{}", eid.simple()),
        headers,
        body,
    }
}

fn content(
    webhook: &Webhook,
    origins: &[Origin],
    texts: Vec<Text>,
) -> (Vec<(String, String)>, Body) {
    let is_batch = webhook.batch_limit > 1;
    let of_type = |media_type: &str, texts: Vec<Text>| {
        let headers = vec![("content-type".to_owned(), media_type.to_owned())];
        (headers, if is_batch { array(texts) } else { texts })
    };
    let all_structured = || {
        (origins.iter().zip(&texts))
            .map(|(origin, text)| text.to_cloud_event(origin))
            .collect()
    };
    let (headers, parts) = match webhook.format {
        Format::Plain => of_type("application/json", texts),
        Format::Structured if is_batch => of_type(cloud_events::BATCH_MEDIA_TYPE, all_structured()),
        Format::Structured => of_type(cloud_events::STRUCTURED_MEDIA_TYPE, all_structured()),
        Format::Binary => {
            let (headers, outline) = cloud_events::binary(texts[0].outline(), &origins[0]);
            (headers, vec![texts[0].with_outline(outline.into(), false)])
        }
    };
    (headers, body(parts))
}

fn array(texts: Vec<Text>) -> Vec<Text> {
    let sign = |sign: &'static str| Text::Whole(sign.into());
    let signs = ["["].into_iter().chain(std::iter::repeat(","));
    let items = signs.zip(texts).flat_map(|(lead, text)| [sign(lead), text]);
    items.chain([sign("]")]).collect()
}

fn body(parts: Vec<Text>) -> Body {
    if parts.iter().all(|part| matches!(part, Text::Whole(_))) {
        let pieces: Vec<Bytes> = parts.iter().map(Text::whole).collect();
        return Body::Whole(pieces.concat().into());
    }
    Body::Deferred {
        length: parts.iter().map(Text::len).sum(),
        pieces: Box::new(move || {
            Box::new(parts.clone().into_iter().flat_map(|part| part.pieces()))
        }),
    }
}
