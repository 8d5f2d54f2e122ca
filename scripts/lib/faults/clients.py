"""Publishers and subscribers that keep running through faults, and record what they see."""

import itertools
import time
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any

from harness import wait_until

from . import workers
from .cleanup import change_cleanup
from .history import History
from .keyed import VOLLEY, publish_with_keys, watch_groups
from .node import BROKEN, Node, batches
from .orders import NAME, TYPE_PATH, definition, order, outcomes
from .receiver import Receiver
from .workload import Workload

ATTEMPTS = 3
STREAM = (
    "batch_limit=10&batch_flush_timeout=1&max_uncommitted_events=200&commit_timeout=5"
)
FILTER = "filter"
DRAIN_S = 45


class Clients(Workload):
    def __init__(self, nodes: list[Node], history: History, random: Random) -> None:
        super().__init__(nodes, history, random)
        nodes[0].retry("POST", "/event-types", definition(NAME, 4), also=409)
        self.path, self.receiver = self.subscribe(), Receiver(self, random)
        history.add("mode", name="keys", kind="keys", in_groups=True)
        filtered = self.add_mode(FILTER, "stream", filtered=True)
        for mode, kind in [(workers.PLAIN, "queue"), (workers.BY_KEY, "queue by key")]:
            self.add_mode(mode, kind, delivery=workers.DELIVERIES[mode])
        hook = self.receiver.delivery(
            "partner", max_open_events=40, **workers.SCHEDULED
        )
        self.add_mode("partner", "webhook by key", filtered=True, delivery=hook)
        hook = self.receiver.delivery("ordered", ordering="partition", batch_limit=20)
        self.add_mode("ordered", "ordered webhook", delivery=hook)
        hook = self.receiver.delivery("concurrent", ordering="none", batch_limit=1)
        self.add_mode("concurrent", "webhook", filtered=True, delivery=hook)

        publishers = [partial(self._publish, n) for n in range(len(nodes))]
        keyed = ["k0", "k1", *VOLLEY]
        publishers += [partial(publish_with_keys, self, name) for name in keyed]
        others = [partial(self._consume, self.path, n % len(nodes)) for n in range(3)]
        others += [partial(self._consume, filtered, n % len(nodes)) for n in range(2)]
        others += [partial(workers.work, self, mode) for mode in workers.DELIVERIES] * 3
        self.publishers = [self.start(work) for work in publishers]
        self.others = [self.start(work) for work in others]
        self.others.append(self.start(self._watch_cursors))
        self.others.append(self.start(partial(watch_groups, self)))
        self.cleanup = self.start(partial(change_cleanup, self))

    def finish(self) -> None:
        """Lets the subscriptions drain, and records the log and the dead letters."""
        self.stop_publishing.set()
        # Timeouts here are not errors: the checker reports whatever is then missing.
        wait(self.publishers, DRAIN_S)
        paths = [self.path, *self.modes.values()]
        wait_until(DRAIN_S, lambda: all(map(self._is_drained, paths)))
        for mode, path in self.modes.items():
            drains = wait_until(2, partial(self._is_drained, path))
            self.history.add("probe", fault=mode, claim="its lag drains", holds=drains)
            self._record_dead_letters(mode, path)
        self._record_log()
        self.cleanup.result()
        self.close()
        for client in (*self.publishers, *self.others):
            client.result()

    def close(self) -> None:
        self.stop_publishing.set()
        self.stop.set()
        self.receiver.close()

    def _record_log(self) -> None:
        listed = self.nodes[0].attempt("GET", f"{TYPE_PATH}/partitions", timeout=30)
        ends = {
            each["partition"]: each["newest_available_offset"]
            for each in (listed.json() if listed.status == 200 else [])
            if not each["newest_available_offset"].endswith("--1")
        }
        path = f"{TYPE_PATH}/events?batch_flush_timeout=1&stream_keep_alive_limit=10"
        with suppress(*BROKEN), self.nodes[0].stream(path, list(ends), 30) as reply:
            for batch in batches(reply):
                cursor = batch["cursor"]
                end = ends.get(cursor["partition"])
                for event in batch.get("events", []) if end else []:
                    self.history.add(
                        "stored", **cursor, event=event["id"], total=event["total"]
                    )
                # The last offset may be a transaction marker, which only a keep-alive reports.
                if end == cursor["offset"]:
                    del ends[cursor["partition"]]
                if not ends:
                    break

    def _record_dead_letters(self, mode: str, path: str) -> None:
        for first in itertools.count(0, 100):
            page = f"{path}/dead-letters?limit=100&offset={first}"
            letters = self.nodes[0].retry("GET", page)["items"]
            for letter in letters:
                fields = {key: letter[key] for key in ("partition", "offset", "reason")}
                self.history.add("parked", mode=mode, **fields)
            if len(letters) < 100:
                return

    def _is_drained(self, path: str) -> bool:
        reply = self.nodes[0].attempt("GET", f"{path}/stats")
        partitions = (
            reply.json()["items"][0]["partitions"] if reply.status == 200 else [{}]
        )
        return all(each.get("unconsumed_events") == 0 for each in partitions)

    def _publish(self, node: int, random: Random) -> None:
        numbers = itertools.count()
        while not self.stop_publishing.wait(0.08):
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

    def _consume(self, path: str, node: int, random: Random) -> None:
        while not self.stop.wait(0.2):
            with (
                suppress(*BROKEN),
                self.nodes[node].stream(f"{path}/events?{STREAM}", timeout=4) as reply,
            ):
                stream = {"X-Nakadi-StreamId": reply.headers["X-Nakadi-StreamId"]}
                for batch in batches(reply):
                    if self.stop.is_set() or not self._handle(
                        path, batch, stream, random
                    ):
                        break

    def _handle(
        self, path: str, batch: dict[str, Any], stream: dict[str, str], random: Random
    ) -> bool:
        """Commits through any node. Returns False if the stream must be reopened."""
        if "events" not in batch:
            return True
        place = {key: batch["cursor"][key] for key in ("partition", "offset")}
        events = [event["id"] for event in batch["events"]]
        if path == self.path:
            self.history.add("receipt", **place, events=events)
        else:
            self.history.add(
                "delivery", mode=FILTER, **place, events=events, accepted=True
            )
        for node in random.sample(self.nodes, len(self.nodes)):
            body, sent_at = {"items": [batch["cursor"]]}, self.history.now()
            reply = self.attempt(
                node, "POST", f"{path}/cursors", body, headers=stream, timeout=2
            )
            accepted = reply.status in (200, 204)
            if path == self.path:
                self.history.add("commit", **place, sent_at=sent_at, accepted=accepted)
            if accepted or reply.status == 422:
                return accepted
        return False

    def _watch_cursors(self, random: Random) -> None:
        while not self.stop.wait(0.2):
            sent_at = self.history.now()
            reply = self.attempt(
                random.choice(self.nodes), "GET", f"{self.path}/cursors", timeout=1
            )
            if reply.status == 200:
                offsets = {c["partition"]: c["offset"] for c in reply.json()["items"]}
                self.history.add("cursors", sent_at=sent_at, offsets=offsets)
