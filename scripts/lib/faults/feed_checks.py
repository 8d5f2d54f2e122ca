"""Judges the feeds: Avro, the adopted topic, the outbox and the relay into the bus."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from .history import Record
from .run import Run, Violation


def check_feeds(run: Run) -> Iterator[Violation]:
    for mode in run.of["mode"]:
        if mode["kind"] == "feed":
            feed = _Feed(run, mode["name"])
            yield from feed.copies()
            yield from feed.contents()
            yield from feed.order()
            yield from feed.deliveries(run.in_mode("fetched", feed.name))
            for outcome in {"acknowledged", *mode["also"]} - set(
                feed.outcomes.values()
            ):
                yield feed.violation("idle mode", f"no event was {outcome}")


class _Feed:
    def __init__(self, run: Run, name: str) -> None:
        self.name = name
        fed = [
            (body, sent) for sent in run.in_mode("fed", name) for body in sent["bodies"]
        ]
        self.sent = {body["id"]: body for body, _ in fed}
        self.outcomes = {body["id"]: sent["outcome"] for body, sent in fed}
        self.stored: list[tuple[str, Record]] = [
            (partition, event)
            for partition, events in run.log_at(name, "target").items()
            for event in events
        ]

    def violation(self, kind: str, text: str) -> Violation:
        return Violation(kind, f"{self.name}: {text}")

    def copies(self) -> Iterator[Violation]:
        """Every way in promises no duplicate, even for a write in doubt."""
        copies = Counter(str(event.get("id")) for _, event in self.stored)
        for event in sorted(self.outcomes.keys() | copies.keys()):
            outcome, found = self.outcomes.get(event, "never sent"), copies[event]
            text = f"{event} was {outcome}, and is stored {found} times"
            if found and outcome not in ("acknowledged", "unknown"):
                yield self.violation("refused but stored", text)
            elif found > 1:
                yield self.violation("duplicate", text)
            elif not found and outcome == "acknowledged":
                yield self.violation("lost", text)

    def contents(self) -> Iterator[Violation]:
        for _, event in self.stored:
            payload = {
                name: value for name, value in event.items() if name != "metadata"
            }
            if (sent := self.sent.get(event.get("id"))) and payload != sent:
                yield self.violation("changed", f"sent {sent}, stored {payload}")

    def order(self) -> Iterator[Violation]:
        """A key's events have rising numbers. A write in doubt may land at any time."""
        by_key = defaultdict(list)
        for partition, event in self.stored:
            if self.outcomes.get(event.get("id")) == "acknowledged":
                sent = self.sent[event["id"]]
                by_key[sent["key"]].append((partition, sent["n"]))
        for key, events in by_key.items():
            for earlier, later in pairwise(events):
                if later[0] != earlier[0] or later[1] < earlier[1]:
                    yield self.violation(
                        "key order", f"{key}: {later} follows {earlier}"
                    )

    def deliveries(self, fetched: list[Record]) -> Iterator[Violation]:
        stored = defaultdict(list)
        for partition, event in self.stored:
            stored[event.get("id")].append((partition, event))
        for batch in fetched:
            for event in batch["bodies"]:
                if (batch["partition"], event) not in stored.get(event.get("id"), []):
                    yield self.violation(
                        "two contents", f"{event} was delivered, but is not stored"
                    )
        delivered = {event for batch in fetched for event in batch["events"]}
        for name in sorted(stored.keys() - delivered, key=str):
            yield self.violation("skipped", f"{name} was not delivered")
