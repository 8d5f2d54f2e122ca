"""Judges the filtered stream, the queues and the webhooks."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from .history import Record
from .run import Place, Run, Violation, place_of, position


class Mode:
    """The events that one subscription should get, and those that it got."""

    def __init__(self, run: Run, mode: Record) -> None:
        self.name, self.kind, above = mode["name"], mode["kind"], mode["above"]
        after = {p: position(at) for p, at in (mode.get("after") or {}).items()}
        self.expected: dict[Place, str] = {
            place_of(row): row["event"]
            for row in run.of["stored"]
            if (above is None or row["total"] > above)
            and position(row["offset"]) > after.get(row["partition"], (0, 0))
        }
        self.in_order: dict[str, list[Place]] = defaultdict(list)
        for place in sorted(self.expected):
            self.in_order[place[0]].append(place)
        self.deliveries = run.in_mode("delivery", self.name)
        self.acks = run.in_mode("ack", self.name)
        self.parked = {place_of(letter) for letter in run.in_mode("parked", self.name)}
        self.accepted = self._accepted()

    def places(self, delivery: Record) -> list[Place]:
        """Returns the places of the expected events that end at the delivery's cursor."""
        expected = self.in_order[delivery["partition"]]
        end = bisect_right(expected, place_of(delivery))
        return expected[max(end - len(delivery["events"]), 0) : end]

    def _accepted(self) -> set[Place]:
        if not self.kind.startswith("queue"):
            taken = (each for each in self.deliveries if each["accepted"])
            return {place for each in taken for place in self.places(each)}
        last: dict[Place, int] = defaultdict(int)
        for lease in self.deliveries:
            last[place_of(lease)] = max(last[place_of(lease)], lease["attempt"])
        # An accept without a reply may have worked, unless the event came again.
        return {
            place_of(ack)
            for ack in self.acks
            if ack["action"] == "accept"
            and (
                ack["result"] == "done"
                or (
                    ack["result"] == "unknown" and ack["attempt"] >= last[place_of(ack)]
                )
            )
        }

    def violation(self, kind: str, place: Place, text: str = "") -> Violation:
        where = f"{self.name}, {place[0]} at {place[1]}"
        return Violation(kind, f"{where}: {text or self.expected.get(place)}")


def subscriptions(run: Run) -> list[Mode]:
    others = ("keys", "feed", "copy")
    return [Mode(run, mode) for mode in run.of["mode"] if mode["kind"] not in others]


def check_deliveries(run: Run) -> Iterator[Violation]:
    for mode in subscriptions(run):
        yield from _contents(mode)
        yield from _unsettled(mode)
        yield from _activity(mode, len(run.of["stored"]))
        if mode.kind.startswith("queue"):
            yield from _settlements(mode)
        if mode.kind == "ordered webhook":
            yield from _order(mode)


def _contents(mode: Mode) -> Iterator[Violation]:
    for delivery in mode.deliveries:
        places, cursor = mode.places(delivery), place_of(delivery)
        expected = [mode.expected[place] for place in places]
        # Only a stream's cursor runs on past what was filtered out.
        is_placed = mode.kind == "stream" or places[-1:] == [cursor]
        if expected != delivery["events"] or not is_placed:
            text = f"received {delivery['events']}, owed {expected}"
            yield mode.violation("wrong events", cursor, text)
    for place in sorted(mode.parked - mode.expected.keys()):
        yield mode.violation("wrong events", place, "parked, but not owed")


def _unsettled(mode: Mode) -> Iterator[Violation]:
    kind = "skipped" if mode.kind == "stream" else "neither accepted nor parked"
    for place in sorted(mode.expected.keys() - mode.accepted - mode.parked):
        yield mode.violation(kind, place)


def _settlements(mode: Mode) -> Iterator[Violation]:
    """An accept or a reject that was answered `done` settles its event for good."""
    settled: dict[Place, Record] = {}
    for ack in mode.acks:
        if ack["result"] == "done" and ack["action"] in ("accept", "reject"):
            place = place_of(ack)
            settled.setdefault(place, ack)
            if (place in mode.parked) != (ack["action"] == "reject"):
                state = "parked" if place in mode.parked else "not parked"
                text = f"{state} after its {ack['action']}"
                yield mode.violation("wrong ending", place, text)
    for lease in mode.deliveries:
        end = settled.get(place_of(lease))
        # The reply to an earlier receive may arrive late, so its time proves nothing.
        if end and (lease["attempt"] > end["attempt"] or lease["sent_at"] > end["at"]):
            text = f"attempt {lease['attempt']} after the {end['action']} of {end['attempt']}"
            yield mode.violation("delivered after its end", place_of(lease), text)


def _order(mode: Mode) -> Iterator[Violation]:
    """No event is sent while an earlier one is open, so first deliveries keep their order too."""
    closed = set(mode.parked)
    waiting = {
        partition: expected[::-1] for partition, expected in mode.in_order.items()
    }
    for delivery in mode.deliveries:
        places, rest = mode.places(delivery), waiting.get(delivery["partition"], [])
        while rest and rest[-1] in closed:
            rest.pop()
        if places and rest and rest[-1] < places[0]:
            text = f"{delivery['events']} overtook {mode.expected[rest[-1]]}"
            yield mode.violation("webhook order", places[0], text)
        if delivery["accepted"]:
            closed.update(places)


def _activity(mode: Mode, stored: int) -> Iterator[Violation]:
    """Requires some activity, since an empty log or parking everything passes the other rules."""
    done = {"accepted": bool(mode.accepted)}
    if mode.kind == "stream":
        done["filtered out"] = len(mode.expected) < stored
    else:
        done["parked"] = bool(mode.parked)
        done["delivered again"] = any(each["attempt"] > 1 for each in mode.deliveries)
    for what in (what for what, happened in done.items() if not happened):
        yield Violation("idle mode", f"{mode.name}: no event was {what}")
