"""A consumer's run: one stream after another."""

import asyncio
import random
import time
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypedDict

import anyio

from ._bus import Bus, OpenStream
from ._errors import RioniError
from ._event_types import Json
from ._handlers import Invoke
from ._retry import Outage, log
from ._stopping import Stop
from ._stream import Attempts, Stream
from ._subscriptions import Subscription, time_text
from ._tasks import cancel, detached, wait

_KEEP_ALIVE_SECONDS = 5
_LAST_OPENING_SECONDS = 2


class ConsumerOptions(TypedDict, total=False):
    max_attempts: int | None
    until: Literal["end"] | datetime | None
    commit_timeout: int
    max_uncommitted_events: int
    grace_seconds: int


@dataclass(frozen=True)
class Consuming:
    bus: Bus
    subscription: Subscription
    stop: Stop
    tombstones: bool
    max_attempts: int | None = None
    until: str | datetime | None = None
    commit_timeout: int = 30
    max_uncommitted_events: int = 100
    grace_seconds: int = 5

    def __post_init__(self) -> None:
        if self.max_attempts is not None and self.max_attempts < 1:
            raise ValueError("max_attempts must be at least 1")
        if self.commit_timeout < 1 or self.max_uncommitted_events < 1:
            raise ValueError(
                "commit_timeout and max_uncommitted_events must be at least 1"
            )

    async def run(self, invoke: Invoke) -> None:
        stopped = asyncio.Event()
        outage = Outage(f"reading the subscription {self.subscription.id}")
        attempts: Attempts = {}
        with self.stop.waking(stopped):
            while opened := await self._open(stopped, outage):
                started = time.monotonic()
                stream = Stream(
                    self.bus,
                    self.subscription,
                    opened,
                    commit_timeout=self.commit_timeout,
                    max_attempts=self.max_attempts,
                    attempts=attempts,
                )
                await stream.run(invoke, self.stop)
                if stream.ending == "end_reached" or self.stop.is_set:
                    return
                # A stream that breaks as soon as it opens is still the same outage.
                if (
                    stream.has_committed
                    or time.monotonic() - started > 2 * _KEEP_ALIVE_SECONDS
                ):
                    outage.end()
                if stream.ending:
                    log.info("the bus ended the stream: %r", stream.ending)
                    await wait(stopped, 0.1)
                elif isinstance(stream.failure, RioniError):
                    await wait(stopped, outage.pause_after(stream.failure))
                elif stream.failure:
                    raise stream.failure

    async def _open(self, stopped: asyncio.Event, outage: Outage) -> OpenStream | None:
        is_standing_by = False
        while not self.stop.is_set:
            try:
                return await self._open_once(stopped)
            except RioniError as error:
                if error.is_transient:
                    await wait(stopped, outage.pause_after(error))
                elif error.status == 409:
                    if not is_standing_by:
                        log.info("waiting for a free slot: %s", error)
                    is_standing_by = True
                    await wait(stopped, random.uniform(0.25, 0.75))
                else:
                    raise
        return None

    async def _open_once(self, stopped: asyncio.Event) -> OpenStream | None:
        route = self.subscription.route("events")
        opening = detached(self.bus.open_stream(route, self._parameters()))
        stopping = asyncio.create_task(stopped.wait())
        try:
            await asyncio.wait([opening, stopping], return_when=asyncio.FIRST_COMPLETED)
            # After a stop too: only a stream whose id is known can be left without a grace.
            await asyncio.wait([opening], timeout=_LAST_OPENING_SECONDS)
            await cancel(opening, stopping)
        except asyncio.CancelledError:
            await cancel(opening, stopping)
            if not opening.cancelled() and not opening.exception():
                with anyio.CancelScope(shield=True):
                    await opening.result().response.aclose()
            raise
        return None if opening.cancelled() else opening.result()

    def _parameters(self) -> Json:
        parameters: Json = {
            "batch_limit": 1,  # So that each event has a cursor of its own.
            "batch_flush_timeout": _KEEP_ALIVE_SECONDS,
            "max_uncommitted_events": self.max_uncommitted_events,
            "commit_timeout": self.commit_timeout,
            "grace_seconds": self.grace_seconds,
        }
        if self.tombstones:
            parameters["tombstones"] = True
        if self.until:
            parameters["until"] = time_text(self.until)
        return parameters
