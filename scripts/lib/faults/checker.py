"""Judges a run by its history alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from .access_checks import check_access
from .cleanup_checks import check_cleanup
from .delivery_checks import check_deliveries
from .feed_checks import check_feeds
from .history import Record
from .key_checks import check_keys
from .relay_checks import check_relays
from .run import Position, Run, Violation, position
from .scheduling_checks import check_scheduling
from .sidecar_checks import check_sidecars

RECOVERY_S = 30


def check(records: list[Record]) -> list[Violation]:
    run = Run(records)
    rules = (
        _copies,
        check_keys,
        _order,
        _contents,
        _cursors,
        _skips,
        check_deliveries,
        check_scheduling,
        check_cleanup,
        check_feeds,
        check_relays,
        check_sidecars,
        check_access,
        _recovery,
        _probes,
    )
    return [violation for rule in rules for violation in rule(run)]


def _copies(run: Run) -> Iterator[Violation]:
    reported: dict[str, Counter[str]] = defaultdict(Counter)
    for sent in run.of["publish"]:
        for event, outcome in zip(sent["events"], sent["outcomes"], strict=True):
            reported[event][outcome] += 1
    copies = Counter(row["event"] for row in run.of["stored"])
    keyed = {event for sent in run.of["keyed"] for event in sent["events"]}
    for event in sorted((reported.keys() | copies.keys()) - keyed):
        outcomes, found = reported[event], copies[event]
        detail = f"{event} is stored {found} times after {dict(outcomes)}"
        if found < outcomes["acknowledged"]:
            yield Violation("lost", detail)
        elif found > outcomes["acknowledged"] + outcomes["unknown"]:
            yield Violation("duplicate" if found > 1 else "refused but stored", detail)


def _order(run: Run) -> Iterator[Violation]:
    """A publisher's acknowledged events must be stored in the order in which it sent them."""
    attempts = [(str(sent["node"]), sent) for sent in run.of["publish"]]
    attempts += [(sent["publisher"], sent) for sent in run.of["keyed"]]
    batch_of = {
        event: (publisher, sent["sent_at"], index)
        for publisher, sent in attempts
        for index, event in enumerate(sent["events"])
        if sent["outcomes"][index] == "acknowledged"
    }
    first_sent: dict[str, float] = {}
    for _, sent in attempts:
        for event in sent["events"]:
            first_sent.setdefault(event, sent["sent_at"])
    # A retry across a repartitioning lands elsewhere, and a 200 does not say where.
    spread = Counter(
        e for rows in run.log.values() for e in {event for _, event in rows}
    )
    batch_of = {event: batch for event, batch in batch_of.items() if spread[event] == 1}
    for partition, rows in run.log.items():
        for (earlier, _), (later, _) in pairwise(rows):
            if later <= earlier:
                yield Violation("order", f"{partition}: {later} follows {earlier}")
        indexes: dict[str, list[int]] = defaultdict(list)
        for index, (_, event) in enumerate(rows):
            indexes[event].append(index)
        acknowledged = sorted(
            indexes.keys() & batch_of.keys(), key=batch_of.__getitem__
        )
        for one, other in pairwise(acknowledged):
            # An earlier attempt may have stored the later event ahead.
            is_retried = first_sent[other] <= batch_of[one][1]
            is_same_publisher = batch_of[one][0] == batch_of[other][0]
            if (
                is_same_publisher
                and indexes[other][-1 if is_retried else 0] < indexes[one][0]
            ):
                yield Violation("order", f"{partition}: {other} is before {one}")


def _contents(run: Run) -> Iterator[Violation]:
    """A batch must equal the events of the log that end at its cursor."""
    for receipt in run.of["receipt"]:
        partition, offset, events = (
            receipt[k] for k in ("partition", "offset", "events")
        )
        end = run.count_through(partition, offset)
        rows = run.log[partition][max(end - len(events), 0) : end]
        if [event for _, event in rows] != events or rows[-1][0] != position(offset):
            detail = f"{partition} at {offset}: received {events}, stored {rows}"
            yield Violation("two contents", detail)


def _cursors(run: Run) -> Iterator[Violation]:
    """A polled cursor must not be behind a commit or a poll that ended before it was asked for."""
    known = [
        (c["at"], c["partition"], c["offset"])
        for c in run.of["commit"]
        if c["accepted"]
    ]
    for poll in run.of["cursors"]:
        known += [(poll["at"], *pair) for pair in poll["offsets"].items()]
    known.sort(reverse=True)
    floor: dict[str, Position] = {}
    for poll in sorted(run.of["cursors"], key=lambda poll: poll["sent_at"]):
        while known and known[-1][0] < poll["sent_at"]:
            _, partition, offset = known.pop()
            floor[partition] = max(floor.get(partition, (0, 0)), position(offset))
        for partition, least in floor.items():
            shown = poll["offsets"].get(partition)
            if shown is None or position(shown) < least:
                detail = f"{partition} at {poll['at']:.1f} s: {shown} after {least}"
                yield Violation("cursor moved back", detail)


def _skips(run: Run) -> Iterator[Violation]:
    """Every event must be delivered, and before a committed cursor is seen to pass it."""
    delivered_at: dict[tuple[str, int], float] = {}
    for receipt in run.of["receipt"]:
        end = run.count_through(receipt["partition"], receipt["offset"])
        for index in range(end - len(receipt["events"]), end):
            delivered_at.setdefault((receipt["partition"], index), receipt["at"])
    passed_at: dict[tuple[str, int], float] = {}
    reached: Counter[str] = Counter()
    for poll in run.of["cursors"]:
        for partition, offset in poll["offsets"].items():
            end = run.count_through(partition, offset)
            for index in range(reached[partition], end):
                passed_at[partition, index] = poll["at"]
            reached[partition] = max(reached[partition], end)
    for partition, rows in run.log.items():
        for index, (at, event) in enumerate(rows):
            when = delivered_at.get((partition, index))
            if when is None or when > passed_at.get((partition, index), when):
                yield Violation("skipped", f"{partition} at {at}: {event}")


def recovery_s(run: Run, healed: Record) -> float | None:
    """Returns the seconds until a new batch from each node was delivered and every mode worked."""
    since, times = healed["at"], []
    for node in range(healed["nodes"]):
        whole = (
            sent
            for sent in run.of["publish"]
            if sent["node"] == node
            and sent["sent_at"] > since
            and set(sent["outcomes"]) == {"acknowledged"}
        )
        first = next(whole, None)
        if first is None or not all(e in run.received_at for e in first["events"]):
            return None
        times += [first["at"], *(run.received_at[event] for event in first["events"])]
    for mode in healed["modes"]:
        if (resumed := _resumed_at(run, mode, since)) is None:
            return None
        times.append(resumed)
    return float(max(times) - since)


def _resumed_at(run: Run, mode: str, since: float) -> float | None:
    """Returns when the mode first handled an event that was sent after `since`."""
    attempts = run.of["publish"] + run.of["keyed"] + run.of["fed"]
    new = [sent for sent in attempts if sent["sent_at"] > since]
    if mode == "keys":
        done = (
            sent
            for sent in new
            if sent["is"] == "keyed" and "acknowledged" in sent["outcomes"]
        )
    else:
        events = {event for sent in new for event in sent["events"]}
        done = (
            each
            for each in run.in_mode("delivery", mode) + run.in_mode("fetched", mode)
            if each["at"] > since and not events.isdisjoint(each["events"])
        )
    return next((record["at"] for record in done), None)


def stalled(run: Run, healed: Record) -> list[str]:
    """Returns the modes that have not worked since the fault."""
    return [m for m in healed["modes"] if _resumed_at(run, m, healed["at"]) is None]


def _recovery(run: Run) -> Iterator[Violation]:
    for healed in run.of["healed"]:
        seconds = recovery_s(run, healed)
        if seconds is None or seconds > RECOVERY_S:
            took = "never" if seconds is None else f"after {seconds:.1f} s"
            yield Violation(
                "no recovery", f"{healed['fault']}: service returned {took}"
            )


def _probes(run: Run) -> Iterator[Violation]:
    for probe in run.of["probe"]:
        if not probe["holds"]:
            yield Violation("probe", f"{probe['fault']}: not so that {probe['claim']}")
