"""A proxy to RIONI_URL that records what one program does, and can spoil its next requests."""

import contextlib
import http.client
import json
import os
import socket
import threading
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal
from urllib.parse import urlsplit

Fault = Literal["lost reply", "207", "503"]
FAULT_BODIES = {
    "207": [
        {
            "publishing_status": "failed",
            "step": "publishing",
            "detail": "the log failed",
        }
    ],
    "503": {"title": "Service Unavailable", "status": 503, "detail": "overload"},
}


@dataclass
class Exchange:
    method: str
    path: str
    idempotency_key: str | None
    body: bytes
    status: int = 0
    stream_id: str | None = None
    lines: list[Any] = field(default_factory=list)


class Proxy(ThreadingHTTPServer):
    def __init__(self, faults: list[Fault]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.faults = faults
        self.exchanges: list[Exchange] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Proxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self) -> None:
        self.close_connection = True
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        exchange = Exchange(
            self.command, self.path, self.headers["idempotency-key"], body
        )
        self.server.exchanges.append(exchange)
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault and fault in FAULT_BODIES:
            content = json.dumps(FAULT_BODIES[fault]).encode()
            self.send_head(
                int(fault),
                [
                    ("content-type", "application/json"),
                    ("content-length", str(len(content))),
                ],
            )
            self.wfile.write(content)
            return
        bus = http.client.HTTPConnection(urlsplit(os.environ["RIONI_URL"]).netloc)
        # Either side may hang up.
        with (
            contextlib.closing(bus),
            contextlib.suppress(OSError, http.client.IncompleteRead),
        ):
            bus.request(self.command, self.path, body, dict(self.headers))
            upstream = bus.sock
            reply = bus.getresponse()
            exchange.status = reply.status
            exchange.stream_id = reply.getheader("x-nakadi-streamid")
            if fault == "lost reply":
                return
            threading.Thread(
                target=self.pass_on_hangup, args=[upstream], daemon=True
            ).start()
            self.send_head(reply.status, reply.getheaders())
            self.send_body(reply, exchange)

    do_GET = do_POST = do_DELETE = forward

    def send_head(self, status: int, headers: list[tuple[str, str]]) -> None:
        self.send_response_only(status)
        for name, value in [*headers, ("connection", "close")]:
            self.send_header(name, value)
        self.end_headers()

    def send_body(self, reply: http.client.HTTPResponse, exchange: Exchange) -> None:
        gzip = (
            zlib.decompressobj(wbits=31)
            if reply.getheader("content-encoding")
            else None
        )
        rest = b""
        while data := reply.read1():
            self.wfile.write(
                b"%x\r\n%s\r\n" % (len(data), data) if reply.chunked else data
            )
            if exchange.stream_id:
                *lines, rest = (rest + (gzip.decompress(data) if gzip else data)).split(
                    b"\n"
                )
                exchange.lines += map(json.loads, lines)
        if reply.chunked:
            self.wfile.write(b"0\r\n\r\n")

    def pass_on_hangup(self, upstream: socket.socket) -> None:
        with contextlib.suppress(OSError):
            self.connection.recv(1)
        with contextlib.suppress(OSError):
            upstream.shutdown(socket.SHUT_RDWR)
