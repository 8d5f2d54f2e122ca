"""HTTP/2, with all requests to a node on one connection.

It builds on h2, since httpx never resets a single request, which is how a client hangs up here.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.client import HTTPMessage
from queue import Empty, SimpleQueue
from ssl import SSLContext
from typing import cast

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError, StreamClosedError
from harness import HOST, CheckError

from .links import event_loop
from .transport import MIN_CONNECT_S, NotSentError, Request, Response

CONNECT_S = 5
# Normalizing would keep the token out of the header table, and compress it for each request.
CONFIGURATION = H2Configuration(
    header_encoding="latin-1",
    normalize_outbound_headers=False,
    validate_outbound_headers=False,
)


@dataclass
class _Exchange:
    unsent: bytes
    stream: int = 0
    received: SimpleQueue[events.Event | OSError] = field(default_factory=SimpleQueue)

    def next_event(self, timeout: float) -> events.Event:
        try:
            event = self.received.get(timeout=timeout)
        except Empty:
            raise TimeoutError from None
        if isinstance(event, OSError):
            raise event
        if isinstance(event, events.StreamReset):
            raise ConnectionResetError(event.error_code)
        return event

    def chunks(self, timeout: float) -> Iterator[bytes]:
        while isinstance(event := self.next_event(timeout), events.DataReceived):
            yield event.data


class _Connection(asyncio.Protocol):
    """Only the loop's thread calls its methods."""

    def __init__(self) -> None:
        self.is_closed = False
        self._h2 = H2Connection(CONFIGURATION)
        self._open: dict[int, _Exchange] = {}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._h2.initiate_connection()
        self._flush()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_closed = True
        while self._open:
            self._open.popitem()[1].received.put(ConnectionResetError(error))

    def data_received(self, data: bytes) -> None:
        try:
            happened = self._h2.receive_data(data)
        except ProtocolError:
            self._abort()
            return
        for event in happened:
            match event:
                case events.ResponseReceived() | events.DataReceived():
                    if exchange := self._open.get(event.stream_id):
                        exchange.received.put(event)
                case events.StreamEnded() | events.StreamReset():
                    if exchange := self._open.pop(event.stream_id, None):
                        exchange.received.put(event)
                case events.ConnectionTerminated():
                    # h2 takes no frame after a GOAWAY.
                    self._abort()
                    return
        for event in happened:
            if isinstance(event, events.DataReceived):
                size = event.flow_controlled_length
                self._h2.acknowledge_received_data(size, event.stream_id)
        self._flush()

    def begin(self, exchange: _Exchange, headers: list[tuple[str, str]]) -> None:
        if self.is_closed:
            exchange.received.put(NotSentError())
            return
        exchange.stream = self._h2.get_next_available_stream_id()
        self._open[exchange.stream] = exchange
        self._h2.send_headers(exchange.stream, headers, end_stream=not exchange.unsent)
        self._flush()

    def cancel(self, exchange: _Exchange) -> None:
        if self._open.pop(exchange.stream, None):
            self._h2.reset_stream(exchange.stream, ErrorCodes.CANCEL)
            self._flush()

    def _flush(self) -> None:
        for stream, exchange in self._open.items():
            while exchange.unsent and (room := self._room(stream)) > 0:
                part, exchange.unsent = exchange.unsent[:room], exchange.unsent[room:]
                self._h2.send_data(stream, part, end_stream=not exchange.unsent)
        if not self._transport.is_closing():
            self._transport.write(self._h2.data_to_send())

    def _room(self, stream: int) -> int:
        try:
            window = self._h2.local_flow_control_window(stream)
        except StreamClosedError:
            return 0
        return min(window, self._h2.max_outbound_frame_size)

    def _abort(self) -> None:
        self.connection_lost(None)
        self._transport.abort()


class Http2:
    def __init__(self, port: int, tls: SSLContext | None) -> None:
        """Without TLS, it speaks HTTP/2 with prior knowledge."""
        self._port, self._tls = port, tls
        self._connection: _Connection | None = None
        self._connecting = threading.Lock()
        if tls:
            tls.set_alpn_protocols(["h2"])

    @contextmanager
    def send(self, request: Request) -> Iterator[Response]:
        headers = [
            (":method", request.method),
            (":scheme", "https" if self._tls else "http"),
            (":authority", f"{HOST}:{self._port}"),
            (":path", request.path),
            *((name.lower(), value) for name, value in request.headers.items()),
        ]
        connection = self._connected(max(request.timeout, MIN_CONNECT_S))
        exchange = _Exchange(request.content or b"")
        event_loop().call_soon_threadsafe(connection.begin, exchange, headers)
        try:
            head = exchange.next_event(request.timeout)
            assert isinstance(head, events.ResponseReceived)
            fields = HTTPMessage()
            for name, value in head.headers:
                fields[str(name)] = str(value)
            status = int(fields[":status"])
            yield Response(status, fields, exchange.chunks(request.timeout))
        finally:
            event_loop().call_soon_threadsafe(connection.cancel, exchange)

    def _connected(self, timeout: float) -> _Connection:
        if not self._connecting.acquire(timeout=timeout):
            raise NotSentError
        try:
            if not self._connection or self._connection.is_closed:
                opening = asyncio.wait_for(self._open(), min(timeout, CONNECT_S))
                done = asyncio.run_coroutine_threadsafe(opening, event_loop())
                self._connection = done.result()
            return self._connection
        except OSError as error:
            raise NotSentError from error
        finally:
            self._connecting.release()

    async def _open(self) -> _Connection:
        transport, connection = await event_loop().create_connection(
            _Connection, HOST, self._port, ssl=self._tls
        )
        tls = transport.get_extra_info("ssl_object")
        if tls and tls.selected_alpn_protocol() != "h2":
            raise CheckError("a node does not offer HTTP/2")
        return connection
