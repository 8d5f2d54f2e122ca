"""What a client needs of a version of HTTP, and HTTP/1.1."""

import select
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage, HTTPSConnection, IncompleteRead
from ssl import SSLContext
from typing import Protocol

from harness import HOST
from harness.client import Headers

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
    """Without TLS, each request has a new connection. With it, that would cost too much CPU."""

    def __init__(self, port: int, tls: SSLContext | None) -> None:
        self._port, self._tls = port, tls
        self._idle: deque[HTTPConnection] = deque()

    @contextmanager
    def send(self, request: Request) -> Iterator[Response]:
        connection, is_read = self._connection(request.timeout), False

        def chunks() -> Iterator[bytes]:
            nonlocal is_read
            yield from iter(reply.read1, b"")
            if reply.length:
                raise IncompleteRead(b"", reply.length)
            is_read = True

        try:
            connection.sock.settimeout(request.timeout)
            connection.request(
                request.method, request.path, request.content, request.headers
            )
            with connection.getresponse() as reply:
                yield Response(reply.status, reply.headers, chunks())
        finally:
            if self._tls and is_read and connection.sock:
                self._idle.append(connection)
            else:
                connection.close()

    def _connection(self, timeout: float) -> HTTPConnection:
        with suppress(IndexError):
            while connection := self._idle.pop():
                # An idle connection is readable only if the node has closed it.
                closed = select.poll()
                closed.register(connection.sock, select.POLLIN)
                if not closed.poll(0):
                    return connection
                connection.close()
        timeout = max(timeout, MIN_CONNECT_S)
        connection = (
            HTTPSConnection(HOST, self._port, timeout=timeout, context=self._tls)
            if self._tls
            else HTTPConnection(HOST, self._port, timeout=timeout)
        )
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            raise NotSentError from error
        return connection
