"""One publish, and one read with commits, through Nakadi's API or the Strimzi Bridge's."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness import TIMEOUT_S, CheckError, wait_until
from harness.client import JSON, Client, encode, exchange
from harness.node import Node

from . import backlog, publisher
from .driver import Phase
from .gateway import Gateway, require_broker
from .orders import deleting, sample, subscriptions
from .setup import Setup
from .sizes import PARTITIONS, READ_BATCH
from .stopwatch import Stopwatch

EVENT = b'"eid":'
UNCOMMITTED_BATCHES = 32
BRIDGE_CALL = {"Content-Type": "application/vnd.kafka.v2+json"}
BRIDGE_RECORDS = "application/vnd.kafka.json.v2+json"


@dataclass(frozen=True)
class Trip:
    publish: Phase
    read: Phase


def _new_name() -> str:
    return f"rioni-bench.b{secrets.token_hex(6)}"


def through_nakadi_api(setup: Setup, gateway: Gateway, count: int, size: int) -> Trip:
    client, name, orders = gateway.client, _new_name(), sample(setup)
    posts = [(body, JSON) for body in backlog.batches(orders, count, size=size)]
    prepared = publisher.requests(f"/event-types/{name}/events", posts)
    # Nakadi derives the number of partitions from these.
    statistic = {"messages_per_minute": 1, "message_size": 1}
    statistic |= {"read_parallelism": PARTITIONS, "write_parallelism": PARTITIONS}
    definition = orders.template | {"name": name, "default_statistic": statistic}
    client.call("POST", "/event-types", definition)
    with deleting(client, [f"/event-types/{name}"]):
        if len(client.call("GET", f"/event-types/{name}/partitions")) != PARTITIONS:
            raise CheckError(f"{gateway.name} did not make {PARTITIONS} partitions")
        watch = Stopwatch(setup, gateway.pid)
        publisher.send(gateway.port, prepared)
        published = watch.stop(count)
        require_broker(gateway, setup.brokers)
        with subscriptions(client, name, 1, read_from="begin") as (path,):
            watch = Stopwatch(setup, gateway.pid)
            lines = _read_subscription(client, path, count)
            read = watch.stop(count)
    backlog.require_once(lines, range(count))
    return Trip(published, read)


def _read_subscription(client: Client, path: str, count: int) -> list[bytes]:
    query = (
        f"batch_limit={READ_BATCH}&batch_flush_timeout=1&stream_timeout={TIMEOUT_S}"
        f"&max_uncommitted_events={READ_BATCH * UNCOMMITTED_BATCHES}"
    )
    decoder, lines = json.JSONDecoder(), []
    with client.stream(f"{path}/events?{query}") as stream, client.connect() as commits:
        headers = {"X-Nakadi-StreamId": stream.headers["X-Nakadi-StreamId"]}
        while count > 0 and (line := stream.readline()):
            if not (events := line.count(EVENT)):
                continue
            front = line[:1000].decode(errors="replace").removeprefix('{"cursor":')
            cursors = {"items": [decoder.raw_decode(front)[0]]}
            reply = exchange(commits, "POST", f"{path}/cursors", cursors, headers)
            if reply.status not in (200, 204):
                raise CheckError(f"a commit got {reply.status} {reply.content[:500]!r}")
            lines.append(line)
            count -= events
    return lines


def through_bridge(
    setup: Setup, node: Node, bridge: Gateway, count: int, size: int
) -> Trip:
    """The bridge cannot delete a topic, so it gets the topic of an event type of `node`."""
    name, orders = _new_name(), sample(setup)
    posts = [
        (b'{"records":%s}' % body, {"Content-Type": BRIDGE_RECORDS})
        for body in backlog.batches(orders, count, lambda e: {"value": e}, size)
    ]
    with orders.event_type(node, name, PARTITIONS):
        topic = node.call("GET", f"/event-types/{name}/timelines")[0]["topic"]
        if not wait_until(5, lambda: topic in bridge.client.call("GET", "/topics")):
            raise CheckError(
                f"{bridge.name} does not use the broker at {setup.brokers}"
            )
        prepared = publisher.requests(f"/topics/{topic}", posts)
        watch = Stopwatch(setup, bridge.pid)
        replies = publisher.send(bridge.port, prepared)
        published = watch.stop(count)
        # The status is 200 even if records failed.
        if failed := next((r for r in replies if b'"error_code"' in r), None):
            raise CheckError(f"{bridge.name} did not store a record: {failed[-500:]!r}")
        with _consumer(bridge.client, topic) as path:
            watch = Stopwatch(setup, bridge.pid)
            texts = _poll(bridge.client, path, count)
            read = watch.stop(count)
    backlog.require_once(texts, range(count))
    return Trip(published, read)


def _call_bridge(client: Client, path: str, body: object) -> None:
    with client.connect() as connection:
        reply = exchange(connection, "POST", path, encode(body), BRIDGE_CALL)
    if reply.status not in (200, 204):
        raise CheckError(f"{path}: {reply.status} {reply.content[:500]!r}")


@contextmanager
def _consumer(client: Client, topic: str) -> Iterator[str]:
    """Yields its path. Its partitions are assigned, so that no rebalance is measured."""
    group = f"/consumers/{_new_name()}"
    settings = {"auto.offset.reset": "earliest", "enable.auto.commit": False}
    _call_bridge(client, group, {"name": topic, "format": "json", **settings})
    path = f"{group}/instances/{topic}"
    with deleting(client, [path]):
        partitions = [{"topic": topic, "partition": n} for n in range(PARTITIONS)]
        _call_bridge(client, f"{path}/assignments", {"partitions": partitions})
        yield path


def _poll(client: Client, path: str, count: int) -> list[bytes]:
    """Commits each poll, which by Kafka's default has at most 500 records."""
    records, accept = f"{path}/records?timeout=1000", {"Accept": BRIDGE_RECORDS}
    texts, empty_polls = [], 0
    with client.connect() as connection:
        while count > 0 and empty_polls < TIMEOUT_S:
            text = backlog.fetch(connection, records, None, accept)
            if not (events := text.count(EVENT)):
                empty_polls += 1
                continue
            reply = exchange(connection, "POST", f"{path}/offsets", None, BRIDGE_CALL)
            if reply.status != 204:
                raise CheckError(f"a commit got {reply.status} {reply.content[:500]!r}")
            texts.append(text)
            count -= events
    return texts
