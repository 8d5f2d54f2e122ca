"""An honest client beside slow senders, streams that nobody reads, and idle connections."""

import asyncio
import json
import socket
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException

from bench.node import HOST, Node, encode
from bench.process import MIB

from .client import PATIENCE_S, Client, head, publish_head
from .flood import Finding

CONNECTIONS = 500
BODY_BYTES = 32 * MIB
STREAM_BYTES = 32 * MIB
SLOW_SENDERS = 64
NON_READERS = 50
BACKLOG_MIB = 24
# Slow senders are told from others only after three seconds.
SETTLE_S = 5.0
ROUNDS = 20
CURSORS = json.dumps([{"partition": "0", "offset": "BEGIN"}])


def _fill_backlog(node: Node) -> None:
    schema = {"type": "json_schema", "schema": "{}"}
    definition = {"name": "backlog", "owning_application": "overload"}
    fields = {"category": "undefined", "partition_count": 1, "schema": schema}
    node.call("POST", "/event-types", encode(definition | fields))
    batch = encode([{"filling": "x" * (MIB // 32)}] * 32)
    for _ in range(BACKLOG_MIB):
        node.call("POST", "/event-types/backlog/events", batch)


def _hog(node: Node, sent: bytes) -> socket.socket:
    hog = socket.create_connection((HOST, node.port), timeout=PATIENCE_S)
    # The node is free to refuse it.
    with suppress(OSError):
        hog.sendall(sent)
    return hog


def _reads(node: Node) -> bool:
    start, path = time.monotonic(), "/event-types/backlog/events?stream_limit=32"
    with closing(HTTPConnection(HOST, node.port, timeout=PATIENCE_S)) as connection:
        try:
            connection.request("GET", path, headers={"X-Nakadi-Cursors": CURSORS})
            events = connection.getresponse().read().count(b"filling")
        except (OSError, HTTPException):
            return False
    return events == 32 and time.monotonic() - start <= PATIENCE_S


async def run(node: Node, publish: bytes) -> AsyncIterator[Finding]:
    _fill_backlog(node)
    part = BODY_BYTES // SLOW_SENDERS
    slow = publish_head("orders", part + 1) + b" " * part
    line = "GET /event-types/backlog/events?batch_limit=1000"
    stream = head(line, f"X-Nakadi-Cursors: {CURSORS}")
    idle = [b"", b"GET /health HTTP/1.1\r\nHo"] * (CONNECTIONS // 2)
    with ExitStack() as hogs:
        # Each kind stays while the next is added.
        for name, openings in [
            ("streams that nobody reads", [stream] * NON_READERS),
            ("slow senders", [slow] * SLOW_SENDERS),
            ("idle connections", idle),
        ]:
            for sent in openings:
                hogs.enter_context(_hog(node, sent))
            await asyncio.sleep(SETTLE_S)
            published = read = 0
            for _ in range(ROUNDS):
                client = Client(node.port)
                published += (await client.send(publish)).useful
                client.hang_up()
                read += _reads(node)
            yield (
                (
                    f"beside {len(openings)} {name}: {published} of {ROUNDS} publishes "
                    f"and {read} of {ROUNDS} reads succeed, each on a new connection"
                ),
                published == read == ROUNDS,
            )
