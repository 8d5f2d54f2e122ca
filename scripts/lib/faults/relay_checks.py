"""Judges the relays: each partition of a copy must equal that of its source."""

from collections.abc import Iterator
from itertools import zip_longest

from .run import Run, Violation


def check_relays(run: Run) -> Iterator[Violation]:
    relayed = {log["mode"] for log in run.of["log"] if log["end"] == "source"}
    relayed |= {mode["name"] for mode in run.of["mode"] if mode["kind"] == "copy"}
    for mode in sorted(relayed):
        source, target = run.log_at(mode, "source"), run.log_at(mode, "target")
        if not any(source.values()):
            yield Violation("idle mode", f"{mode}: there was nothing to copy")
        for partition in sorted(source.keys() | target.keys()):
            pairs = zip_longest(source.get(partition, []), target.get(partition, []))
            for index, (original, copy) in enumerate(pairs):
                if original != copy:
                    text = f"event {index} of partition {partition} is {copy}, for {original}"
                    yield Violation("copy differs", f"{mode}: {text}")
                    break
