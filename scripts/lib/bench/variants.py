"""Keys, CloudEvents, filters and Server-Sent Events, each beside the plain way under the same driver."""

import statistics
from collections.abc import Callable
from functools import partial
from uuid import uuid4

from harness import CheckError
from harness.client import JSON, Headers, exchange
from harness.node import Node

from . import backlog
from .backlog import NAME, Event, Post
from .driver import Phase
from .figures import Row, alternate
from .lab import Lab
from .orders import sample
from .sizes import PARTITIONS
from .stopwatch import Stopwatch, row

SSE = "text/event-stream"
KEY = "Idempotency-Key"


def _contest(
    lab: Lab,
    name: str,
    measure: str,
    own: Callable[[], Phase],
    plain: Callable[[], Phase],
) -> list[Row]:
    for _ in range(lab.sizes.warm_ups):
        own()
    return [row(name, measure, alternate(lab.rounds, {name: own, "plain": plain}))]


def _publish(lab: Lab, node: Node, posts: list[Post]) -> Phase:
    count = lab.sizes.variant
    with sample(lab).event_type(node, NAME, PARTITIONS):
        watch = Stopwatch(lab, node)
        backlog.publish(node, posts)
        phase = watch.stop(count)
        backlog.require_once([backlog.read(node, count)], range(count))
        if KEY in posts[0][1]:
            _require_replay(node, *posts[0])
    return phase


def _require_replay(node: Node, body: bytes, headers: Headers) -> None:
    """A bus that ignored the keys would flatter the figure."""
    with node.connect() as connection:
        reply = exchange(connection, "POST", backlog.PATH, body, headers)
    if reply.headers["Idempotent-Replayed"] != "true":
        raise CheckError("a repeated key was not recognised")


def _beside_plain_publish(
    lab: Lab, name: str, measure: str, posts: Callable[[], list[Post]]
) -> list[Row]:
    plain = [(body, JSON) for body in backlog.batches(sample(lab), lab.sizes.variant)]
    with lab.kafka_node() as node:
        return _contest(
            lab,
            name,
            measure,
            lambda: _publish(lab, node, posts()),
            partial(_publish, lab, node, plain),
        )


def keyed(lab: Lab) -> list[Row]:
    bodies = backlog.batches(sample(lab), lab.sizes.variant)

    def posts() -> list[Post]:
        return [(body, JSON | {KEY: str(uuid4())}) for body in bodies]

    measure = "Publish with an Idempotency-Key, batches of 100"
    return _beside_plain_publish(lab, "keyed", measure, posts)


def _cloud_event(event: Event) -> Event:
    return {
        "specversion": "1.0",
        "id": event["metadata"]["eid"],
        "source": "/bench",
        "type": NAME,
        "time": event["metadata"]["occurred_at"],
        "data": {key: value for key, value in event.items() if key != "metadata"},
    }


def cloudevents(lab: Lab) -> list[Row]:
    headers = {"Content-Type": "application/cloudevents-batch+json"}
    bodies = backlog.batches(sample(lab), lab.sizes.variant, _cloud_event)
    posts = [(body, headers) for body in bodies]
    measure = "Publish as CloudEvents, batches of 100"
    return _beside_plain_publish(lab, "cloudevents", measure, lambda: posts)


def _read(
    lab: Lab, node: Node, wanted: list[int], accept: str = "*/*", **query: str
) -> Phase:
    """The rate counts the events in the log, whether or not they are wanted."""
    watch = Stopwatch(lab, node)
    text = backlog.read(node, len(wanted), accept, **query)
    phase = watch.stop(lab.sizes.variant)
    backlog.require_once([text], wanted)
    if (b"\ndata:" in b"\n" + text[:100_000]) != (accept == SSE):
        raise CheckError(f"the stream does not suit Accept: {accept}: {text[:200]!r}")
    return phase


def _beside_plain_read(
    lab: Lab, name: str, measure: str, wanted: list[int], **how: str
) -> list[Row]:
    count = lab.sizes.variant
    with lab.kafka_node() as node, backlog.filled(node, sample(lab), count):
        own = partial(_read, lab, node, wanted, **how)
        return _contest(
            lab, name, measure, own, partial(_read, lab, node, list(range(count)))
        )


def filtered(lab: Lab) -> list[Row]:
    totals = [event["total_amount"] for event in sample(lab).events]
    middle = int(statistics.median(totals))
    wanted = [n for n in range(lab.sizes.variant) if totals[n % len(totals)] > middle]
    measure = "Low-level read through a filter that passes half, counting all events"
    return _beside_plain_read(
        lab, "filter", measure, wanted, filter=f"event.total_amount > {middle}"
    )


def server_sent(lab: Lab) -> list[Row]:
    measure = "Low-level read as Server-Sent Events, batches of 500"
    return _beside_plain_read(
        lab, "sse", measure, list(range(lab.sizes.variant)), accept=SSE
    )
