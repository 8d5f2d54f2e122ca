"""Judges the exits of relays and outboxes, which must wait out every fault."""

from collections.abc import Iterator

from .run import Run, Violation

UNREACHABLE = 6


def check_sidecars(run: Run) -> Iterator[Violation]:
    """One that cannot reach an end at its start may say so and exit."""
    for ended in run.of["exit"]:
        if ended["status"] != UNREACHABLE or not _in_overlap(run, ended["started_at"]):
            text = f"the {ended['name']} exited with {ended['status']} at {ended['at']:.1f} s"
            yield Violation("gave up", text)


def _in_overlap(run: Run, at: float) -> bool:
    """Its own kill aside, only a second fault keeps a starting program from its ends."""
    marks = [each for each in run.of["overlap"] + run.of["healed"] if each["at"] <= at]
    return bool(marks) and max(marks, key=lambda each: each["at"])["is"] == "overlap"
