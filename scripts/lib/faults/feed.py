"""An event type beside the shared one, with its own way in and a subscription that follows it."""

import itertools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any

from harness import wait_until
from harness.client import Headers, event_type, subscription

from .history import Outcome
from .node import Node
from .streams import DRAIN_S, Batch, consume, is_drained, read_log
from .workload import Workload

KEYS = 8
# Most writes are transactions, which cost Kafka much more than the embedded store.
EMBEDDED_PAUSE_S, CLUSTER_PAUSE_S = 0.1, 0.25
STREAM = (
    "batch_limit=5&batch_flush_timeout=1&max_uncommitted_events=200&commit_timeout=5"
)
Event = dict[str, Any]
Producer = Callable[[Random], None]


class Feed(ABC):
    # Its name in the history, and how the checker judges it.
    mode: str
    kind = "feed"
    # What its producers must have done besides writing events, for the run to count.
    also: tuple[Outcome, ...] = ()
    # Whether it must wait for the end of an upgrade.
    is_newer = True
    query = STREAM

    @property
    def name(self) -> str:
        return self.mode.replace(" ", "-")

    @property
    def path(self) -> str:
        return f"/event-types/{self.name}"

    @abstractmethod
    def create(self) -> None:
        """Makes the event type, or has it made."""

    @abstractmethod
    def producers(self) -> list[Producer]: ...

    def targets(self) -> list[Node]:
        return self.workload.nodes

    def has_arrived(self) -> bool:
        """Whether nothing is still on its way to the event type."""
        return True

    def open(self, workload: Workload) -> None:
        self.workload, self.history = workload, workload.history
        self.create()
        created = self.targets()[0].retry(
            "POST", "/subscriptions", subscription(self.name)
        )
        self._subscription = f"/subscriptions/{created['id']}"
        self.history.add("mode", name=self.mode, kind=self.kind, also=self.also)

    def consume(self, random: Random) -> None:
        consume(
            self.workload,
            self._subscription,
            self.targets(),
            self._fetched,
            None,
            None,
            random,
            self.query,
        )

    def finish(self, _: Random) -> None:
        node = self.targets()[0]
        arrives = self._await(self.has_arrived)
        drains = self._await(partial(is_drained, node, self._subscription))
        self.history.add(
            "probe", fault=self.mode, claim="it drains", holds=arrives and drains
        )
        self.record_log("target", self.read(node))

    def read(self, node: Node) -> dict[str, list[Event]]:
        partitions: dict[str, list[Event]] = defaultdict(list)
        for batch in read_log(node, self.path, batch_limit=1000):
            partitions[batch["cursor"]["partition"]] += batch["events"]
        return partitions

    def record_log(self, end: str, partitions: dict[str, list[Event]]) -> None:
        self.history.add("log", mode=self.mode, end=end, partitions=partitions)

    def record(self, sent_at: float, events: list[Event], outcome: Outcome) -> None:
        ids = [event["id"] for event in events]
        self.history.add(
            "fed",
            mode=self.mode,
            sent_at=sent_at,
            events=ids,
            bodies=events,
            outcome=outcome,
        )

    def definition(self, **fields: Any) -> dict[str, object]:
        hashed = {"partition_strategy": "hash", "partition_key_fields": ["key"]}
        return event_type(self.name, partition_count=2, **fields) | hashed

    def batches(self, producer: str, random: Random) -> Iterator[list[Event]]:
        """Yields new events until the publishers stop. Each key has one producer."""
        numbers = itertools.count()
        pause_s = CLUSTER_PAUSE_S if len(self.workload.nodes) > 1 else EMBEDDED_PAUSE_S
        while not self.workload.stop_publishing.wait(pause_s / self.workload.load):
            yield [
                {
                    "id": f"{self.name}-{producer}-{number}",
                    "key": f"{producer}-{random.randrange(KEYS)}",
                    "n": number,
                    "note": random.choice(
                        (None, "größer", "x" * random.randrange(200))
                    ),
                }
                for number in itertools.islice(numbers, random.randint(1, 4))
            ]

    def publish_once(
        self,
        nodes: list[Node],
        events: list[Event],
        body: object,
        headers: Headers,
        random: Random,
    ) -> None:
        """Repeats the batch under one idempotency key until it is stored."""
        sent_at, keyed = (
            self.history.now(),
            headers | {"Idempotency-Key": events[0]["id"]},
        )

        def is_stored() -> bool:
            node, path = random.choice(nodes), f"{self.path}/events"
            reply = self.workload.attempt(
                node, "POST", path, body, headers=keyed, timeout=2
            )
            return reply.status == 200

        while not is_stored():
            if self.workload.stop.wait(0.2):
                self.record(sent_at, events, "unknown")
                claim = "each batch gets its 200"
                self.history.add("probe", fault=self.mode, claim=claim, holds=False)
                return
        self.record(sent_at, events, "acknowledged")

    def _await(self, condition: Callable[[], bool]) -> bool:
        stop = self.workload.stop
        return (
            wait_until(DRAIN_S, lambda: stop.is_set() or condition(), 0.3)
            and not stop.is_set()
        )

    def _fetched(self, batch: Batch) -> None:
        self.history.add(
            "fetched",
            mode=self.mode,
            partition=batch["cursor"]["partition"],
            events=[event.get("id") for event in batch["events"]],
            bodies=batch["events"],
        )
