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
from .crew import Crew
from .node import BROKEN, batches
from .orders import outcomes
from .run import Run, position

LONG_MS, SHORT_MS = 3_600_000, 4000
# For the cleaner to show itself. A fault can outlast this, and the next event type starts over.
CLEANER_S = 20
# Each event type starts with one of these strategies and retentions.
STARTS = (
    ("hash", LONG_MS),
    ("random", SHORT_MS),
    ("hash", SHORT_MS),
    ("random", LONG_MS),
)
SPARE_ROUNDS = 2


def change_cleanup(crew: Crew, random: Random) -> None:
    """After the last fault it goes on only if the cleaner has not been seen at work."""
    spare_rounds = SPARE_ROUNDS
    for number, (strategy, retention_ms) in enumerate(itertools.cycle(STARTS)):
        if crew.stop_publishing.is_set():
            seen = evidence(Run(crew.history.records[:]))
            if (
                crew.stop.is_set()
                or not spare_rounds
                or (seen.compacted and seen.expired)
            ):
                return
            spare_rounds -= 1
        Stock(crew, f"stock-x{number}", strategy, random).live(retention_ms)


class Stock:
    def __init__(self, crew: Crew, name: str, strategy: str, random: Random) -> None:
        self.crew, self.name, self.random = crew, name, random
        self.path, self.strategy = f"/event-types/{name}", strategy
        self.is_over = threading.Event()

    def live(self, retention_ms: int) -> None:
        self._define("POST", "/event-types", "delete", retention_ms)
        publishing = self.crew.start(self._publish)
        try:
            time.sleep(2)
            self._define("PUT", self.path, "compact_and_delete", LONG_MS)
            # Long enough for a short retention to take the earlier events, had it stayed in force.
            time.sleep(SHORT_MS / 1000)
            self._look_until(lambda seen: seen.compacted > 0)
            self._define("PUT", self.path, "compact_and_delete", SHORT_MS)
            self._look_until(lambda seen: seen.expired > 0)
        finally:
            self.is_over.set()
        publishing.result()
        self._retry("DELETE", self.path, None, (200, 404))

    def _retry(
        self, method: str, path: str, body: object, good: tuple[int, ...]
    ) -> list[Reply]:
        """On any node, since a fault may hold one for long."""
        replies: list[Reply] = []

        def works() -> bool:
            node = self.random.choice(self.crew.nodes)
            replies.append(self.crew.attempt(node, method, path, body, timeout=45))
            return replies[-1].status in good or self.crew.stop.is_set()

        if not wait_until(150, works) or replies[-1].status not in good:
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
        history = self.crew.history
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
        """Learns from a refusal that events need a compaction key now, or on this node do not yet."""
        has_keys, history = False, self.crew.history
        for number in itertools.count():
            if self.is_over.wait(0.1):
                return
            item = f"item-{random.randrange(5)}"
            metadata = {"eid": str(uuid.uuid4()), "occurred_at": "2026-01-01T00:00:00Z"}
            if has_keys:
                metadata["partition_compaction_key"] = item
            event, sent_at = (
                {"metadata": metadata, "item": item, "n": number},
                history.now(),
            )
            reply = self.crew.attempt(
                random.choice(self.crew.nodes),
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

    def _look_until(self, is_enough: Callable[[Evidence], bool]) -> None:
        history = self.crew.history

        def look() -> bool:
            sent_at = history.now()
            if (events := self._read()) is None:
                return False
            history.add("remaining", type=self.name, sent_at=sent_at, events=events)
            own = [r for r in history.records[:] if r.get("type") == self.name]
            return is_enough(evidence(Run(own)))

        wait_until(CLEANER_S, lambda: self.crew.stop.is_set() or look())

    def _read(self) -> list[int] | None:
        """All that the log has. None if the reading did not get to its end."""
        node = self.random.choice(self.crew.nodes)
        listed = self.crew.attempt(node, "GET", f"{self.path}/partitions")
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
