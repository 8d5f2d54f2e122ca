"""Judges the event types whose cleanup changed: an event may go only by compaction or by age."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Literal

from .history import Record
from .run import Run, Violation

State = Literal["kept", "compacted", "expired", "lost"]


@dataclass(frozen=True)
class Evidence:
    """How many events the checks covered."""

    compacted: int
    expired: int
    # Events from before compaction was turned on that remained after others were compacted.
    outlived_the_change: int


def check_cleanup(run: Run) -> Iterator[Violation]:
    lost = {
        (read["type"], sent["event"])
        for read, states in _reads(run)
        for sent, state in states
        if state == "lost"
    }
    for name, event in sorted(lost):
        yield Violation(
            "lost", f"{name}: {event} is gone, though neither replaced nor expired"
        )
    if run.of["retention"]:
        seen = evidence(run)
        if not (seen.compacted and seen.expired):
            yield Violation("idle mode", f"the cleaner was not seen at work: {seen}")


def evidence(run: Run) -> Evidence:
    events: dict[str, set[tuple[str, int]]] = defaultdict(set)
    for read, states in _reads(run):
        has_compacted = any(state == "compacted" for _, state in states)
        for sent, state in states:
            outlived = state == "kept" and sent["key"] is None and has_compacted
            events["outlived" if outlived else state].add((read["type"], sent["event"]))
    return Evidence(
        *(len(events[state]) for state in ("compacted", "expired", "outlived"))
    )


def _reads(run: Run) -> Iterator[tuple[Record, list[tuple[Record, State]]]]:
    """Yields each read of a log, with the state of each event that was acknowledged before it."""
    published: dict[str, list[Record]] = defaultdict(list)
    for sent in run.of["stocked"]:
        published[sent["type"]].append(sent)
    for read in run.of["remaining"]:
        begun = [
            sent for sent in published[read["type"]] if sent["sent_at"] < read["at"]
        ]
        acknowledged = [sent for sent in begun if sent["outcome"] == "acknowledged"]
        newest = {sent["key"]: sent["event"] for sent in acknowledged}
        # A write in doubt can land after any other.
        newest |= {sent["key"]: inf for sent in begun if sent["outcome"] == "unknown"}
        found, horizon = set(read["events"]), _expiry_horizon(run, read)
        states: list[tuple[Record, State]] = []
        for sent in (sent for sent in acknowledged if sent["at"] < read["sent_at"]):
            if sent["event"] in found:
                states.append((sent, "kept"))
            elif sent["key"] is not None and newest[sent["key"]] > sent["event"]:
                states.append((sent, "compacted"))
            else:
                states.append(
                    (sent, "expired" if sent["sent_at"] < horizon else "lost")
                )
        yield read, states


def _expiry_horizon(run: Run, read: Record) -> float:
    """Events that were sent before this time may have expired when the read ended."""
    changes = [each for each in run.of["retention"] if each["type"] == read["type"]]
    horizons = [-inf]
    for number, change in enumerate(changes):
        if change["sent_at"] < read["at"]:
            replaced_at = [
                later["at"] for later in changes[number + 1 :] if later["in_force"]
            ]
            horizons.append(min([read["at"], *replaced_at]) - change["ms"] / 1000)
    # The embedded log times its records by the node's clock.
    skews = (skew for skew in run.of["skew"] if skew["began_at"] < read["at"])
    return float(max([*horizons, *(skew["at"] for skew in skews)]))
