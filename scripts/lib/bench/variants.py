"""Compares keys, CloudEvents, filters and Server-Sent Events with plain publishing or reading."""

import re
import statistics
from collections.abc import Callable
from functools import partial
from uuid import uuid4

from harness import CheckError
from harness.client import JSON, Headers, exchange
from harness.node import Node

from . import backlog, publisher
from .backlog import NAME, Event
from .driver import Phase
from .figures import Row, alternate
from .orders import sample
from .publisher import Post
from .setup import Setup
from .sizes import PARTITIONS
from .stopwatch import Stopwatch, cpu_row, row
from .throughput import warm_broker

SSE = "text/event-stream"
KEY = "Idempotency-Key"
ECHOED_KEY = re.compile(rb"\r\nidempotency-key: *(\S+)", re.IGNORECASE)


def _run_rounds(
    setup: Setup,
    name: str,
    measure: str,
    own: Callable[[], Phase],
    plain: Callable[[], Phase],
    least: float | None = None,
) -> list[Row]:
    for _ in range(setup.sizes.warm_ups):
        warm_broker(setup)
        plain()
        own()
    runs = alternate(setup.rounds, {name: own, "plain": plain})
    return [
        row(name, measure, runs, least),
        cpu_row(f"{name}-cpu", measure, runs[name]),
    ]


def _publish(setup: Setup, node: Node, posts: list[Post]) -> Phase:
    count = setup.sizes.variant
    prepared = publisher.requests(backlog.PATH, posts)
    with sample(setup).event_type(node, NAME, PARTITIONS):
        watch = Stopwatch(setup, node.pid)
        replies = publisher.send(node.port, prepared)
        phase = watch.stop(count)
        backlog.require_once([backlog.read(node, count)], range(count))
        if KEY in posts[0][1]:
            _require_distinct_keys(replies)
            _require_replay(node, *posts[0])
    return phase


def _require_distinct_keys(replies: list[bytes]) -> None:
    """A node echoes each key that it has honoured."""
    keys = {key for reply in replies for key in ECHOED_KEY.findall(reply)}
    if len(keys) != len(replies):
        raise CheckError(f"{len(replies)} batches were stored under {len(keys)} keys")


def _require_replay(node: Node, body: bytes, headers: Headers) -> None:
    """If the node ignored the keys, the figure would be too good."""
    with node.connect() as connection:
        reply = exchange(connection, "POST", backlog.PATH, body, headers)
    if reply.headers["Idempotent-Replayed"] != "true":
        raise CheckError("a repeated key was not recognised")


def _compare_publish(
    setup: Setup, name: str, measure: str, posts: Callable[[], list[Post]], least: float
) -> list[Row]:
    plain = [
        (body, JSON) for body in backlog.batches(sample(setup), setup.sizes.variant)
    ]
    with setup.kafka_node() as node:
        return _run_rounds(
            setup,
            name,
            measure,
            lambda: _publish(setup, node, posts()),
            partial(_publish, setup, node, plain),
            least,
        )


def keyed(setup: Setup) -> list[Row]:
    bodies = backlog.batches(sample(setup), setup.sizes.variant)

    def posts() -> list[Post]:
        return [(body, JSON | {KEY: str(uuid4())}) for body in bodies]

    measure = f"Publish with an Idempotency-Key, {publisher.IN_FLIGHT} batches of 100 in flight"
    return _compare_publish(setup, "keyed", measure, posts, 0.6)


def _cloud_event(event: Event) -> Event:
    return {
        "specversion": "1.0",
        "id": event["metadata"]["eid"],
        "source": "/bench",
        "type": NAME,
        "time": event["metadata"]["occurred_at"],
        "data": {key: value for key, value in event.items() if key != "metadata"},
    }


def cloudevents(setup: Setup) -> list[Row]:
    headers = {"Content-Type": "application/cloudevents-batch+json"}
    bodies = backlog.batches(sample(setup), setup.sizes.variant, _cloud_event)
    posts = [(body, headers) for body in bodies]
    measure = "Publish as CloudEvents, batches of 100"
    return _compare_publish(setup, "cloudevents", measure, lambda: posts, 0.75)


def _read(
    setup: Setup, node: Node, wanted: list[int], accept: str = "*/*", **query: str
) -> Phase:
    """The rate counts the events in the log, whether or not they are wanted."""
    watch = Stopwatch(setup, node.pid)
    text = backlog.read(node, len(wanted), accept, **query)
    phase = watch.stop(setup.sizes.variant)
    backlog.require_once([text], wanted)
    if (b"\ndata:" in b"\n" + text[:100_000]) != (accept == SSE):
        raise CheckError(f"the stream does not suit Accept: {accept}: {text[:200]!r}")
    return phase


def _compare_read(
    setup: Setup, name: str, measure: str, wanted: list[int], **how: str
) -> list[Row]:
    count = setup.sizes.variant
    with setup.kafka_node() as node, backlog.filled(node, sample(setup), count):
        own = partial(_read, setup, node, wanted, **how)
        return _run_rounds(
            setup, name, measure, own, partial(_read, setup, node, list(range(count)))
        )


def filtered(setup: Setup) -> list[Row]:
    totals = [event["total_amount"] for event in sample(setup).events]
    middle = int(statistics.median(totals))
    wanted = [n for n in range(setup.sizes.variant) if totals[n % len(totals)] > middle]
    measure = "Low-level read through a filter that passes half, counting all events"
    return _compare_read(
        setup, "filter", measure, wanted, filter=f"event.total_amount > {middle}"
    )


def server_sent(setup: Setup) -> list[Row]:
    measure = "Low-level read as Server-Sent Events, batches of 500"
    return _compare_read(
        setup, "sse", measure, list(range(setup.sizes.variant)), accept=SSE
    )
