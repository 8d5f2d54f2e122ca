//! The reply that carries a stream of batches.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use rioni_bus::stream::sink::{Framing, Sink};
use tokio::time::sleep;
use tracing::Instrument;

use super::{Bus, event_source, server::Connection};

pub const MEDIA_TYPE: &str = "application/x-json-stream";

/// pyNakadi loses a batch that arrives in the same read as the head.
const PAUSE_AFTER_HEAD: Duration = Duration::from_millis(15);

/// The stream runs as a task of its own, since it may have to outlive its connection.
pub fn respond<Run>(
    bus: &Bus,
    connection: Connection,
    (framing, first_message): (Framing, Option<Bytes>),
    run: impl FnOnce(Sink) -> Run,
) -> Response
where
    Run: Future<Output = ()> + Send + 'static,
{
    // Only closing the connection frees what waits in it.
    let evicted = connection.activity().evicted.clone();
    let (sink, mut lines) = Sink::new(bus.streams.memory.account(evicted), framing);
    // Unboxed, the task would hold it twice: as captured, and as awaited.
    let stream = Box::pin(run(sink));
    let open = bus.traffic.open_stream();
    let task = async move {
        sleep(PAUSE_AFTER_HEAD).await;
        stream.await;
        drop(open);
        // pyNakadi misses the last chunk and waits for the socket to close.
        connection.close_unless_reused().await;
    };
    bus.tasks.spawn(task.in_current_span());
    let pieces = stream::poll_fn(move |context| lines.poll_recv(context))
        .flat_map(|chunk| stream::iter(chunk.into_pieces()));
    let chunks = stream::iter(first_message).chain(pieces);
    let body = Body::from_stream(chunks.map(Ok::<_, Infallible>));
    // nginx would otherwise hold batches back until its buffer is full.
    let unbuffered = [("x-accel-buffering", "no")];
    match framing {
        // Nakadi labels Avro so too.
        Framing::Lines | Framing::Avro => {
            ([(header::CONTENT_TYPE, MEDIA_TYPE)], unbuffered, body).into_response()
        }
        Framing::ServerSentEvents => (event_source::HEADERS, unbuffered, body).into_response(),
    }
}
