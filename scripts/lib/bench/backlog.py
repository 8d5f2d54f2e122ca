"""Numbered events for the loads that Python drives, and the check that each came back once."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlencode

from harness import TIMEOUT_S, CheckError
from harness.client import JSON, Headers, begin_cursors, encode, exchange
from harness.node import Node

from . import publisher
from .orders import Orders
from .publisher import Post
from .sizes import PARTITIONS, READ_BATCH

NAME = "modes"
PATH = f"/event-types/{NAME}/events"
BATCH = 100
# An eid is this prefix followed by the event's number.
EID = "00000000-0000-4000-8000-"
NUMBER = re.compile(rb'"eid":"%s(\d{12})"' % EID.encode())

Event = dict[str, Any]


def batches(
    orders: Orders,
    count: int,
    convert: Callable[[Event], Event] = lambda event: event,
    size: int = BATCH,
) -> list[bytes]:
    """Encodes the batches ahead of the measurement, cycling through the sample's events."""
    templates = [
        encode(convert(e | {"metadata": e["metadata"] | {"eid": EID}})).split(
            EID.encode()
        )
        for e in orders.events
    ]
    events = [
        (b"%s%012d" % (EID.encode(), n)).join(templates[n % len(templates)])
        for n in range(count)
    ]
    return [b"[%s]" % b",".join(events[n : n + size]) for n in range(0, count, size)]


def fetch(
    connection: HTTPConnection, path: str, body: bytes | None, headers: Headers = JSON
) -> bytes:
    """Sends a POST, or a GET if there is no body. Parsing the reply would slow the load."""
    reply = exchange(connection, "POST" if body else "GET", path, body, headers)
    if reply.status != 200:
        raise CheckError(f"{path}: {reply.status} {reply.content[:500]!r}")
    return reply.content


def publish(node: Node, posts: list[Post]) -> None:
    publisher.send(node.port, publisher.requests(PATH, posts))


def read(node: Node, count: int, accept: str = "*/*", **query: str) -> bytes:
    """Returns the text of a low-level stream of the first `count` events."""
    headers = {"X-Nakadi-Cursors": begin_cursors(range(PARTITIONS)), "Accept": accept}
    limits = {"batch_limit": min(READ_BATCH, count), "stream_limit": count}
    path = f"{PATH}?{urlencode(limits | {'stream_timeout': TIMEOUT_S} | query)}"
    with node.connect() as connection:
        return fetch(connection, path, None, headers)


def require_once(texts: Iterable[bytes], numbers: Iterable[int]) -> None:
    found = [int(number) for text in texts for number in NUMBER.findall(text)]
    wanted, distinct = set(numbers), set(found)
    errors = {
        "lost": len(wanted - distinct),
        "duplicated": len(found) - len(distinct),
        "foreign": len(distinct - wanted),
    }
    if any(errors.values()):
        raise CheckError(f"of {len(wanted)} events: {errors}")


@contextmanager
def filled(node: Node, orders: Orders, count: int) -> Iterator[None]:
    with orders.event_type(node, NAME, PARTITIONS):
        publish(node, [(body, JSON) for body in batches(orders, count)])
        yield
