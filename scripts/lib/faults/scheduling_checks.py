"""Judges order by key, times in events, and deferrals."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from .delivery_checks import Mode, subscriptions
from .history import Record
from .orders import customer
from .run import Place, Run, Violation, place_of
from .workers import DEFER_S

# What was put off under a wrong clock has come by this long after.
SKEW_MARGIN_S = 4


def check_scheduling(run: Run) -> Iterator[Violation]:
    for mode in subscriptions(run):
        if mode.kind.startswith("queue"):
            yield from _deferrals(run, mode)
        if mode.kind.endswith("by key"):
            yield from _times(run, mode)
        if mode.kind == "queue by key":
            yield from _turns(mode)
        if mode.kind == "webhook by key":
            yield from _requests(mode)


def _is_skewed(run: Run, at: float) -> bool:
    return any(s["began_at"] <= at <= s["at"] + SKEW_MARGIN_S for s in run.of["skew"])


def _by_place(records: list[Record]) -> dict[Place, list[Record]]:
    grouped = defaultdict(list)
    for record in records:
        grouped[place_of(record)].append(record)
    return grouped


def _lanes(mode: Mode) -> list[list[Place]]:
    """The places of each key in each partition, in order."""
    lanes = defaultdict(list)
    for place in sorted(mode.expected):
        lanes[customer(mode.expected[place]), place[0]].append(place)
    return list(lanes.values())


def _times(run: Run, mode: Mode) -> Iterator[Violation]:
    for delivery in mode.deliveries:
        if delivery["early_s"] > 0 and not _is_skewed(run, delivery["at"]):
            text = f"{delivery['early_s']:.3f} s before its time"
            yield mode.violation("early", place_of(delivery), text)


def _deferrals(run: Run, mode: Mode) -> Iterator[Violation]:
    leases = _by_place(mode.deliveries)
    for ack in mode.acks:
        if (ack["action"], ack["result"]) != ("defer", "done"):
            continue
        for lease in leases[place_of(ack)]:
            # A lease with a lower attempt is an earlier one, whose reply came late.
            is_next = (
                lease["attempt"] >= ack["attempt"]
                and lease["receipt"] != ack["receipt"]
            )
            waited = lease["at"] - ack["sent_at"]
            if is_next and 0 < waited < DEFER_S and not _is_skewed(run, lease["at"]):
                text = f"{waited:.3f} s after it was deferred by {DEFER_S} s"
                yield mode.violation("early", place_of(ack), text)


def _turns(mode: Mode) -> Iterator[Violation]:
    """From its first lease until it is settled, an event has its key to itself."""
    acks = _by_place(mode.acks)
    # When each event had certainly been leased, and until when it was certainly open.
    turns: dict[Place, tuple[float, float]] = {}
    for place, leases in _by_place(mode.deliveries).items():
        ends = [each for each in acks[place] if each["action"] in ("accept", "reject")]
        asked = [each["sent_at"] for each in ends if each["result"] == "done"]
        if not asked and place not in mode.parked:
            asked = [each["sent_at"] for each in ends if each["result"] == "unknown"]
        last_lease = max(each["sent_at"] for each in leases)
        turns[place] = leases[0]["at"], max(last_lease, min(asked, default=0))
    for lane in _lanes(mode):
        for earlier, later in pairwise(place for place in lane if place in turns):
            if turns[later][0] < turns[earlier][1]:
                yield mode.violation("key order", later, f"overtook {earlier[1]}")
    by_key = defaultdict(list)
    for place, (start, end) in turns.items():
        if start < end and place in mode.expected:
            by_key[customer(mode.expected[place])].append((start, end, place))
    for held in by_key.values():
        for (_, end, earlier), (start, _, later) in pairwise(sorted(held)):
            if start < end:
                text = f"leased while {earlier[0]} at {earlier[1]} was"
                yield mode.violation("two of one key", later, text)


def _requests(mode: Mode) -> Iterator[Violation]:
    """No event is sent before the one ahead of it in its lane has been accepted, unless that was parked."""
    requests = _by_place(mode.deliveries)
    for lane in _lanes(mode):
        for earlier, later in pairwise(p for p in lane if p not in mode.parked):
            accepted = (each["at"] for each in requests[earlier] if each["accepted"])
            if requests[later] and requests[later][0]["at"] < min(
                accepted, default=float("inf")
            ):
                yield mode.violation("key order", later, f"overtook {earlier[1]}")
