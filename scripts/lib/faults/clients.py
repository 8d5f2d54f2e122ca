"""Publishers and subscribers that keep running through faults, and record what they see."""

import itertools
import time
from concurrent.futures import Future, wait
from functools import partial
from random import Random

from harness import CheckError, wait_until

from . import workers
from .cleanup import change_cleanup
from .feed import Feed
from .history import History
from .keyed import VOLLEY, publish_with_keys, watch_groups
from .node import Node
from .orders import NAME, TYPE_PATH, definition, order, outcomes
from .outsider import try_without_rights
from .receiver import Receiver
from .streams import DRAIN_S, Batch, consume, is_drained, newest_offsets, read_log
from .workload import Workload

ATTEMPTS = 3
FILTER = "filter"


class Clients(Workload):
    def __init__(
        self,
        nodes: list[Node],
        history: History,
        random: Random,
        feeds: list[Feed],
        load: float,
    ) -> None:
        super().__init__(nodes, history, random, load)
        self.receiver, self._feeds = Receiver(self, random), feeds
        self._publishers: list[Future[None]] = []
        self._others: list[Future[None]] = []
        self._cleanup: list[Future[None]] = []
        self._started_feeds: list[Feed] = []

    def start_first(self, *, also_newer: bool) -> None:
        """Starts the clients that the last release supports, and maybe the others."""
        nodes = self.nodes
        nodes[0].retry("POST", "/event-types", definition(NAME, 4), also=409)
        self.path = self.subscribe()
        self.history.add("mode", name="keys", kind="keys", in_groups=True)
        filtered = self.add_mode(FILTER, "stream", filtered=True)
        self.add_mode(
            workers.PLAIN, "queue", delivery=workers.DELIVERIES[workers.PLAIN]
        )
        hook = self.receiver.delivery("ordered", ordering="partition", batch_limit=20)
        self.add_mode("ordered", "ordered webhook", delivery=hook)
        hook = self.receiver.delivery("concurrent", ordering="none", batch_limit=1)
        self.add_mode("concurrent", "webhook", filtered=True, delivery=hook)
        self._start_feeds(newer=False)
        if also_newer:
            self.start_newer()

        publishers = [partial(self._publish, n) for n in range(len(nodes))]
        keyed = ["k0", "k1", *VOLLEY]
        publishers += [partial(publish_with_keys, self, name) for name in keyed]
        plain = partial(consume, self, self.path, nodes, self._receive, self._commit)
        some = partial(consume, self, filtered, nodes, self._receive_filtered, None)
        others = [partial(plain, nodes[n % len(nodes)]) for n in range(3)]
        others += [partial(some, nodes[n % len(nodes)]) for n in range(2)]
        others += [partial(workers.work, self, workers.PLAIN)] * 3
        others += [partial(self._watch_cursors), partial(watch_groups, self)]
        if credentials := nodes[0].access.credentials:
            self.history.add("secured")
            others.append(partial(try_without_rights, self, credentials.bad))
        self._publishers += map(self.start, publishers)
        self._others += map(self.start, others)

    def start_newer(self) -> None:
        """Starts what must wait for the end of an upgrade. Its subscriptions get no backlog."""
        self.is_upgraded.set()
        after = None
        if self._publishers:
            after = newest_offsets(
                self.nodes[0].retry("GET", f"{TYPE_PATH}/partitions")
            )
            self.wants_poison.set()
        delivery = workers.DELIVERIES[workers.BY_KEY]
        self.add_mode(workers.BY_KEY, "queue by key", after=after, delivery=delivery)
        hook = self.receiver.delivery(
            "partner", max_open_events=40, **workers.SCHEDULED
        )
        self.add_mode(
            "partner", "webhook by key", filtered=True, after=after, delivery=hook
        )
        self._others += map(
            self.start, [partial(workers.work, self, workers.BY_KEY)] * 3
        )
        self._cleanup.append(self.start(partial(change_cleanup, self)))
        self._start_feeds(newer=True)

    def _start_feeds(self, *, newer: bool) -> None:
        for feed in self._feeds:
            if feed.is_newer == newer:
                feed.open(self)
                self._started_feeds.append(feed)
                self._publishers += map(self.start, feed.producers())
                self._others.append(self.start(feed.consume))

    def finish(self) -> None:
        """Lets the subscriptions drain, and records the logs and the dead letters."""
        self.stop_publishing.set()
        # Timeouts here are not errors: the checker reports whatever is then missing.
        wait(self._publishers, DRAIN_S)
        finishing = [self.start(feed.finish) for feed in self._started_feeds]
        self._drain()
        for batch in read_log(self.nodes[0], TYPE_PATH, batch_limit=1):
            event = batch["events"][0]
            fields = {"event": event["id"], "total": event["total"]}
            self.history.add("stored", **batch["cursor"], **fields)
        wait([*finishing, *self._cleanup])
        self.close()
        for client in (*finishing, *self._cleanup, *self._publishers, *self._others):
            try:
                client.result()
            except CheckError as error:
                # Raising it would hide the violations that may have caused it.
                claim = f"every client runs to its end: {error}"
                self.history.add("probe", fault="a client", claim=claim, holds=False)

    def close(self) -> None:
        self.stop_publishing.set()
        self.stop.set()
        self.receiver.close()

    def _drain(self) -> None:
        has_drained = partial(is_drained, self.nodes[0])
        paths = [self.path, *self.modes.values()]
        wait_until(DRAIN_S, lambda: all(map(has_drained, paths)))
        for mode, path in self.modes.items():
            drains = wait_until(2, partial(has_drained, path))
            self.history.add("probe", fault=mode, claim="its lag drains", holds=drains)
            self._record_dead_letters(mode, path)

    def _record_dead_letters(self, mode: str, path: str) -> None:
        for first in itertools.count(0, 100):
            page = f"{path}/dead-letters?limit=100&offset={first}"
            letters = self.nodes[0].retry("GET", page)["items"]
            for letter in letters:
                fields = {key: letter[key] for key in ("partition", "offset", "reason")}
                self.history.add("parked", mode=mode, **fields)
            if len(letters) < 100:
                return

    def _publish(self, node: int, random: Random) -> None:
        numbers = itertools.count()
        while not self.stop_publishing.wait(0.08 / self.load):
            ids = [f"{node}-{next(numbers)}" for _ in range(random.randint(1, 8))]
            invalid = random.choice(ids) if random.random() < 0.1 else None
            for _ in range(ATTEMPTS):
                events = [order(name, valid=name != invalid) for name in ids]
                sent_at = self.history.now()
                reply = self.attempt(
                    self.nodes[node], "POST", f"{TYPE_PATH}/events", events
                )
                reported = outcomes(reply, len(ids))
                self.history.add(
                    "publish", node=node, sent_at=sent_at, events=ids, outcomes=reported
                )
                is_open = (outcome in ("unknown", "not stored") for outcome in reported)
                if not (ids := list(itertools.compress(ids, is_open))):
                    break
                time.sleep(0.1)

    def _receive(self, batch: Batch) -> None:
        self.history.add("receipt", **_place(batch), events=_ids(batch))

    def _receive_filtered(self, batch: Batch) -> None:
        fields = {"mode": FILTER, "events": _ids(batch), "accepted": True}
        self.history.add("delivery", **_place(batch), **fields)

    def _commit(self, batch: Batch, sent_at: float, accepted: bool) -> None:
        self.history.add("commit", **_place(batch), sent_at=sent_at, accepted=accepted)

    def _watch_cursors(self, random: Random) -> None:
        while not self.stop.wait(0.2 / self.load):
            sent_at = self.history.now()
            reply = self.attempt(
                random.choice(self.nodes), "GET", f"{self.path}/cursors", timeout=1
            )
            if reply.status == 200:
                offsets = {c["partition"]: c["offset"] for c in reply.json()["items"]}
                self.history.add("cursors", sent_at=sent_at, offsets=offsets)


def _place(batch: Batch) -> dict[str, str]:
    return {key: batch["cursor"][key] for key in ("partition", "offset")}


def _ids(batch: Batch) -> list[str]:
    return [event["id"] for event in batch["events"]]
