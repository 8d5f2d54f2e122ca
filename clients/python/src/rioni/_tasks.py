"""Small tools for asyncio that Python 3.10 lacks."""

import asyncio
import contextlib
import contextvars
import sys
from collections.abc import Coroutine, Iterator
from typing import Any, TypeVar

import anyio

from ._retry import log

T = TypeVar("T")
INTERRUPTED_SECONDS = 3
_LONG_WAIT_SECONDS = 2


def detached(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """A task outside the caller's context, so that it is no part of the caller's trace."""
    return contextvars.Context().run(asyncio.create_task, work)


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    """Cancels the tasks, and waits until they have ended."""
    with anyio.CancelScope(shield=True):
        # Again and again, since a cancellation can get lost while a socket connects.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=1)


def is_interrupted() -> bool:
    """Whether the caller is cleaning up after Ctrl-C, which asyncio turns into a cancellation."""
    return isinstance(sys.exc_info()[1], KeyboardInterrupt | asyncio.CancelledError)


@contextlib.contextmanager
def logged_if_long(awaited: str) -> Iterator[None]:
    timer = asyncio.get_running_loop().call_later(
        _LONG_WAIT_SECONDS, log.warning, "closing waits for %s", awaited
    )
    try:
        yield
    finally:
        timer.cancel()


async def wait(event: asyncio.Event, seconds: float | None) -> None:
    """Returns when the event is set or the time is up."""
    with anyio.move_on_after(seconds):
        await event.wait()
