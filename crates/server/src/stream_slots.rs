//! Streams may take most connections, but not all: their own commits need some, as do publishers.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{Method, request::Parts},
    response::Response,
};
use bytes::Bytes;
use rioni_bus::stream::sink::{Framing, Sink};
use rioni_metrics::Cause;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Bus, problem::Problem, server::Connection, streaming};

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
            let detail = format!(
                "This node has its limit of {} streams and waiting workers; try again, or on another node.",
                self.limit
            );
            Problem::unavailable(detail).caused_by(Cause::Overloaded)
        })?;
        Ok(StreamSlot {
            _permit: Arc::new(permit),
        })
    }
}

/// A request for a stream, for which the node has room.
pub struct Opening {
    /// HEAD gets the checks and the headers of a GET, and must change nothing.
    pub is_head: bool,
    connection: Connection,
    slot: StreamSlot,
}

impl FromRequestParts<Arc<Bus>> for Opening {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, bus: &Arc<Bus>) -> Result<Self, Problem> {
        let connection = parts.extensions.get::<Connection>().cloned();
        Ok(Self {
            is_head: parts.method == Method::HEAD,
            connection: connection.expect("the server adds it to every request"),
            slot: bus.settings.stream_slots.take()?,
        })
    }
}

impl Opening {
    pub fn respond<Run>(
        self,
        bus: &Bus,
        start: (Framing, Option<Bytes>),
        run: impl FnOnce(Sink) -> Run,
    ) -> Response
    where
        Run: Future<Output = ()> + Send + 'static,
    {
        let mut response = streaming::respond(bus, self.connection, start, run);
        response.extensions_mut().insert(self.slot);
        response
    }

    pub fn head(self, bus: &Bus, framing: Framing) -> Response {
        streaming::respond(bus, self.connection, (framing, None), |_| async {})
    }
}
