//! The reply that carries a stream of batches, and the limit on such replies.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Extension,
    body::Body,
    extract::FromRequestParts,
    http::{Method, header, request::Parts},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use rioni_bus::stream::sink::{Framing, Sink};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::sleep,
};
use tracing::Instrument;

use super::{Bus, RouterState, event_source, problem::Problem, server::Connection};

pub const MEDIA_TYPE: &str = "application/x-json-stream";

/// pyNakadi loses a batch that arrives in the same read as the head.
const PAUSE_AFTER_HEAD: Duration = Duration::from_millis(15);

/// Streams may take most connections, but not all: their own commits need some, as do publishers.
pub struct StreamSlots {
    pub limit: usize,
    free: Arc<Semaphore>,
}

/// Among a reply's extensions, it is held until the body has ended.
#[derive(Clone)]
pub struct StreamSlot {
    _permit: Arc<OwnedSemaphorePermit>,
}

impl StreamSlots {
    pub fn within(max_connections: usize) -> Self {
        let limit = (max_connections - max_connections.div_ceil(10)).max(1);
        let free = Arc::new(Semaphore::new(limit));
        Self { limit, free }
    }

    pub(super) fn take(&self) -> Result<StreamSlot, Problem> {
        let permit = self.free.clone().try_acquire_owned().map_err(|_| {
            Problem::overloaded(format!(
                "This node has its limit of {} streams and waiting workers; try again, or on another node.",
                self.limit
            ))
        })?;
        Ok(StreamSlot {
            _permit: Arc::new(permit),
        })
    }
}

/// A request for a stream, for which the node has room.
pub struct StreamStart {
    /// HEAD gets the checks and the headers of a GET, and must change nothing.
    pub is_head: bool,
    connection: Connection,
    slot: StreamSlot,
}

impl FromRequestParts<RouterState> for StreamStart {
    type Rejection = Problem;

    async fn from_request_parts(
        parts: &mut Parts,
        RouterState(bus): &RouterState,
    ) -> Result<Self, Problem> {
        let connection = parts.extensions.get::<Connection>().cloned();
        Ok(Self {
            is_head: parts.method == Method::HEAD,
            connection: connection.expect("the server adds it to every request"),
            slot: bus.settings.stream_slots.take()?,
        })
    }
}

impl StreamStart {
    pub fn head(self, bus: &Bus, framing: Framing) -> Response {
        self.respond(bus, (framing, None), |_| async {})
    }

    /// The stream runs as a task of its own, since it may have to outlive its connection.
    pub fn respond<Run: Future<Output = ()> + Send + 'static>(
        self,
        bus: &Bus,
        (framing, first_message): (Framing, Option<Bytes>),
        run: impl FnOnce(Sink) -> Run,
    ) -> Response {
        let connection = self.connection;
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
        let slot = (!self.is_head).then_some(Extension(self.slot));
        match framing {
            // Nakadi labels Avro so too.
            Framing::Batches(_) => {
                ([(header::CONTENT_TYPE, MEDIA_TYPE)], unbuffered, slot, body).into_response()
            }
            Framing::ServerSentEvents => {
                (event_source::HEADERS, unbuffered, slot, body).into_response()
            }
        }
    }
}
