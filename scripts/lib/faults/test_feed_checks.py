"""The checks of feeds, relays, their programs and rights each catch a violation."""

import unittest

from .checker import check
from .history import Record
from .test_checker import ACK, A, at, publish, read, receipt, stored


def event(n: int, key: str = "k") -> Record:
    return {"id": f"e{n}", "key": key, "n": n}


def mode(kind: str = "feed", *also: str) -> Record:
    return {"is": "mode", "at": 0, "name": "m", "kind": kind, "also": also}


def fed(outcome: str, *events: Record) -> Record:
    named = {"events": [each["id"] for each in events], "bodies": list(events)}
    return {"is": "fed", "at": 2, "sent_at": 1, "mode": "m", "outcome": outcome} | named


def fetched(*events: Record, partition: str = "0", time: float = 3) -> Record:
    named = {"events": [each["id"] for each in events], "bodies": list(events)}
    return {"is": "fetched", "at": time, "mode": "m", "partition": partition} | named


def log(end: str, *partitions: list[Record]) -> Record:
    numbered = {str(number): events for number, events in enumerate(partitions)}
    return {"is": "log", "at": 99, "mode": "m", "end": end, "partitions": numbered}


def served(*events: Record) -> list[Record]:
    return [fetched(*events), log("target", list(events))]


def exit_of(status: int, started_at: float) -> Record:
    return {
        "is": "exit",
        "at": 50,
        "name": "relay",
        "status": status,
        "started_at": started_at,
    }


def outsider(status: int, attempt: str = "publish with no token") -> Record:
    return {"is": "outsider", "at": 1, "attempt": attempt, "status": status}


def healed(time: float, *modes: str) -> Record:
    return {"is": "healed", "at": time, "fault": "kill", "nodes": 1, "modes": modes}


def late_filter(after: int, *events: str) -> list[Record]:
    """The log is a, B, C, and the subscription gets `events`."""
    own = {"name": "m", "kind": "stream", "above": 150, "after": {"0": at(after)}}
    got = {"is": "delivery", "mode": "m", "accepted": True}
    return [
        {"is": "mode", "at": 0} | own,
        publish(1, ACK, "a", "B", "C"),
        receipt(9, at(2), "a", "B", "C"),
        receipt(9, at(2), *events) | got,
        *stored("a", "B", "C"),
    ]


E0, E1, OTHER = event(0), event(1), event(2, "other")
ONE, BOTH = [mode(), fed(ACK, E0)], [mode(), fed(ACK, E0, E1)]
COPY = [mode("copy"), log("source", [E0, E1])]
OVERLAP = {"is": "overlap", "at": 0, "faults": ["kill node", "kill relay"]}
SECURED = {"is": "secured", "at": 0}
RECOVERING = [healed(0, "m"), A, *read("a"), *ONE, log("target", [E0])]

ALLOWED: dict[str, list[Record]] = {
    "a plain feed": [*BOTH, *served(E0, E1)],
    "a repeated delivery": [*BOTH, fetched(E0), *served(E0, E1)],
    "added metadata": [*ONE, *served(E0 | {"metadata": {"eid": "1"}})],
    "a commit in doubt that is missing": [*ONE, fed("unknown", E1), *served(E0)],
    "a commit in doubt that lands late": [
        mode(),
        fed("unknown", E0),
        fed(ACK, E1),
        *served(E1, E0),
    ],
    "another key's overtaking": [*ONE, fed(ACK, OTHER), *served(OTHER, E0)],
    "a rollback": [
        mode("feed", "not stored"),
        fed(ACK, E0),
        fed("not stored", E1),
        *served(E0),
    ],
    "a feed that resumes": [*RECOVERING, fetched(E0)],
    "an equal copy": [*COPY, log("target", [E0, E1])],
    "a start while an end is down": [OVERLAP, exit_of(6, 1)],
    "refusals and failures": [SECURED, outsider(401), outsider(503), outsider(0)],
    "a subscription that starts late": late_filter(1, "C"),
}
CAUGHT: list[tuple[str, list[Record]]] = [
    ("lost", [*BOTH, *served(E0)]),
    ("lost", ONE),
    ("duplicate", [*BOTH, *served(E0, E1, E1)]),
    ("duplicate", [*ONE, fed("unknown", E1), *served(E0, E1, E1)]),
    ("refused but stored", [*ONE, fed("not stored", E1), *served(E0, E1)]),
    ("refused but stored", [*ONE, fed("invalid", E1), *served(E0, E1)]),
    ("refused but stored", [*ONE, *served(E0, E1)]),
    ("changed", [*ONE, *served(E0 | {"n": 7})]),
    ("key order", [*BOTH, *served(E1, E0)]),
    (
        "key order",
        [*BOTH, fetched(E0), fetched(E1, partition="1"), log("target", [E0], [E1])],
    ),
    ("skipped", [*BOTH, fetched(E1), log("target", [E0, E1])]),
    ("two contents", [*ONE, fetched(E0 | {"n": 7}), *served(E0)]),
    ("two contents", [*ONE, fetched(E1), *served(E0)]),
    ("idle mode", [mode()]),
    ("idle mode", [mode("feed", "invalid"), fed(ACK, E0), *served(E0)]),
    ("no recovery", [*RECOVERING, fetched(E0, time=31)]),
    ("copy differs", [*COPY, log("target", [E0])]),
    ("copy differs", [*COPY, log("target", [E0, E1, E1])]),
    ("copy differs", [*COPY, log("target", [E1, E0])]),
    ("copy differs", [*COPY, log("target", [E0], [E1])]),
    ("copy differs", [*COPY, log("target", [E0, E1 | {"metadata": {}}])]),
    ("copy differs", [*ONE, *served(E0), log("source", [E0, E1])]),
    ("copy differs", COPY),
    ("idle mode", [mode("copy")]),
    ("gave up", [exit_of(6, 1)]),
    ("gave up", [OVERLAP, exit_of(7, 1)]),
    ("gave up", [OVERLAP, healed(0.5), A, *read("a"), exit_of(6, 1)]),
    ("let in", [outsider(401), outsider(200)]),
    ("let in", [outsider(403), outsider(207)]),
    ("idle mode", [outsider(401), outsider(503, "receive with no token")]),
    ("idle mode", [SECURED]),
    ("skipped", late_filter(0, "C")),
    ("wrong events", late_filter(1, "B", "C")),
]


class FeedChecksTest(unittest.TestCase):
    def test_what_is_allowed_passes(self) -> None:
        for name, records in ALLOWED.items():
            with self.subTest(name):
                self.assertEqual(check(records), [])

    def test_each_violation_is_caught_as_its_own_kind(self) -> None:
        for number, (kind, records) in enumerate(CAUGHT):
            with self.subTest(f"{number}: {kind}"):
                self.assertEqual({found.kind for found in check(records)}, {kind})
