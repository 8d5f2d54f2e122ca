"""Backoff, and the logging of outages."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ._errors import ApiError, RioniError

log = logging.getLogger("rioni")
T = TypeVar("T")


def backoff(failures: int, longest: float = 5.0) -> float:
    """Seconds to wait after so many failures in a row: doubling from 0.1, with jitter."""
    step = 0.1 * 2.0 ** min(failures - 1, 20)
    return random.uniform(min(step, longest / 2), min(2 * step, longest))


class Outage:
    """A run of failures of one activity. Its first failure and its end are logged."""

    def __init__(self, activity: str) -> None:
        self._activity = activity
        self._failures = 0

    def pause_after(self, error: RioniError) -> float:
        self._failures += 1
        level = logging.WARNING if self._failures == 1 else logging.DEBUG
        log.log(level, "%s failed, and is tried again: %s", self._activity, error)
        asked = error.retry_after if isinstance(error, ApiError) else 0.0
        return max(asked, backoff(self._failures))

    def end(self) -> None:
        if self._failures:
            log.info("%s works again", self._activity)
        self._failures = 0


async def retrying(
    activity: str,
    attempt: Callable[[], Awaitable[T]],
    seconds: float = math.inf,
    *,
    conflicts: bool = False,
) -> T:
    """Repeats `attempt` after transient errors and, with `conflicts`, after a 409."""
    deadline = time.monotonic() + seconds
    outage = Outage(activity)
    while True:
        try:
            result = await attempt()
        except RioniError as error:
            if not (error.is_transient or (conflicts and error.status == 409)):
                raise
            pause = outage.pause_after(error)
            if time.monotonic() + pause >= deadline:
                raise
            await asyncio.sleep(pause)
        else:
            outage.end()
            return result
