"""Judges the publishes that carried an Idempotency-Key."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from .run import Run, Violation


def check_keys(run: Run) -> Iterator[Violation]:
    reported: dict[str, set[str]] = defaultdict(set)
    for sent in run.of["keyed"]:
        for event, outcome in zip(sent["events"], sent["outcomes"], strict=True):
            reported[event].add(outcome)
    copies = Counter(row["event"] for row in run.of["stored"])
    for event, outcomes in reported.items():
        found = copies[event]
        detail = f"{event} is stored {found} times after {sorted(outcomes)}"
        if found > 1:
            yield Violation("duplicate despite a key", detail)
        elif not found and "acknowledged" in outcomes:
            yield Violation("lost", detail)

    # No key expires during a run, so each must get a 200 in the end.
    settled = {sent["key"] for sent in run.of["keyed"] if sent["status"] == 200}
    for key in sorted({sent["key"] for sent in run.of["keyed"]} - settled):
        yield Violation("key stuck", f"no repeat of {key} got a 200")

    attempts = Counter(sent["key"] for sent in run.of["keyed"])
    has_repeated = any(
        attempts[sent["key"]] > 1 and "acknowledged" in sent["outcomes"]
        for sent in run.of["keyed"]
    )
    if not has_repeated and any(mode["kind"] == "keys" for mode in run.of["mode"]):
        yield Violation("idle mode", "no repeated key was acknowledged")
    if not run.of["grouped"] and any(mode.get("in_groups") for mode in run.of["mode"]):
        yield Violation("idle mode", "no keyed batches were written together")
