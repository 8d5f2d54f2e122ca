//! A reply whose `items` hold events. One that is not small goes out in chunks, as the client reads.

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use bytes::{Bytes, BytesMut};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use rioni_bus::subscription::{Items, SubscriptionError};

use crate::problem::Problem;

const CHUNK_BYTES: usize = 64 * 1024;

/// `more_members` is empty, or starts with a comma. A failure after the first chunk breaks the reply off.
pub async fn respond(
    groups: impl Stream<Item = Result<Items, SubscriptionError>> + Send + 'static,
    more_members: &str,
) -> Result<Response, Problem> {
    let mut has_items = false;
    let chunks = groups.map_ok(move |Items { items, reservation }| {
        let follows = has_items;
        has_items |= !items.is_empty();
        let bytes = items.iter().map(|item| item.bytes() + 1).sum();
        let pieces = items.into_iter().enumerate().flat_map(move |(at, item)| {
            let comma = (follows || at > 0).then(|| Bytes::from_static(b","));
            comma.into_iter().chain(item.into_pieces())
        });
        stream::iter(in_chunks(pieces, bytes).map(move |chunk| {
            let _held_until_the_last = &reservation;
            Ok::<_, SubscriptionError>(chunk)
        }))
    });
    let end = Bytes::from(format!("]{more_members}}}"));
    let mut chunks = chunks.try_flatten().chain(stream::iter([Ok(end)])).boxed();

    let json = [(header::CONTENT_TYPE, "application/json")];
    let mut start = BytesMut::from(r#"{"items":["#);
    let next = loop {
        match chunks.try_next().await? {
            Some(chunk) if start.len() + chunk.len() < CHUNK_BYTES => {
                start.extend_from_slice(&chunk)
            }
            Some(chunk) => break chunk,
            None => return Ok((json, start.freeze()).into_response()),
        }
    };
    let rest = chunks.inspect_err(|error| tracing::warn!(%error, "a reply is broken off"));
    let body = Body::from_stream(stream::iter([Ok(start.freeze()), Ok(next)]).chain(rest));
    Ok((json, body).into_response())
}

/// The chunks are copies, so one that waits in a connection does not keep a whole event in memory.
fn in_chunks(
    mut pieces: impl Iterator<Item = Bytes>,
    mut bytes: usize,
) -> impl Iterator<Item = Bytes> {
    let mut piece = Bytes::new();
    std::iter::from_fn(move || {
        let mut chunk = Vec::with_capacity(bytes.min(CHUNK_BYTES));
        bytes = bytes.saturating_sub(CHUNK_BYTES);
        while chunk.len() < CHUNK_BYTES {
            if piece.is_empty() {
                let Some(next) = pieces.next() else { break };
                piece = next;
            }
            let fitting = piece.len().min(CHUNK_BYTES - chunk.len());
            chunk.extend_from_slice(&piece.split_to(fitting));
        }
        (!chunk.is_empty()).then(|| chunk.into())
    })
}
