"""The checker finds each kind of violation, and lets pass what the guarantees allow."""

import unittest

from .checker import check
from .history import Record

ACK = "acknowledged"


def at(offset: int, timeline: int = 1) -> str:
    return f"001-{timeline:04x}-{offset:018}"


def publish(time: float, outcome: str, *events: str) -> Record:
    told = {"events": list(events), "outcomes": [outcome] * len(events)}
    return {"is": "publish", "at": time + 0.1, "sent_at": time, "node": 0} | told


def receipt(time: float, offset: str, *events: str) -> Record:
    batch = {"partition": "0", "offset": offset, "events": list(events)}
    return {"is": "receipt", "at": time} | batch


def look(time: float, offset: str) -> Record:
    return {
        "is": "cursors",
        "at": time + 0.1,
        "sent_at": time,
        "offsets": {"0": offset},
    }


def stored(*events: str) -> list[Record]:
    return [
        {"is": "stored", "at": 99, "partition": "0", "offset": at(n), "event": event}
        for n, event in enumerate(events)
    ]


def read(*events: str) -> list[Record]:
    """A log that the subscription has delivered whole."""
    return [receipt(9, at(len(events) - 1), *events), *stored(*events)]


A, B = publish(1, ACK, "a"), publish(2, ACK, "b")
COMMIT = {"is": "commit", "at": 10, "partition": "0", "offset": at(1), "accepted": True}
HEALED = {"is": "healed", "at": 0, "fault": "kill", "nodes": 1}
PROBE = {"is": "probe", "at": 0, "fault": "flip", "claim": "it is reported"}
SEAM = stored("b")[0] | {"offset": at(0, timeline=2)}

ALLOWED: dict[str, list[Record]] = {
    "a plain run": [HEALED, A, B, *read("a", "b"), COMMIT, look(11, at(1))],
    "a retry's duplicate": [publish(0, "unknown", "a"), A, *read("a", "a")],
    "a write in doubt that is missing": [A, publish(2, "unknown", "b"), *read("a")],
    "a write in doubt that lands late": [
        publish(1, "unknown", "a"),
        B,
        *read("b", "a"),
    ],
    "half a batch, then all of it": [
        publish(0, "unknown", "a", "b"),
        publish(1, ACK, "a", "b"),
        *read("b", "a", "b"),
    ],
    "a retry that a repartitioning sends elsewhere": [
        publish(0, "unknown", "a", "b"),
        publish(1, ACK, "a", "b"),
        *read("b", "a"),
        *(record | {"partition": "1"} for record in read("b")),
    ],
    "a redelivery": [A, receipt(5, at(0), "a"), *read("a")],
    "a look that overlaps a commit": [A, B, *read("a", "b"), COMMIT, look(9.95, at(0))],
    "a batch across a seam": [A, B, receipt(9, at(0, 2), "a", "b"), *stored("a"), SEAM],
    "a probe that holds": [PROBE | {"holds": True}],
}

CAUGHT: list[tuple[str, list[Record]]] = [
    ("lost", [A, B, *read("a")]),
    ("refused but stored", [A, publish(2, "invalid", "b"), *read("a", "b")]),
    ("refused but stored", [A, publish(2, "not stored", "b"), *read("a", "b")]),
    ("refused but stored", [A, *read("a", "never sent")]),
    ("duplicate", [A, *read("a", "a")]),
    ("duplicate", [publish(0, "not stored", "a"), A, *read("a", "a")]),
    ("order", [A, B, *read("b", "a")]),
    ("order", [publish(1, ACK, "a", "b"), *read("b", "a")]),
    ("two contents", [A, B, receipt(5, at(0), "b"), *read("a", "b")]),
    ("two contents", [A, *read("a"), receipt(10, at(1), "a")]),
    ("cursor moved back", [A, B, *read("a", "b"), COMMIT, look(11, at(0))]),
    ("cursor moved back", [A, B, *read("a", "b"), look(11, at(1)), look(12, at(0))]),
    ("skipped", [A, B, receipt(9, at(1), "b"), *stored("a", "b")]),
    ("skipped", [A, look(5, at(0)), *read("a")]),
    ("no recovery", [A, *read("a"), HEALED | {"at": 5}]),
    ("no recovery", [HEALED, A, receipt(31, at(0), "a"), *stored("a")]),
    ("no recovery", [HEALED | {"nodes": 2}, A, *read("a")]),
    ("probe", [PROBE | {"holds": False}]),
]


class CheckerTest(unittest.TestCase):
    def test_what_is_allowed_passes(self) -> None:
        for name, records in ALLOWED.items():
            with self.subTest(name):
                self.assertEqual(check(records), [])

    def test_each_violation_is_caught_as_its_own_kind(self) -> None:
        for number, (kind, records) in enumerate(CAUGHT):
            with self.subTest(f"{number}: {kind}"):
                self.assertEqual({found.kind for found in check(records)}, {kind})
