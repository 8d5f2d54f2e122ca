"""A history, indexed for the checker. An event is named "PUBLISHER-NUMBER"."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass

from .history import Record

# A timeline and an offset in it.
Position = tuple[int, int]
# An event in the log: its partition, and its position there.
Place = tuple[str, Position]


@dataclass(frozen=True)
class Violation:
    kind: str
    detail: str


def position(offset: str) -> Position:
    _, timeline, number = offset.split("-", 2)
    return int(timeline, 16), int(number)


def place_of(record: Record) -> Place:
    return record["partition"], position(record["offset"])


class Run:
    def __init__(self, records: list[Record]) -> None:
        self.of: dict[str, list[Record]] = defaultdict(list)
        for record in records:
            self.of[record["is"]].append(record)
        # Each partition's events, in the order in which they were read.
        self.log: dict[str, list[tuple[Position, str]]] = defaultdict(list)
        for row in self.of["stored"]:
            self.log[row["partition"]].append((position(row["offset"]), row["event"]))
        self.received_at: dict[str, float] = {}
        for receipt in self.of["receipt"]:
            for event in receipt["events"]:
                self.received_at.setdefault(event, receipt["at"])

    def count_through(self, partition: str, offset: str) -> int:
        rows = self.log[partition]
        return bisect_right(rows, position(offset), key=lambda row: row[0])

    def in_mode(self, kind: str, mode: str) -> list[Record]:
        return [record for record in self.of[kind] if record["mode"] == mode]

    def log_at(self, mode: str, end: str) -> dict[str, list[Record]]:
        """Returns the events in each partition at the source or the target of a feed."""
        logs = (
            log["partitions"] for log in self.in_mode("log", mode) if log["end"] == end
        )
        return next(logs, {})
