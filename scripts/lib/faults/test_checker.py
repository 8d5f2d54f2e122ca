"""The checker finds each kind of violation, and lets pass what the guarantees allow."""

import unittest

from .checker import check
from .history import Record

ACK = "acknowledged"


def at(offset: int, timeline: int = 1) -> str:
    return f"001-{timeline:04x}-{offset:018}"


def publish(time: float, outcome: str, *events: str) -> Record:
    reported = {"events": list(events), "outcomes": [outcome] * len(events)}
    return {"is": "publish", "at": time + 0.1, "sent_at": time, "node": 0} | reported


def receipt(time: float, offset: str, *events: str) -> Record:
    batch = {"partition": "0", "offset": offset, "events": list(events)}
    return {"is": "receipt", "at": time} | batch


def poll(time: float, offset: str) -> Record:
    return {
        "is": "cursors",
        "at": time + 0.1,
        "sent_at": time,
        "offsets": {"0": offset},
    }


def stored(*events: str) -> list[Record]:
    """Events with upper-case names pass the filter."""
    return [
        {"is": "stored", "at": 99, "partition": "0", "offset": at(n), "event": event}
        | {"total": 200 if event.isupper() else 0}
        for n, event in enumerate(events)
    ]


def read(*events: str) -> list[Record]:
    """A log that the subscription has delivered whole."""
    return [receipt(9, at(len(events) - 1), *events), *stored(*events)]


A, B = publish(1, ACK, "a"), publish(2, ACK, "b")
COMMIT = {"is": "commit", "at": 10, "partition": "0", "offset": at(1), "accepted": True}
HEALED = {"is": "healed", "at": 0, "fault": "kill", "nodes": 1, "modes": []}
PROBE = {"is": "probe", "at": 0, "fault": "flip", "claim": "it is reported"}
SWITCHED = stored("b")[0] | {"offset": at(0, timeline=2)}

ALLOWED: dict[str, list[Record]] = {
    "a plain run": [HEALED, A, B, *read("a", "b"), COMMIT, poll(11, at(1))],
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
    "a poll that overlaps a commit": [A, B, *read("a", "b"), COMMIT, poll(9.95, at(0))],
    "a batch across timelines": [
        A,
        B,
        receipt(9, at(0, 2), "a", "b"),
        *stored("a"),
        SWITCHED,
    ],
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
    ("cursor moved back", [A, B, *read("a", "b"), COMMIT, poll(11, at(0))]),
    ("cursor moved back", [A, B, *read("a", "b"), poll(11, at(1)), poll(12, at(0))]),
    ("skipped", [A, B, receipt(9, at(1), "b"), *stored("a", "b")]),
    ("skipped", [A, poll(5, at(0)), *read("a")]),
    ("no recovery", [A, *read("a"), HEALED | {"at": 5}]),
    ("no recovery", [HEALED, A, receipt(31, at(0), "a"), *stored("a")]),
    ("no recovery", [HEALED | {"nodes": 2}, A, *read("a")]),
    ("probe", [PROBE | {"holds": False}]),
]


def keyed(time: float, outcome: str, *events: str) -> Record:
    own = {
        "is": "keyed",
        "publisher": "k",
        "key": events[0],
        "status": 200 if outcome == ACK else 503,
    }
    return publish(time, outcome, *events) | own


def mode(kind: str, above: int | None = None) -> Record:
    return {"is": "mode", "at": 0, "name": kind, "kind": kind, "above": above}


def in_mode(name: str, kind: str, offset: int, **fields: object) -> Record:
    place = {"mode": name, "partition": "0", "offset": at(offset)}
    return {"is": kind, "at": 5} | place | fields


def log(*events: str) -> list[Record]:
    return [publish(1, ACK, *events), *read(*events)]


def lease(offset: int, event: str, attempt: int = 1, sent_at: float = 4) -> Record:
    return in_mode(
        "queue", "delivery", offset, events=[event], attempt=attempt, sent_at=sent_at
    )


def ack(offset: int, result: str, action: str = "accept", attempt: int = 1) -> Record:
    return in_mode(
        "queue", "ack", offset, action=action, result=result, attempt=attempt
    )


def push(offset: int, *events: str, accepted: bool = True, attempt: int = 1) -> Record:
    return in_mode(
        HOOK,
        "delivery",
        offset,
        events=list(events),
        accepted=accepted,
        attempt=attempt,
    )


def batch(offset: int, *events: str) -> Record:
    return in_mode("stream", "delivery", offset, events=list(events), accepted=True)


def unordered(records: list[Record]) -> list[Record]:
    return [r | {"kind": "webhook"} if r["is"] == "mode" else r for r in records]


HOOK = "ordered webhook"
KEYS = [mode("keys"), keyed(0, "unknown", "a"), keyed(1, ACK, "a")]
# In both, p is parked and a is accepted. Each case says what becomes of b.
QUEUE = [
    mode("queue"),
    *log("p", "a", "b"),
    lease(0, "p", 2),
    in_mode("queue", "parked", 0),
    lease(1, "a"),
    ack(1, "done"),
]
PUSHED = [
    mode(HOOK),
    *log("p", "a", "b"),
    push(0, "p", accepted=False, attempt=2),
    in_mode(HOOK, "parked", 0),
]
FILTERED = [mode("stream", 100), *log("A", "b", "C", "d")]
LEASED, B_PARKED = [*QUEUE, lease(2, "b")], in_mode("queue", "parked", 2)
OPEN = "neither accepted nor parked"

ALLOWED |= {
    "a key that is acknowledged twice": [*KEYS, keyed(2, ACK, "a"), *read("a")],
    "a key that is refused, then taken": [
        keyed(0, "not stored", "a"),
        keyed(1, ACK, "a"),
        *read("a"),
    ],
    "an accepted lease": [*LEASED, ack(2, "done")],
    "an accept whose reply was lost": [*LEASED, ack(2, "unknown"), ack(2, "stale")],
    "a lost accept, then a second lease": [
        *LEASED,
        ack(2, "unknown"),
        lease(2, "b", 2),
        ack(2, "done", attempt=2),
    ],
    "a first lease that arrives late": [
        *QUEUE,
        lease(2, "b", 2),
        ack(2, "done", attempt=2),
        lease(2, "b") | {"at": 8},
    ],
    "a rejected lease": [*LEASED, ack(2, "done", "reject"), B_PARKED],
    "a batch that is pushed again": [
        *PUSHED,
        push(2, "a", "b", accepted=False),
        push(2, "a", "b"),
    ],
    "a frozen node's late push": [*PUSHED, push(1, "a"), push(2, "b"), push(1, "a")],
    "overtaking where no order is promised": unordered(
        [*PUSHED, push(2, "b"), push(1, "a")]
    ),
    "a cursor past what was filtered out": [*FILTERED, batch(3, "A", "C")],
    "modes that resume": [
        HEALED | {"modes": ["keys", "stream"]},
        *FILTERED,
        batch(3, "A", "C"),
        keyed(2, ACK, "k"),
        *(record | {"partition": "1"} for record in read("k")),
    ],
}

CAUGHT += [
    ("duplicate despite a key", [*KEYS, *read("a", "a")]),
    ("lost", [*KEYS, B, *read("b")]),
    ("order", [*KEYS, keyed(2, ACK, "b"), *read("b", "a")]),
    ("key stuck", [*KEYS, keyed(2, "not stored", "b"), *read("a")]),
    (OPEN, QUEUE),
    (OPEN, LEASED),
    (OPEN, [*LEASED, ack(2, "stale")]),
    (OPEN, [*LEASED, ack(2, "done", "release")]),
    (OPEN, [*LEASED, ack(2, "unknown"), lease(2, "b", 2, 6)]),
    (OPEN, [*PUSHED, push(1, "a")]),
    (OPEN, [*PUSHED, push(1, "a"), push(2, "b", accepted=False)]),
    ("delivered after its end", [*LEASED, ack(2, "done"), lease(2, "b", 2)]),
    ("delivered after its end", [*LEASED, ack(2, "done"), lease(2, "b", 1, 6)]),
    ("wrong ending", [*LEASED, ack(2, "done"), B_PARKED]),
    ("wrong ending", [*LEASED, ack(2, "unknown"), ack(2, "done", "reject")]),
    ("wrong events", [*QUEUE, lease(2, "a"), ack(2, "done")]),
    ("wrong events", [*LEASED, ack(2, "done"), lease(3, "b")]),
    ("wrong events", [*LEASED, ack(2, "done"), in_mode("queue", "parked", 3)]),
    ("wrong events", [*PUSHED, push(2, "b", "a")]),
    ("webhook order", [*PUSHED, push(2, "b"), push(1, "a")]),
    (
        "webhook order",
        [*PUSHED, push(1, "a", accepted=False), push(2, "b"), push(1, "a")],
    ),
    ("wrong events", [*FILTERED, batch(3, "A", "b", "C")]),
    ("skipped", [*FILTERED, batch(3, "C")]),
    ("idle mode", [*KEYS, mode("keys") | {"in_groups": True}, *read("a")]),
    ("idle mode", [mode("keys"), keyed(1, ACK, "a"), *read("a")]),
    ("idle mode", [mode("stream", 100), *log("a")]),
    ("idle mode", [mode("stream", 100), *log("A"), batch(0, "A")]),
    (
        "idle mode",
        [mode("queue"), *log("p"), lease(0, "p", 2), in_mode("queue", "parked", 0)],
    ),
    ("idle mode", [mode(HOOK), *log("a"), push(0, "a", attempt=2)]),
    (
        "idle mode",
        [mode(HOOK), *log("p", "a"), in_mode(HOOK, "parked", 0), push(1, "a")],
    ),
    ("no recovery", [HEALED | {"modes": ["keys"]}, *log("a")]),
    (
        "no recovery",
        [HEALED | {"modes": ["stream"]}, *FILTERED, batch(3, "A", "C") | {"at": 31}],
    ),
]


def stocked(event: int, key: str | None, outcome: str = ACK) -> Record:
    """Its number is also the second in which it was sent."""
    fields = {"type": "s", "event": event, "key": key, "outcome": outcome}
    return {"is": "stocked", "at": event + 0.1, "sent_at": event} | fields


def retention(time: float, seconds: int, *, in_force: bool = True) -> Record:
    fields = {"type": "s", "ms": seconds * 1000, "in_force": in_force}
    return {"is": "retention", "at": time + 0.1, "sent_at": time} | fields


def remaining(time: float, *events: int) -> Record:
    fields = {"type": "s", "events": list(events)}
    return {"is": "remaining", "at": time + 0.1, "sent_at": time} | fields


# Two events from before compaction, and three with keys. In the end all expire.
EVENTS = [
    stocked(1, None),
    stocked(2, None),
    stocked(4, "a"),
    stocked(5, "a"),
    stocked(6, "b"),
]
EXPIRY = [retention(50, 1), remaining(60)]
LONG = [retention(0, 100), *EVENTS]
RAISED = [retention(0, 4), retention(3, 100), *EVENTS]
SKEW = {"is": "skew", "at": 3, "began_at": 2}

ALLOWED |= {
    "compaction of later events": [*LONG, remaining(9, 1, 2, 5, 6), *EXPIRY],
    "a retention that was raised in time": [*RAISED, remaining(9, 1, 2, 5, 6), *EXPIRY],
    "a raise that was left for later": [
        retention(0, 4),
        retention(3, 100, in_force=False),
        *EVENTS,
        remaining(9, 6),
        *EXPIRY,
    ],
    "a replacement in doubt": [
        *LONG,
        stocked(7, "b", "unknown"),
        remaining(9, 1, 2, 5),
        *EXPIRY,
    ],
    "expiry by a wrong clock": [*LONG, SKEW, remaining(9, 5, 6), *EXPIRY],
}

CAUGHT += [
    # Compaction wrongly drops earlier events, for having no key or by their partition keys.
    ("lost", [*LONG, remaining(9, 5, 6), *EXPIRY]),
    ("lost", [*LONG, remaining(9, 2, 5, 6), *EXPIRY]),
    ("lost", [*LONG, remaining(9, 1, 2, 4, 6), *EXPIRY]),
    ("lost", [*LONG, stocked(7, "b", "not stored"), remaining(9, 1, 2, 5), *EXPIRY]),
    ("lost", [*RAISED, remaining(9, 2, 5, 6), *EXPIRY]),
    ("lost", [*LONG, retention(7, 4), remaining(9, 5)]),
    ("lost", [*LONG, SKEW, remaining(9, 5), *EXPIRY]),
    ("idle mode", [*LONG, remaining(9, 1, 2, 4, 5, 6)]),
    ("idle mode", [*LONG, remaining(9, 1, 2, 5, 6)]),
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
