"""What the two forms of the client share: the connection, and all that runs on it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from typing_extensions import Unpack

from ._bus import Bus, ClientOptions
from ._event_types import EventType
from ._options import check_kinds
from ._producing import CallSoon, ProducerOptions, Producing
from ._stopping import Stop
from ._tasks import INTERRUPTED_SECONDS, logged_if_long

_RUNS_END_SECONDS = 30


class Core:
    def __init__(self, url: str | None, **options: Unpack[ClientOptions]) -> None:
        self.bus = Bus(url, **options)
        self._producers: set[Producing] = set()
        self._runs: dict[asyncio.Future[None], Stop] = {}
        self._is_closed = False

    def producing(
        self,
        target: EventType[Any] | str,
        call_soon: CallSoon,
        options: ProducerOptions,
    ) -> Producing:
        def call_if_open(start: Callable[[], None]) -> None:
            self._check_open()
            call_soon(start)

        check_kinds(ProducerOptions, options)
        return Producing(self.bus, target, call_if_open, self._producers, **options)

    async def run(self, stop: Stop, work: Callable[[], Awaitable[None]]) -> None:
        self._check_open()
        ended = asyncio.get_running_loop().create_future()
        self._runs[ended] = stop
        try:
            await work()
        finally:
            del self._runs[ended]
            ended.set_result(None)

    async def close(self, is_interrupted: bool) -> None:
        """Stops the runs first, since their handlers may still publish."""
        try:
            for stop in self._runs.values():
                stop.set()
            if self._runs:
                seconds = INTERRUPTED_SECONDS if is_interrupted else _RUNS_END_SECONDS
                with logged_if_long(f"consumers and workers, up to {seconds} seconds"):
                    await asyncio.wait(self._runs, timeout=seconds)
            self._is_closed = True
            closing = [it.close(is_interrupted) for it in self._producers.copy()]
            for outcome in await asyncio.gather(*closing, return_exceptions=True):
                if outcome:
                    raise outcome
        finally:
            self._is_closed = True
            with anyio.CancelScope(shield=True):
                for producer in self._producers.copy():
                    await producer.abort()
                await self.bus.close()

    def _check_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("the client is closed")
