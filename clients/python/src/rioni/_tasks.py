"""Small tools for asyncio that Python 3.10 lacks."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any, TypeVar

import anyio

T = TypeVar("T")


def detached(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """A task outside the caller's context, so that it is no part of the caller's trace."""
    return contextvars.Context().run(asyncio.create_task, work)


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    """Cancels the tasks, and waits until they have ended."""
    with anyio.CancelScope(shield=True):
        # Again and again, since a cancellation can get lost while a socket connects.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=1)


async def wait(event: asyncio.Event, seconds: float | None) -> None:
    """Returns when the event is set or the time is up."""
    with anyio.move_on_after(seconds):
        await event.wait()
