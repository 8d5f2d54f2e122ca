"""The checks of keys and times find each kind of violation, and let pass what is allowed."""

import unittest

from .history import Record
from .orders import customer
from .run import Run
from .scheduling_checks import check_scheduling
from .test_checker import at, mode

QUEUE, HOOK = "queue by key", "webhook by key"
# Three events of one key, and one of another. The third is in a partition of its own.
SAME = [name for name in map(str, range(999)) if customer(name) == 0][:3]
EVENTS = [*SAME, next(name for name in map(str, range(9)) if customer(name) != 0)]
SKEW = {"is": "skew", "began_at": 0, "at": 1}


def record(
    kind: str, name: str, event: int, time: float, /, **fields: object
) -> Record:
    place = {"partition": "1" if event == 2 else "0", "offset": at(event)}
    usual = {"attempt": 1, "sent_at": time, "early_s": 0, "receipt": time}
    return {"is": kind, "mode": name, "at": time} | place | usual | fields


def lease(event: int, time: float, **fields: object) -> Record:
    return record("delivery", QUEUE, event, time, events=[EVENTS[event]], **fields)


def ack(event: int, time: float, action: str = "accept", **fields: object) -> Record:
    return record("ack", QUEUE, event, time, action=action, result="done") | fields


def request(event: int, time: float, *, accepted: bool = True) -> Record:
    return record(
        "delivery", HOOK, event, time, events=[EVENTS[event]], accepted=accepted
    )


CASES: list[tuple[set[str], list[Record]]] = [
    (set(), [lease(0, 1), lease(3, 1), ack(0, 2), lease(1, 3), ack(1, 4), lease(2, 5)]),
    (set(), [lease(0, 1), ack(0, 2, "defer", receipt=1), lease(0, 3.1)]),
    (set(), [lease(0, 1), record("parked", QUEUE, 0, 9), lease(1, 3)]),
    (set(), [SKEW, lease(0, 2, early_s=1)]),
    (set(), [request(0, 1), request(3, 1), request(1, 2), request(0, 3)]),
    ({"early"}, [lease(0, 1, early_s=0.001)]),
    ({"early"}, [lease(0, 1), ack(0, 2, "defer", receipt=1), lease(0, 2.9)]),
    ({"key order"}, [lease(1, 1), ack(1, 2), lease(0, 3), ack(0, 4)]),
    ({"key order"}, [lease(0, 1), ack(0, 2, "release"), lease(1, 3), lease(0, 4)]),
    ({"two of one key"}, [lease(0, 1), lease(2, 2), ack(0, 3), ack(2, 4)]),
    ({"key order"}, [request(0, 1, accepted=False), request(1, 2), request(0, 3)]),
]


class SchedulingTest(unittest.TestCase):
    def test_each_history_has_exactly_its_violations(self) -> None:
        log = [
            record("stored", "", n, 99, event=name, total=0)
            for n, name in enumerate(EVENTS)
        ]
        for number, (kinds, records) in enumerate(CASES):
            with self.subTest(number):
                run = Run([mode(QUEUE), mode(HOOK), *log, *records])
                self.assertEqual({found.kind for found in check_scheduling(run)}, kinds)
