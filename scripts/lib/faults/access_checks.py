"""Judges the requests that had no right."""

from collections.abc import Iterator

from .run import Run, Violation

REFUSALS = (401, 403)


def check_access(run: Run) -> Iterator[Violation]:
    tried = run.of["outsider"]
    for each in tried:
        if 200 <= each["status"] < 300:
            detail = f"{each['attempt']} got {each['status']} at {each['at']:.1f} s"
            yield Violation("let in", detail)
    refused = {each["attempt"] for each in tried if each["status"] in REFUSALS}
    for attempt in sorted({each["attempt"] for each in tried} - refused):
        yield Violation("idle mode", f"no {attempt} was refused")
    if run.of["secured"] and not tried:
        yield Violation("idle mode", "no request without a right was made")
