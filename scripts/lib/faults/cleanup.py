"""Event types whose cleanup policy and retention change under load, with the cleaner running.

Compaction can be turned on only once, so one event type follows another, whatever the faults do.
"""

import itertools
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from random import Random

from harness import CheckError, wait_until
from harness.client import Reply, event_type

from .cleanup_checks import Evidence, evidence
from .node import BROKEN, batches
from .orders import outcomes
from .run import Run, position
from .workload import Workload

LONG_MS, SHORT_MS = 3_600_000, 4000
# How long to wait for the cleaner. If a fault outlasts this, the next event type tries again.
CLEANER_S = 20
# Each event type starts with one of these strategies and retentions.
VARIANTS = (
    ("hash", LONG_MS),
    ("random", SHORT_MS),
    ("hash", SHORT_MS),
    ("random", LONG_MS),
)
EXTRA_ROUNDS = 2


def change_cleanup(workload: Workload, random: Random) -> None:
    """Continues after the last fault only if no compaction or no expiry has been seen yet."""
    extra_rounds = EXTRA_ROUNDS
    for number, (strategy, retention_ms) in enumerate(itertools.cycle(VARIANTS)):
        if workload.stop_publishing.is_set():
            seen = evidence(Run(workload.history.records[:]))
            if (
                workload.stop.is_set()
                or not extra_rounds
                or (seen.compacted and seen.expired)
            ):
                return
            extra_rounds -= 1
        CleanupCycle(workload, f"stock-x{number}", strategy, random).run(retention_ms)


class CleanupCycle:
    def __init__(
        self, workload: Workload, name: str, strategy: str, random: Random
    ) -> None:
        self.workload, self.name, self.random = workload, name, random
        self.path, self.strategy = f"/event-types/{name}", strategy
        self.is_finished = threading.Event()

    def run(self, retention_ms: int) -> None:
        self._define("POST", "/event-types", "delete", retention_ms)
        publishing = self.workload.start(self._publish)
        try:
            time.sleep(2)
            self._define("PUT", self.path, "compact_and_delete", LONG_MS)
            # A short retention that wrongly stayed in force would expire the earlier events now.
            time.sleep(SHORT_MS / 1000)
            self._read_until(lambda seen: seen.compacted > 0)
            self._define("PUT", self.path, "compact_and_delete", SHORT_MS)
            self._read_until(lambda seen: seen.expired > 0)
        finally:
            self.is_finished.set()
        publishing.result()
        self._retry("DELETE", self.path, None, (200, 404))

    def _retry(
        self, method: str, path: str, body: object, statuses: tuple[int, ...]
    ) -> list[Reply]:
        """Picks a node for each attempt, since a fault may block one for long."""
        replies: list[Reply] = []

        def succeeds() -> bool:
            node = self.random.choice(self.workload.nodes)
            replies.append(self.workload.attempt(node, method, path, body, timeout=45))
            return replies[-1].status in statuses or self.workload.stop.is_set()

        if not wait_until(150, succeeds) or replies[-1].status not in statuses:
            raise CheckError(f"{method} {path} keeps failing: {replies[-1]}")
        return replies

    def _define(self, method: str, path: str, policy: str, retention_ms: int) -> None:
        is_hashed = self.strategy == "hash"
        definition = event_type(
            self.name,
            {"properties": {"item": {"type": "string"}}},
            category="business",
            enrichment_strategies=["metadata_enrichment"],
            partition_strategy=self.strategy,
            partition_key_fields=["item"] if is_hashed else [],
            partition_count=2 if is_hashed else 1,
            cleanup_policy=policy,
            options={"retention_time": retention_ms},
        )
        history = self.workload.history
        sent_at = history.now()
        replies = self._retry(
            method, path, definition, (201, 409) if method == "POST" else (200,)
        )
        # After a failed attempt or this warning, the log may get the new retention only later.
        warnings = ", ".join(replies[0].headers.get_all("Warning", []))
        is_in_force = len(replies) == 1 and "did not answer" not in warnings
        history.add(
            "retention",
            type=self.name,
            ms=retention_ms,
            sent_at=sent_at,
            in_force=is_in_force,
        )

    def _publish(self, random: Random) -> None:
        """Toggles compaction keys after each 422, since nodes see the change at different times."""
        has_keys, history = False, self.workload.history
        for number in itertools.count():
            if self.is_finished.wait(0.1 / self.workload.load):
                return
            item = f"item-{random.randrange(5)}"
            metadata = {"eid": str(uuid.uuid4()), "occurred_at": "2026-01-01T00:00:00Z"}
            if has_keys:
                metadata["partition_compaction_key"] = item
            event = {"metadata": metadata, "item": item, "n": number}
            sent_at = history.now()
            reply = self.workload.attempt(
                random.choice(self.workload.nodes),
                "POST",
                f"{self.path}/events",
                [event],
                timeout=3,
            )
            history.add(
                "stocked",
                type=self.name,
                event=number,
                key=item if has_keys else None,
                sent_at=sent_at,
                outcome=outcomes(reply, 1)[0],
            )
            has_keys ^= reply.status == 422

    def _read_until(self, is_enough: Callable[[Evidence], bool]) -> None:
        history = self.workload.history

        def read_and_judge() -> bool:
            sent_at = history.now()
            if (events := self._read()) is None:
                return False
            history.add("remaining", type=self.name, sent_at=sent_at, events=events)
            own = [r for r in history.records[:] if r.get("type") == self.name]
            return is_enough(evidence(Run(own)))

        wait_until(CLEANER_S, lambda: self.workload.stop.is_set() or read_and_judge())

    def _read(self) -> list[int] | None:
        """Returns the numbers of all events in the log, or None if the read was cut short."""
        node = self.random.choice(self.workload.nodes)
        listed = self.workload.attempt(node, "GET", f"{self.path}/partitions")
        if listed.status != 200:
            return None
        ends = {
            each["partition"]: position(each["newest_available_offset"])
            for each in listed.json()
        }
        query = "batch_limit=1000&batch_flush_timeout=1&stream_timeout=6"
        events: list[int] = []
        with (
            suppress(*BROKEN),
            node.stream(f"{self.path}/events?{query}", list(ends), 4) as reply,
        ):
            for batch in batches(reply):
                events += [event["n"] for event in batch.get("events", [])]
                partition, offset = (
                    batch["cursor"][k] for k in ("partition", "offset")
                )
                if partition in ends and position(offset) >= ends[partition]:
                    del ends[partition]
                if not ends:
                    return events
        return None
