"""Publishes the user's own events under the user's own schema."""

import json
from collections import Counter
from collections.abc import Iterable
from itertools import cycle, islice

from harness import MIB, CheckError
from harness.client import JSON, event_type
from harness.node import Node

from . import backlog, publisher
from .driver import Phase
from .figures import Row, alternate
from .orders import deleting
from .setup import Setup
from .sizes import PARTITIONS
from .stopwatch import Stopwatch, cpu_row, row
from .throughput import warm_broker
from .user_schema import split

EVENTS = b'"events":['


def _tally(events: Iterable[str]) -> Counter[str]:
    """Counts without regard to white space, which the node removes."""
    tally = Counter[str]()
    for text, times in Counter(events).items():
        tally[json.dumps(json.loads(text))] += times
    return tally


def _require_back(node: Node, sent: Counter[str]) -> None:
    lines = backlog.read(node, sent.total()).split(b"\n")
    back = _tally(
        event for line in lines for event in split(line.partition(EVENTS)[2].decode())
    )
    if back != sent or sum(node.event_counts(backlog.NAME)) != sent.total():
        lost = (sent - back).total()
        raise CheckError(f"the log differs from what was sent; {lost} events are lost")


def publish(setup: Setup) -> list[Row]:
    user = setup.user_schema
    assert user
    warm_broker(setup)
    mean_bytes = sum(map(len, user.events)) // len(user.events)
    size = max(1, min(backlog.BATCH, MIB // mean_bytes))
    # The work is bounded in bytes too, since an event may be a thousand times as large as an order.
    wanted = min(setup.sizes.variant, setup.sizes.user_bytes // mean_bytes)
    events = list(islice(cycle(user.events), max(wanted, len(user.events))))
    posts = [
        (b"[%s]" % b",".join(events[n : n + size]), JSON)
        for n in range(0, len(events), size)
    ]
    prepared = publisher.requests(backlog.PATH, posts)
    sent = _tally(event.decode() for event in events)
    schema = {"schema": {"type": "json_schema", "schema": user.schema}}
    definition = event_type(backlog.NAME, partition_count=PARTITIONS) | schema

    def run(node: Node) -> Phase:
        node.call("POST", "/event-types", definition)
        with deleting(node, [f"/event-types/{backlog.NAME}"]):
            # The first publish compiles the schema, so it is left out of the time.
            first, rest = prepared[:1], prepared[1:]
            if rest:
                publisher.send(node.port, first)
            watch = Stopwatch(setup, node.pid)
            publisher.send(node.port, rest or first)
            phase = watch.stop(len(events) - (size if rest else 0))
            _require_back(node, sent)
            return phase

    with setup.kafka_node() as node:
        for _ in range(setup.sizes.warm_ups):
            run(node)
        runs = alternate(setup.rounds, {"Rioni": lambda: run(node)})
    measure = (
        f"Publish under {user.name} ({len(user.schema.encode()):,} bytes), "
        f"events of {mean_bytes:,} bytes in batches of {size}"
    )
    return [row("schema", measure, runs), cpu_row("schema-cpu", measure, runs["Rioni"])]
