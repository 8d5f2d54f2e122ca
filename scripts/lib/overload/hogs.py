"""A normal client beside slow senders, streams that nobody reads, and idle connections."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from http.client import HTTPException

from harness import HOST, MIB
from harness.client import StatusError, begin_cursors, encode
from harness.node import Node
from harness.raw_http import head

from . import Finding
from .client import DEADLINE_S, LoadClient

CONNECTIONS = 500
BODY_BYTES = 32 * MIB
STREAM_BYTES = 32 * MIB
SLOW_SENDERS = 64
NON_READERS = 50
BACKLOG_MIB = 24
# A node takes three seconds to recognise a slow sender.
SETTLE_S = 5.0
ROUNDS = 20
FROM_BEGIN = f"X-Nakadi-Cursors: {begin_cursors([0])}"


def _fill_backlog(node: Node) -> None:
    node.create_event_type("backlog")
    batch = encode([{"filling": "x" * (MIB // 32)}] * 32)
    for _ in range(BACKLOG_MIB):
        node.call("POST", "/event-types/backlog/events", batch)


def _hog(node: Node, sent: bytes) -> socket.socket:
    hog = socket.create_connection((HOST, node.port), timeout=DEADLINE_S)
    # The node is free to refuse it.
    with suppress(OSError):
        hog.sendall(sent)
    return hog


def _reads(node: Node) -> bool:
    start, path = time.monotonic(), "/event-types/backlog/events?stream_limit=32"
    try:
        with node.stream(path, [0], DEADLINE_S) as reply:
            events = reply.read().count(b"filling")
    except (OSError, HTTPException, StatusError):
        return False
    return events == 32 and time.monotonic() - start <= DEADLINE_S


async def run(node: Node, publish: bytes) -> AsyncIterator[Finding]:
    _fill_backlog(node)
    part = BODY_BYTES // SLOW_SENDERS
    slow = head("POST /event-types/orders/events", json_length=part + 1) + b" " * part
    line = "GET /event-types/backlog/events?batch_limit=1000"
    stream = head(line, FROM_BEGIN)
    idle = [b"", b"GET /health HTTP/1.1\r\nHo"] * (CONNECTIONS // 2)
    with ExitStack() as hogs:
        # Each kind stays while the next is added.
        for name, requests in [
            ("streams that nobody reads", [stream] * NON_READERS),
            ("slow senders", [slow] * SLOW_SENDERS),
            ("idle connections", idle),
        ]:
            for sent in requests:
                hogs.enter_context(_hog(node, sent))
            await asyncio.sleep(SETTLE_S)
            published = read = 0
            for _ in range(ROUNDS):
                client = LoadClient(node.port)
                published += (await client.send(publish)).is_timely
                client.close()
                read += _reads(node)
            yield (
                (
                    f"beside {len(requests)} {name}: {published} of {ROUNDS} publishes "
                    f"and {read} of {ROUNDS} reads succeed, each on a new connection"
                ),
                published == read == ROUNDS,
            )
