"""Publishers and subscribers that carry on through faults, and write down all that they see."""

import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from random import Random
from typing import Any

from . import within
from .history import History, Outcome
from .node import BROKEN, Node, Reply, batches

NAME = "orders"
TYPE_PATH = f"/event-types/{NAME}"
ATTEMPTS = 3
STREAM = (
    "batch_limit=10&batch_flush_timeout=1&max_uncommitted_events=200&commit_timeout=5"
)


def definition(name: str, partitions: int) -> dict[str, object]:
    return {
        "name": name,
        "owning_application": "faults",
        "category": "undefined",
        "partition_strategy": "hash",
        "partition_key_fields": ["id"],
        "partition_count": partitions,
        "schema": {
            "type": "json_schema",
            "schema": '{"required": ["id"], "properties": {"id": {"type": "string"}, "valid": {"enum": [true]}}}',
        },
    }


def outcomes(reply: Reply, count: int) -> list[Outcome]:
    """Takes each reply at its word, so that one which denies a write is held to that."""

    def of_item(item: dict[str, str]) -> Outcome:
        if item["publishing_status"] == "submitted":
            return "acknowledged"
        return "unknown" if "may have been stored" in item["detail"] else "not stored"

    match reply.status:
        case 200:
            return ["acknowledged"] * count
        case 207:
            return [of_item(item) for item in reply.body]
        case 422:
            return ["invalid"] * count
    is_in_doubt = reply.status == 0 or "may have taken effect" in str(reply.body)
    return ["unknown" if is_in_doubt else "not stored"] * count


class Clients:
    def __init__(self, nodes: list[Node], history: History, random: Random) -> None:
        self.nodes, self.history = nodes, history
        self.stop_publishing, self.stop = threading.Event(), threading.Event()
        nodes[0].insist("POST", "/event-types", definition(NAME, 4), also=409)
        wanted = {
            "owning_application": "faults",
            "event_types": [NAME],
            "read_from": "begin",
        }
        self.path = (
            f"/subscriptions/{nodes[0].insist('POST', '/subscriptions', wanted)['id']}"
        )
        self.pool = ThreadPoolExecutor(16)

        def start(work: Callable[[int, Random], None], node: int) -> Future[None]:
            return self.pool.submit(work, node, Random(random.random()))

        self.publishers = [start(self._publish, n) for n in range(len(nodes))]
        self.others = [start(self._consume, n % len(nodes)) for n in range(3)]
        self.others.append(start(self._watch_cursors, 0))

    def finish(self) -> None:
        """Lets the subscription drain, and records the log."""
        self.stop_publishing.set()
        for publisher in self.publishers:
            publisher.result()
        # What is still undelivered after this, or cannot be read below, the checker reports.
        within(45, self._is_drained)
        listed = self.nodes[0].call("GET", f"{TYPE_PATH}/partitions", timeout=30)
        ends = {
            each["partition"]: each["newest_available_offset"]
            for each in (listed.body if listed.status == 200 else [])
            if not each["newest_available_offset"].endswith("--1")
        }
        cursors = [{"partition": partition, "offset": "BEGIN"} for partition in ends]
        path = f"{TYPE_PATH}/events?batch_flush_timeout=10&stream_keep_alive_limit=1"
        with suppress(*BROKEN), self.nodes[0].stream(path, cursors, 30) as reply:
            for batch in batches(reply):
                cursor = batch["cursor"]
                if "events" in batch and cursor["partition"] in ends:
                    self.history.add("stored", **cursor, event=batch["events"][0]["id"])
                    if ends[cursor["partition"]] == cursor["offset"]:
                        del ends[cursor["partition"]]
                if not ends:
                    break
        self.close()
        for other in self.others:
            other.result()

    def close(self) -> None:
        self.stop_publishing.set()
        self.stop.set()

    def _is_drained(self) -> bool:
        reply = self.nodes[0].call("GET", f"{self.path}/stats")
        partitions = (
            reply.body["items"][0]["partitions"] if reply.status == 200 else [{}]
        )
        return all(each.get("unconsumed_events") == 0 for each in partitions)

    def _call(
        self, node: Node, method: str, path: str, body: object = None, **more: Any
    ) -> Reply:
        reply = node.call(method, path, body, **more)
        if reply.status == 500:
            self.history.add("probe", fault=path, claim="there is no 500", holds=False)
        return reply

    def _publish(self, node: int, random: Random) -> None:
        numbers = itertools.count()
        while not self.stop_publishing.wait(0.08):
            ids = [f"{node}-{next(numbers)}" for _ in range(random.randint(1, 8))]
            invalid = random.choice(ids) if random.random() < 0.1 else None
            for _ in range(ATTEMPTS):
                events = [{"id": name, "valid": name != invalid} for name in ids]
                sent_at = self.history.now()
                reply = self._call(
                    self.nodes[node], "POST", f"{TYPE_PATH}/events", events
                )
                told = outcomes(reply, len(ids))
                self.history.add(
                    "publish", node=node, sent_at=sent_at, events=ids, outcomes=told
                )
                is_open = (outcome in ("unknown", "not stored") for outcome in told)
                if not (ids := list(itertools.compress(ids, is_open))):
                    break
                time.sleep(0.1)

    def _consume(self, node: int, random: Random) -> None:
        while not self.stop.wait(0.2):
            with (
                suppress(*BROKEN),
                self.nodes[node].stream(f"{self.path}/events?{STREAM}") as reply,
            ):
                stream = {"X-Nakadi-StreamId": reply.headers["X-Nakadi-StreamId"]}
                for batch in batches(reply):
                    if self.stop.is_set() or not self._handle(batch, stream, random):
                        break

    def _handle(
        self, batch: dict[str, Any], stream: dict[str, str], random: Random
    ) -> bool:
        """Commits through any node. False if the stream is of no more use."""
        if "events" not in batch:
            return True
        place = {key: batch["cursor"][key] for key in ("partition", "offset")}
        self.history.add("receipt", **place, events=[e["id"] for e in batch["events"]])
        for node in random.sample(self.nodes, len(self.nodes)):
            body, sent_at = {"items": [batch["cursor"]]}, self.history.now()
            reply = self._call(
                node, "POST", f"{self.path}/cursors", body, headers=stream, timeout=2
            )
            accepted = reply.status in (200, 204)
            self.history.add("commit", **place, sent_at=sent_at, accepted=accepted)
            if accepted or reply.status == 422:
                return accepted
        return False

    def _watch_cursors(self, _: int, random: Random) -> None:
        while not self.stop.wait(0.2):
            sent_at = self.history.now()
            reply = self._call(
                random.choice(self.nodes), "GET", f"{self.path}/cursors", timeout=1
            )
            if reply.status == 200:
                offsets = {c["partition"]: c["offset"] for c in reply.body["items"]}
                self.history.add("cursors", sent_at=sent_at, offsets=offsets)
