"""Judges the event types whose cleanup changed: an event may go only by compaction or by age."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Literal

from .history import Record
from .run import Run, Violation

Fate = Literal["kept", "compacted", "expired", "lost"]


@dataclass(frozen=True)
class Evidence:
    """How many events the checks had to judge."""

    compacted: int
    expired: int
    # From before compaction was turned on, and still there when the cleaner had compacted others.
    outlived_the_change: int


def check_cleanup(run: Run) -> Iterator[Violation]:
    lost = {
        (look["type"], sent["event"])
        for look, fates in _looks(run)
        for sent, fate in fates
        if fate == "lost"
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
    for look, fates in _looks(run):
        has_compacted = any(fate == "compacted" for _, fate in fates)
        for sent, fate in fates:
            outlived = fate == "kept" and sent["key"] is None and has_compacted
            events["outlived" if outlived else fate].add((look["type"], sent["event"]))
    return Evidence(
        *(len(events[fate]) for fate in ("compacted", "expired", "outlived"))
    )


def _looks(run: Run) -> Iterator[tuple[Record, list[tuple[Record, Fate]]]]:
    """Each reading of a log, with the fate of each event that was acknowledged before it."""
    stocked: dict[str, list[Record]] = defaultdict(list)
    for sent in run.of["stocked"]:
        stocked[sent["type"]].append(sent)
    for look in run.of["remaining"]:
        begun = [sent for sent in stocked[look["type"]] if sent["sent_at"] < look["at"]]
        acknowledged = [sent for sent in begun if sent["outcome"] == "acknowledged"]
        newest = {sent["key"]: sent["event"] for sent in acknowledged}
        # A write in doubt can land after any other.
        newest |= {sent["key"]: inf for sent in begun if sent["outcome"] == "unknown"}
        found, horizon = set(look["events"]), _expiry_horizon(run, look)
        fates: list[tuple[Record, Fate]] = []
        for sent in (sent for sent in acknowledged if sent["at"] < look["sent_at"]):
            if sent["event"] in found:
                fates.append((sent, "kept"))
            elif sent["key"] is not None and newest[sent["key"]] > sent["event"]:
                fates.append((sent, "compacted"))
            else:
                fates.append((sent, "expired" if sent["sent_at"] < horizon else "lost"))
        yield look, fates


def _expiry_horizon(run: Run, look: Record) -> float:
    """Events that were sent before this time may have expired when the reading ended."""
    changes = [each for each in run.of["retention"] if each["type"] == look["type"]]
    horizons = [-inf]
    for number, change in enumerate(changes):
        if change["sent_at"] < look["at"]:
            replaced_at = [
                later["at"] for later in changes[number + 1 :] if later["in_force"]
            ]
            horizons.append(min([look["at"], *replaced_at]) - change["ms"] / 1000)
    # The embedded log times its records by the node's clock.
    skews = (skew for skew in run.of["skew"] if skew["began_at"] < look["at"])
    return float(max([*horizons, *(skew["at"] for skew in skews)]))
