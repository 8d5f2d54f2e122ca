"""An HTTP proxy between a client and the server, which records requests and injects faults."""

import gzip
import json
import re
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler
from typing import Any

from . import HOST, TIMEOUT_S
from .client import encode
from .http_server import LoopbackServer

PUBLISH = r"POST /event-types/[^/]+/events"
STREAM = r"(GET|POST) /subscriptions/[^/]+/events"
COMMIT = r"POST /subscriptions/[^/]+/cursors"
REJECT = r"POST /subscriptions/[^/]+/reject"
LEAVE = r"DELETE /subscriptions/[^/]+/streams/[^/]+"
RECEIVE = r"POST /subscriptions/[^/]+/receive"
ACKS = r"POST /subscriptions/[^/]+/acks"
KEY = "idempotency-key"
HOP_HEADERS = {"connection", "content-length", "transfer-encoding", "keep-alive"}


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    @cached_property
    def json(self) -> Any:
        is_compressed = self.headers.get("content-encoding") == "gzip"
        return json.loads(gzip.decompress(self.body) if is_compressed else self.body)


@dataclass
class Request:
    method: str
    target: str
    # With names in lower case.
    headers: dict[str, str]
    body: bytes
    at: float = field(default_factory=time.monotonic)
    # None while it is under way, and if the client got no answer.
    answer: Answer | None = None
    ended_at: float = float("inf")

    def matches(self, route: str) -> bool:
        return bool(re.fullmatch(route, f"{self.method} {self.target.split('?')[0]}"))

    @property
    def status(self) -> int | None:
        return self.answer.status if self.answer else None

    @property
    def is_compressed(self) -> bool:
        return self.headers.get("content-encoding") == "gzip"

    @cached_property
    def plain_body(self) -> bytes:
        return gzip.decompress(self.body) if self.is_compressed else self.body

    @cached_property
    def json(self) -> Any:
        return json.loads(self.plain_body)

    def with_events(self, events: list[Any]) -> "Request":
        """A publish of other events, without the key."""
        headers = without(self.headers, KEY, "content-encoding")
        return Request(self.method, self.target, headers, encode(events))


Forward = Callable[[Request], Answer]
# Returns what the client gets. None closes its connection instead.
Fault = Callable[[Request, Forward], Answer | None]


def without(headers: dict[str, str], *names: str) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in names}


def lose_request(request: Request, forward: Forward) -> None:
    return None


def lose_reply(request: Request, forward: Forward) -> None:
    forward(request)


def problem(status: int, retry_after_s: int | None = None) -> Answer:
    body = {"title": "Injected", "status": status, "detail": f"injected {status}"}
    headers = {"content-type": "application/problem+json"}
    if retry_after_s is not None:
        headers["retry-after"] = str(retry_after_s)
    return Answer(status, encode(body), headers)


def reply(answer: Answer) -> Fault:
    return lambda request, forward: answer


class Proxy:
    def __init__(self, server_port: int) -> None:
        self.server_port = server_port
        self.requests: list[Request] = []
        # The sockets of open streams, and whether each still gets its data.
        self.streams: dict[socket.socket, bool] = {}
        self._once: dict[str, deque[Fault]] = {}
        self._always: dict[str, Fault] = {}
        self._lock = threading.Lock()
        self._server = LoopbackServer(lambda *given: _Handler(self, *given))
        self.url = self._server.url

    def close(self) -> None:
        self._server.close()
        self.cut_streams()

    def inject(self, route: str, *faults: Fault) -> None:
        """Each of the route's next requests meets one of the faults."""
        with self._lock:
            self._once.setdefault(route, deque()).extend(faults)

    def intercept(self, route: str, fault: Fault) -> None:
        with self._lock:
            self._always[route] = fault

    def unused_faults(self) -> list[str]:
        return [route for route, faults in self._once.items() if faults]

    def seen(self, route: str, status: int | None = None) -> list[Request]:
        found = [each for each in list(self.requests) if each.matches(route)]
        return [each for each in found if status in (None, each.status)]

    def cut_streams(self) -> None:
        for client in list(self.streams):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def silence_streams(self) -> None:
        """As after a firewall has dropped its state: neither end is told."""
        self.streams.update(dict.fromkeys(self.streams, False))

    def admit(self, request: Request) -> Fault | None:
        with self._lock:
            self.requests.append(request)
            for route, faults in self._once.items():
                if faults and request.matches(route):
                    return faults.popleft()
            standing = self._always.items()
            return next((f for route, f in standing if request.matches(route)), None)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, proxy: Proxy, *given: Any) -> None:
        self.proxy = proxy
        super().__init__(*given)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self._read_body()
        request = Request(self.command, self.path, without(headers, *HOP_HEADERS), body)
        fault = self.proxy.admit(request)
        answer = None
        # A server that is down shows to the client as a broken connection.
        with suppress(OSError, HTTPException):
            if fault:
                answer = fault(request, self._forward)
            elif request.matches(STREAM):
                self._relay_stream(request)
            else:
                answer = self._forward(request)
        request.ended_at = time.monotonic()
        if answer is None:
            self.close_connection = True
            return
        request.answer = answer
        self.send_response_only(answer.status)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        if answer.status != 204:
            self.send_header("content-length", str(len(answer.body)))
        self.end_headers()
        self.wfile.write(answer.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _read_body(self) -> bytes:
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _send(self, request: Request) -> closing[HTTPConnection]:
        server = HTTPConnection(HOST, self.proxy.server_port, timeout=TIMEOUT_S)
        headers = request.headers | {"connection": "close"}
        server.request(request.method, request.target, request.body or None, headers)
        return closing(server)

    def _await_server(self, server: socket.socket) -> None:
        """Raises if the client hangs up first, so that the server learns of it too."""
        poller = select.poll()
        poller.register(server, select.POLLIN)
        poller.register(self.connection, select.POLLIN)
        if self.connection.fileno() in dict(poller.poll()):
            raise ConnectionResetError

    def _forward(self, request: Request) -> Answer:
        with self._send(request) as server:
            self._await_server(server.sock)
            answer = server.getresponse()
            headers = {name.lower(): value for name, value in answer.getheaders()}
            return Answer(answer.status, answer.read(), without(headers, *HOP_HEADERS))

    def _relay_stream(self, request: Request) -> None:
        streams = self.proxy.streams
        with self._send(request) as server:
            streams[self.connection] = True
            try:
                while True:
                    self._await_server(server.sock)
                    data = server.sock.recv(65536)
                    if not streams[self.connection]:
                        self.connection.recv(1)
                        return
                    if not data:
                        return
                    if request.answer is None:
                        request.answer = Answer(int(data.split(maxsplit=2)[1]))
                    self.connection.sendall(data)
            finally:
                del streams[self.connection]
