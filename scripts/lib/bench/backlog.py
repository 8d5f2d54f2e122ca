"""Numbered events for the loads that Python drives, and the check that each came back once."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlencode

from . import BenchError
from .node import HOST, TIMEOUT_S, Node, encode
from .orders import Orders
from .sizes import PARTITIONS, READ_BATCH

NAME = "modes"
PATH = f"/event-types/{NAME}/events"
BATCH = 100
CONNECTIONS = 32
JSON = {"Content-Type": "application/json"}
# An eid is this, and then the event's number.
EID = "00000000-0000-4000-8000-"
NUMBER = re.compile(rb'"eid":"%s(\d{12})"' % EID.encode())

Event = dict[str, Any]
# A body and its headers.
Post = tuple[bytes, dict[str, str]]


def batches(
    orders: Orders, count: int, form: Callable[[Event], Event] = lambda event: event
) -> list[bytes]:
    """Made before any clock starts. Event n is the sample's event n, counting in a circle."""
    halves = [
        encode(form(e | {"metadata": e["metadata"] | {"eid": EID}})).split(EID.encode())
        for e in orders.events
    ]
    events = [
        (b"%s%012d" % (EID.encode(), n)).join(halves[n % len(halves)])
        for n in range(count)
    ]
    return [b"[%s]" % b",".join(events[n : n + BATCH]) for n in range(0, count, BATCH)]


def connect(node: Node) -> closing[HTTPConnection]:
    return closing(HTTPConnection(HOST, node.port, timeout=TIMEOUT_S))


def exchange(
    connection: HTTPConnection, path: str, body: bytes | None, headers: dict[str, str]
) -> bytes:
    """A POST, or without a body a GET. The reply is not parsed."""
    connection.request("POST" if body else "GET", path, body, headers)
    reply = connection.getresponse()
    text = reply.read()
    if reply.status != 200:
        raise BenchError(f"{path}: {reply.status} {text[:500]!r}")
    return text


def publish(node: Node, posts: list[Post]) -> None:
    def in_turn(first: int) -> None:
        with connect(node) as connection:
            for body, headers in posts[first::CONNECTIONS]:
                exchange(connection, PATH, body, headers)

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(in_turn, range(CONNECTIONS)))


def read(node: Node, count: int, accept: str = "*/*", **query: str) -> bytes:
    """The text of a low-level stream from the beginning, which ends after `count` events."""
    cursors = [{"partition": str(n), "offset": "BEGIN"} for n in range(PARTITIONS)]
    headers = {"X-Nakadi-Cursors": json.dumps(cursors), "Accept": accept}
    limits = {"batch_limit": min(READ_BATCH, count), "stream_limit": count}
    path = f"{PATH}?{urlencode(limits | {'stream_timeout': TIMEOUT_S} | query)}"
    with connect(node) as connection:
        return exchange(connection, path, None, headers)


def require_once(texts: Iterable[bytes], numbers: Iterable[int]) -> None:
    found = [int(number) for text in texts for number in NUMBER.findall(text)]
    wanted, distinct = set(numbers), set(found)
    faults = {
        "lost": len(wanted - distinct),
        "duplicated": len(found) - len(distinct),
        "foreign": len(distinct - wanted),
    }
    if any(faults.values()):
        raise BenchError(f"of {len(wanted)} events: {faults}")


@contextmanager
def filled(node: Node, orders: Orders, count: int) -> Iterator[None]:
    with orders.event_type(node, NAME, PARTITIONS):
        publish(node, [(body, JSON) for body in batches(orders, count)])
        yield
