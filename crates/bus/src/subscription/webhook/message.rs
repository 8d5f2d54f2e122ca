//! The body and headers of a webhook's request.

use bytes::Bytes;
use rioni_model::{
    id::SubscriptionId,
    sha256_hex,
    subscription::delivery::{Format, Webhook},
};
use rioni_payload::{Text, cloud_events};

use crate::{
    subscription::open_events::Leased,
    webhook::{Body, Message},
};

/// The events are of one partition, and there is at least one. `texts` are their JSON forms.
pub fn compose(
    subscription: SubscriptionId,
    webhook: &Webhook,
    events: &[Leased],
    texts: Vec<Text>,
) -> Message {
    let (first, last) = (&events[0], &events[events.len() - 1]);
    let is_batch = webhook.batch_limit > 1;
    let of_type = |media_type: &str, texts: Vec<Text>| {
        let headers = vec![("content-type".to_owned(), media_type.to_owned())];
        (headers, if is_batch { array(texts) } else { texts })
    };
    let structured = |(event, text): (&Leased, &Text)| {
        let outline = cloud_events::structured(text.outline(), &event.origin());
        text.with_outline(outline.into(), false)
    };
    let all_structured = || events.iter().zip(&texts).map(structured).collect();
    let (mut headers, parts) = match webhook.format {
        Format::Plain => of_type("application/json", texts),
        Format::Structured if is_batch => of_type(cloud_events::BATCH_MEDIA_TYPE, all_structured()),
        Format::Structured => of_type(cloud_events::STRUCTURED_MEDIA_TYPE, all_structured()),
        Format::Binary => {
            let (headers, outline) = cloud_events::binary(texts[0].outline(), &first.origin());
            (headers, vec![texts[0].with_outline(outline.into(), false)])
        }
    };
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
    let body = body(parts);
    Message { id, headers, body }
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
