"""Measures queues. A run is timed from its first event until the last accept is done."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from harness import CheckError, wait_or_fail
from harness.client import JSON, encode
from harness.node import Node

from . import backlog, peers
from .builds import BASELINE
from .comparison import (
    RIONI,
    Candidates,
    against,
    delivering,
    releases,
    require_settled,
)
from .driver import Phase, run_deliveries
from .figures import Row, alternate, figure, ratio
from .orders import sample
from .setup import Setup
from .sizes import PARTITIONS

WORKERS, TAKE = 8, 100
SINGLE_WORKERS = 64
IN_BATCHES = f"Queue, {WORKERS} workers taking {TAKE}"
# Medians of such short times differ by a fifth between equal runs.
AS_FAST = 1.2
DEFER_S = 900


def _crew(workers: int, take: int) -> list[str]:
    return [f"--workers={workers}", f"--take={take}"]


def _work(
    setup: Setup, crew: list[str], node: Node, count: int, **delivery: object
) -> Phase:
    with delivering(node, mode="queue", **delivery) as path:
        phase = run_deliveries(
            setup, node.pid, count, "workers", node.url + path, *crew
        )
        require_settled(node, path)
        return phase


def in_batches(setup: Setup) -> list[Row]:
    count = setup.sizes.delivered
    with releases(setup, count, partial(_work, setup, _crew(WORKERS, TAKE))) as (
        node,
        loads,
    ):
        if peers.has_share_groups() and not setup.server:
            loads[peers.SHARE_GROUP] = partial(
                peers.share_group, setup, node, count, WORKERS, TAKE
            )
        runs = alternate(setup.rounds, loads)
    return [
        against("queue", IN_BATCHES, runs, peers.SHARE_GROUP, 0.5),
        against("queue-baseline", IN_BATCHES, runs, BASELINE, 15),
    ]


def embedded(setup: Setup) -> list[Row]:
    """The workers of both servers behave alike in each row."""
    count, rows = setup.sizes.delivered, []

    def compare(node: Node, crew: list[str]) -> dict[str, list[Phase]]:
        with ExitStack() as stack:
            loads: Candidates = {RIONI: partial(_work, setup, crew, node, count)}
            if peers.has_jetstream() and not setup.server:
                peer = peers.jetstream(setup, count, *crew)
                loads[peers.JETSTREAM] = stack.enter_context(peer)
            return alternate(setup.rounds, loads)

    with setup.embedded_node() as node, backlog.filled(node, sample(setup), count):
        for name, how, flags in [
            ("queue-embedded", "waiting for their acks", []),
            ("queue-embedded-overlap", "not waiting for their acks", ["--overlap"]),
        ]:
            runs = compare(node, _crew(WORKERS, TAKE) + flags)
            measure = f"{IN_BATCHES}, embedded, {how}"
            rows.append(against(name, measure, runs, peers.JETSTREAM, 1))
    return rows


def one_by_one(setup: Setup) -> list[Row]:
    load = partial(_work, setup, _crew(SINGLE_WORKERS, 1))
    with releases(setup, setup.sizes.delivered_singly, load) as (_, loads):
        runs = alternate(setup.rounds, loads)
    measure = f"Queue, {SINGLE_WORKERS} workers taking 1"
    return [against("queue-singles", measure, runs, BASELINE, 5)]


def by_key(setup: Setup) -> list[Row]:
    """The sample's events repeat, so each of its few hundred order numbers is a busy key."""
    count, orders = setup.sizes.delivered // 4, sample(setup)
    with setup.kafka_node() as node, backlog.filled(node, orders, count):
        load = partial(_work, setup, _crew(WORKERS, TAKE), node, count, ordering="key")
        rows = []
        for name, path, keys in [
            ("queue-keys", "metadata.eid", "all keys different"),
            ("queue-busy-keys", "order_number", f"{len(orders.events)} keys"),
        ]:
            runs = alternate(setup.rounds, {RIONI: partial(load, ordering_key=path)})
            rows.append(
                against(name, f"{IN_BATCHES}, in order by key, {keys}", runs, "", None)
            )
    return rows


def _median_wait_ms(setup: Setup, node: Node, path: str) -> float:
    """From the start of a publish until a worker that was waiting has the event."""

    def receive() -> tuple[float, str]:
        items = node.call("POST", f"{path}/receive", {"wait_seconds": 30})["items"]
        if len(items) != 1:
            raise CheckError(f"a worker got {len(items)} events for one")
        return time.monotonic(), items[0]["receipt"]

    body = sample(setup).batch(0, 1, occurred_at="2020-01-01T00:00:00Z")
    waits = []
    with ThreadPoolExecutor(1) as pool, node.connect() as connection:
        for _ in range(setup.sizes.timed):
            receiving = pool.submit(receive)
            time.sleep(0.01)
            sent_at = time.monotonic()
            backlog.fetch(connection, backlog.PATH, body)
            received_at, receipt = receiving.result()
            waits.append(1000 * (received_at - sent_at))
            acks = {"items": [{"receipt": receipt, "action": "accept"}]}
            backlog.fetch(connection, f"{path}/acks", encode(acks))
    return statistics.median(waits)


def _defer(setup: Setup, node: Node, path: str, count: int) -> None:
    def are_waiting() -> bool:
        waiting: int = node.call("GET", f"{path}/stats")["delivery"]["waiting_events"]
        return waiting == count

    body = sample(setup).batch(0, backlog.BATCH, occurred_at="2999-01-01T00:00:00Z")
    backlog.publish(node, [(body, JSON)] * (count // backlog.BATCH))
    wait_or_fail("the events to be deferred", DEFER_S, are_waiting)


def beside_deferred(setup: Setup) -> list[Row]:
    count = setup.sizes.deferred
    with ExitStack() as stack:
        loads = {}
        for deferred in (count, 0):
            node = stack.enter_context(setup.kafka_node())
            stack.enter_context(
                sample(setup).event_type(node, backlog.NAME, PARTITIONS)
            )
            queue = delivering(node, mode="queue", not_before="metadata.occurred_at")
            path = stack.enter_context(queue)
            _defer(setup, node, path, deferred)
            loads[f"with {deferred:,}"] = partial(_median_wait_ms, setup, node, path)
        runs = alternate(setup.rounds, loads)
    waits = {who: figure(medians, "ms") for who, medians in runs.items()}
    value = ratio(*waits.values())
    measure = f"Queue with {count:,} deferred events: from a publish to its worker"
    target = f"as fast as with none: at most {AS_FAST} times"
    return [
        Row("queue-deferred", measure, target, value, "times", value <= AS_FAST, waits)
    ]
