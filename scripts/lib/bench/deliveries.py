"""Measures queues, webhooks and the replay of dead letters.

A delivery is timed from its first event until the node has settled the last.
"""

import asyncio
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from harness import HOST, TIMEOUT_S, CheckError
from harness.client import encode
from harness.node import Node
from harness.raw_http import webhook_endpoint

from . import backlog
from .backlog import BATCH, NAME
from .driver import Phase
from .figures import Row, alternate
from .orders import sample, subscriptions
from .setup import Setup
from .stopwatch import Stopwatch, row

WORKERS = 8
RECEIPT = re.compile(rb'"receipt":("[^"]+")')


class Collector:
    """Keeps what is delivered, to be checked after the clock has stopped."""

    def __init__(self, setup: Setup, node: Node, count: int) -> None:
        self.setup, self.node, self.count = setup, node, count
        self._texts: list[bytes] = []
        self._sizes: list[int] = []
        self._watch: Stopwatch | None = None
        self.is_finished = False

    def add(self, text: bytes) -> None:
        self._watch = self._watch or Stopwatch(self.setup, self.node)
        self._texts.append(text)
        self._sizes.append(text.count(b'"eid"'))

    def finish(self, path: str, has_failed: Callable[[], bool] = bool) -> Phase:
        deadline = time.monotonic() + TIMEOUT_S
        try:
            while sum(self._sizes) < self.count or self._unconsumed(path):
                if has_failed() or time.monotonic() > deadline:
                    stats = self.node.call("GET", f"{path}/stats")
                    raise CheckError(
                        f"{sum(self._sizes)} of {self.count} events came: {stats}"
                    )
                time.sleep(0.02)
        finally:
            self.is_finished = True
        assert self._watch
        phase = self._watch.stop(self.count)
        backlog.require_once(self._texts, range(self.count))
        if self.node.call("GET", f"{path}/dead-letters")["items"]:
            raise CheckError("an accepted event was parked")
        return phase

    def _unconsumed(self, path: str) -> bool:
        partitions = self.node.call("GET", f"{path}/stats")["items"][0]["partitions"]
        return any(each["unconsumed_events"] for each in partitions)


@contextmanager
def _subscription(node: Node, **delivery: object) -> Iterator[str]:
    with subscriptions(node, NAME, 1, read_from="begin", delivery=delivery) as paths:
        yield paths[0]


def _acks(receipts: list[bytes], action: str) -> bytes:
    item = b'{"receipt":%s,"action":"' + action.encode() + b'"}'
    return b'{"items":[%s]}' % b",".join(item % each for each in receipts)


def _work(collector: Collector, path: str) -> None:
    request = encode({"max_events": BATCH, "wait_seconds": 1})
    with collector.node.connect() as connection:
        while not collector.is_finished:
            text = backlog.fetch(connection, f"{path}/receive", request)
            if receipts := RECEIPT.findall(text):
                collector.add(text)
                acks = _acks(receipts, "accept")
                results = backlog.fetch(connection, f"{path}/acks", acks)
                if results.count(b'"done"') != len(receipts):
                    raise CheckError(f"an accept was not done: {results[:500]!r}")


def _lease(setup: Setup, node: Node) -> Phase:
    collector = Collector(setup, node, setup.sizes.leased)
    with _subscription(node, mode="queue") as path, ThreadPoolExecutor(WORKERS) as pool:
        workers = [pool.submit(_work, collector, path) for _ in range(WORKERS)]
        try:
            return collector.finish(path, lambda: any(each.done() for each in workers))
        finally:
            for worker in workers:
                worker.result()


def queue(setup: Setup) -> list[Row]:
    with (
        setup.kafka_node() as node,
        backlog.filled(node, sample(setup), setup.sizes.leased),
    ):
        runs = alternate(setup.rounds, {"queue": partial(_lease, setup, node)})
    measure = f"Queue, {WORKERS} workers that receive and accept {BATCH} at a time"
    return [row("queue", measure, runs)]


def _settle(node: Node, path: str, count: int, action: str) -> None:
    """Receives `count` events, each exactly once, and acknowledges them with `action`."""
    request, texts, left = encode({"max_events": 1000, "wait_seconds": 30}), [], count
    with node.connect() as connection:
        while left > 0:
            texts.append(backlog.fetch(connection, f"{path}/receive", request))
            receipts = RECEIPT.findall(texts[-1])
            if not receipts:
                raise CheckError(f"{left} of {count} events did not come")
            backlog.fetch(connection, f"{path}/acks", _acks(receipts, action))
            left -= len(receipts)
    backlog.require_once(texts, range(count))


def _replay(setup: Setup, node: Node) -> Phase:
    count = setup.sizes.leased
    with _subscription(node, mode="queue") as path:
        _settle(node, path, count, "reject")
        watch = Stopwatch(setup, node)
        node.call("POST", f"{path}/dead-letters/replay")
        phase = watch.stop(count)
        _settle(node, path, count, "accept")
        return phase


def replay(setup: Setup) -> list[Row]:
    with (
        setup.kafka_node() as node,
        backlog.filled(node, sample(setup), setup.sizes.leased),
    ):
        runs = alternate(setup.rounds, {"replay": partial(_replay, setup, node)})
    return [row("replay", "Replaying all dead letters of a queue", runs)]


async def _push(collector: Collector, delivery: dict[str, object]) -> Phase:
    def drain(url: str) -> Phase:
        with _subscription(collector.node, mode="webhook", url=url, **delivery) as path:
            return collector.finish(path)

    async with webhook_endpoint(
        "204 No Content", lambda _, body: collector.add(body)
    ) as url:
        return await asyncio.to_thread(drain, f"{url}/")


def webhook(setup: Setup) -> list[Row]:
    def measure(name: str, how: str, count: int, **delivery: object) -> Row:
        def push() -> Phase:
            return asyncio.run(_push(Collector(setup, node, count), delivery))

        with backlog.filled(node, sample(setup), count):
            return row(name, f"Webhook, {how}", alternate(setup.rounds, {name: push}))

    sizes = setup.sizes
    with setup.kafka_node(RIONI_WEBHOOK_ALLOW_NETWORK=f"{HOST}/32") as node:
        return [
            measure(
                "webhook-1",
                "single events in any order",
                sizes.webhook_singles,
                batch_limit=1,
                ordering="none",
            ),
            measure(
                f"webhook-{BATCH}",
                f"batches of {BATCH} in partition order",
                sizes.leased,
                batch_limit=BATCH,
                ordering="partition",
            ),
        ]
