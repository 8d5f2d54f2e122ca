"""Keeps 32 requests in flight from one thread, at little more than the cost of the sockets.

A costly driver takes CPU from the fastest load most, and so flatters every ratio to that load.
"""

import selectors
import socket
from collections.abc import Sequence
from contextlib import ExitStack

from harness import HOST, TIMEOUT_S, CheckError
from harness.client import Headers
from harness.raw_http import LENGTH, head

IN_FLIGHT = 32

# A body and its headers.
Post = tuple[bytes, Headers]
# The head and the body, which stay apart so that no body is copied.
Request = tuple[bytes, bytes]


def requests(path: str, posts: Sequence[Post]) -> list[Request]:
    def start(body: bytes, headers: Headers) -> bytes:
        lines = (f"{name}: {value}" for name, value in headers.items())
        return head(f"POST {path}", *lines, f"Content-Length: {len(body)}")

    return [(start(body, headers), body) for body, headers in posts]


class _Connection:
    def __init__(self, link: socket.socket) -> None:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.setblocking(False)
        self._link = link
        self._reply = b""
        self.unsent: list[memoryview] = []

    def begin(self, request: Request) -> None:
        self._reply = b""
        self.unsent = [memoryview(part) for part in request]
        self.write()

    def write(self) -> None:
        try:
            sent = self._link.sendmsg(self.unsent)
        except BlockingIOError:
            return
        while self.unsent and sent >= len(self.unsent[0]):
            sent -= len(self.unsent.pop(0))
        if self.unsent:
            self.unsent[0] = self.unsent[0][sent:]

    def read(self) -> bytes | None:
        """Returns the reply once it is whole."""
        if not (more := self._link.recv(65536)):
            raise CheckError("the server closed a connection without a reply")
        self._reply += more
        start, has_head, body = self._reply.partition(b"\r\n\r\n")
        if not has_head:
            return None
        if length := LENGTH.search(start):
            if len(body) < int(length[1]):
                return None
        elif b"chunked" in start.lower() and not body.endswith(b"0\r\n\r\n"):
            return None
        if not start.startswith(b"HTTP/1.1 200"):
            status = start[9:12].decode()
            raise CheckError(f"a publish got {status}: {body[:500]!r}")
        return self._reply


def send(port: int, prepared: Sequence[Request]) -> list[bytes]:
    """Returns the replies, all 200. A connection takes the next request as soon as it is free."""
    waiting, replies = iter(prepared), list[bytes]()
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())

        def interest(connection: _Connection) -> int:
            writing = selectors.EVENT_WRITE if connection.unsent else 0
            return selectors.EVENT_READ | writing

        for _ in prepared[:IN_FLIGHT]:
            link = stack.enter_context(socket.create_connection((HOST, port)))
            connection = _Connection(link)
            connection.begin(next(waiting))
            selector.register(link, interest(connection), connection)
        while len(replies) < len(prepared):
            if not (ready := selector.select(TIMEOUT_S)):
                raise CheckError(f"no publish was answered for {TIMEOUT_S} s")
            for key, events in ready:
                connection = key.data
                if not events & selectors.EVENT_READ:
                    connection.write()
                elif reply := connection.read():
                    replies.append(reply)
                    if not (request := next(waiting, None)):
                        selector.unregister(key.fileobj)
                        continue
                    connection.begin(request)
                selector.modify(key.fileobj, interest(connection), connection)
    return replies
