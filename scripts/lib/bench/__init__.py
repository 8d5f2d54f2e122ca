"""The benchmark. Run it with scripts/bench."""

import sys


class BenchError(Exception):
    """An event was lost, or a row cannot be measured. A missed target is not an error."""


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
