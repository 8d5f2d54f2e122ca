"""What a client needs of a version of HTTP, and HTTP/1.1 with a connection for each request."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from http.client import HTTPMessage, HTTPResponse, IncompleteRead
from ssl import SSLContext
from typing import Protocol

from harness.client import Client, Headers

# A client that hangs up at once must still get through its handshake.
MIN_CONNECT_S = 1


class NotSentError(ConnectionError):
    """No part of the request has left."""


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    content: bytes | None
    headers: Headers
    # For each step, as on a socket.
    timeout: float


@dataclass(frozen=True)
class Response:
    status: int
    headers: HTTPMessage
    # Raises if the body is cut short.
    chunks: Iterator[bytes]


class Transport(Protocol):
    def send(self, request: Request) -> AbstractContextManager[Response]:
        """Leaving the block early hangs up."""


# Takes a port, and the context for TLS if that is on.
Connect = Callable[[int, SSLContext | None], Transport]


class Http1:
    def __init__(self, port: int, tls: SSLContext | None) -> None:
        self._client = Client(port, tls)

    @contextmanager
    def send(self, request: Request) -> Iterator[Response]:
        with self._client.connect(max(request.timeout, MIN_CONNECT_S)) as connection:
            try:
                connection.connect()
            except OSError as error:
                raise NotSentError from error
            connection.sock.settimeout(request.timeout)
            connection.request(
                request.method, request.path, request.content, request.headers
            )
            with connection.getresponse() as reply:
                yield Response(reply.status, reply.headers, _chunks(reply))


def _chunks(reply: HTTPResponse) -> Iterator[bytes]:
    yield from iter(reply.read1, b"")
    if reply.length:
        raise IncompleteRead(b"", reply.length)
