"""What the two forms of the producer share."""

import asyncio
import contextlib
import uuid
from collections.abc import Callable, Mapping
from datetime import datetime, timezone
from typing import Any, TypedDict

import anyio
from pydantic_core import to_json

from ._buffer import Buffer, Entry
from ._bus import Bus
from ._errors import PublishError
from ._event_types import DataOp, EventType, Json, Key, encode, key_text
from ._retry import log
from ._sending import Sender
from ._tasks import INTERRUPTED_SECONDS, cancel, detached, logged_if_long
from ._tracing import current_trace

Metadata = Mapping[str, Any]
CallSoon = Callable[[Callable[[], None]], object]


class ProducerOptions(TypedDict, total=False):
    linger_seconds: float
    buffer_bytes: int
    retry_seconds: float


class Producing:
    def __init__(
        self,
        bus: Bus,
        target: EventType[Any] | str,
        call_soon: CallSoon,
        active: set["Producing"],
        *,
        linger_seconds: float = 0.005,
        buffer_bytes: int = 32 << 20,
        retry_seconds: float | None = None,
    ) -> None:
        """`active` are the client's producers with something to send or to report."""
        if retry_seconds is None:
            retry_seconds = bus.retry_seconds
        if not 0 <= linger_seconds < retry_seconds or buffer_bytes < 1:
            raise ValueError(
                "0 <= linger_seconds < retry_seconds and buffer_bytes > 0 must hold"
            )
        self._typed = None if isinstance(target, str) else target
        self._name = target if isinstance(target, str) else target.name
        self._call_soon = call_soon
        self._active = active
        self._linger_seconds = linger_seconds
        self._task: asyncio.Task[None] | None = None
        self.buffer = Buffer(buffer_bytes, self._start_sender)
        self._retry_seconds = retry_seconds
        self._sender = Sender(bus, self._name, self._typed, self.buffer, retry_seconds)

    def event(
        self, event: object, metadata: Metadata | None, data_op: DataOp | None
    ) -> Entry:
        """Encodes at once, so that later changes to the event or the trace have no effect."""
        if self._typed:
            whole = encode(self._typed, event, data_op)
        elif not isinstance(event, Mapping):
            raise TypeError(
                f"a producer by name takes a dict, not {type(event).__name__}"
            )
        else:
            whole = {**event, "data_op": data_op} if data_op else dict(event)
        if metadata:
            whole["metadata"] = {**whole.get("metadata", {}), **metadata}
        category = self._sender.category
        if category == "undefined":
            return Entry(to_json(whole))
        return Entry(to_json(_filled(whole)), None if category else to_json(whole))

    def tombstone(self, key: Key, fields: Mapping[str, Any] | None) -> Entry:
        whole = dict(fields or {})
        whole["metadata"] = {
            **whole.get("metadata", {}),
            "partition_compaction_key": key_text(key),
        }
        return Entry(to_json(_filled(whole)), is_tombstone=True)

    async def flush(self) -> None:
        # From the back, since the last is almost always the only one to wait for.
        for settled in reversed(self.buffer.unsettled()):
            if not settled.done():
                await asyncio.wrap_future(settled)
        try:
            self.buffer.raise_unseen()
        finally:
            self._rest_if_idle()

    async def close(self, is_interrupted: bool) -> None:
        self.buffer.close()
        if is_interrupted:
            # Each failure is logged, and raising one would take the interrupt's place.
            with contextlib.suppress(PublishError):
                with anyio.move_on_after(INTERRUPTED_SECONDS):
                    await self.flush()
                await self.abort()
                await self.flush()
            return
        with logged_if_long(
            f"{len(self.buffer.unsettled())} events for {self._name}; "
            f"in an outage that takes up to {self._retry_seconds:g} seconds"
        ):
            await self.flush()

    async def abort(self) -> None:
        if self._task:
            await cancel(self._task)

    def _start_sender(self) -> None:
        def start() -> None:
            self._task = detached(self._send_all())
            self._task.add_done_callback(self._sender_ended)

        self._call_soon(start)
        self._active.add(self)

    async def _send_all(self) -> None:
        await asyncio.sleep(self._linger_seconds)
        while batch := self.buffer.next_batch():
            await self._sender.send(batch)

    def _sender_ended(self, task: asyncio.Task[None]) -> None:
        cause = None if task.cancelled() else task.exception()
        if task.cancelled() or cause:
            reason = (
                repr(cause) if cause else "the producer was interrupted or not closed"
            )
            if entries := self.buffer.abandon(reason):
                log.error(
                    "gave up %d events for %s, of which %d may be stored: %s",
                    len(entries),
                    self._name,
                    sum(entry.may_be_stored for entry in entries),
                    reason,
                    exc_info=cause,
                )
        self._rest_if_idle()

    def _rest_if_idle(self) -> None:
        self.buffer.if_idle(lambda: self._active.discard(self))


def _filled(event: Json) -> Json:
    given = event.get("metadata", {})
    if not isinstance(given, Mapping):
        return event  # The bus says what is wrong with it.
    metadata: Json = {
        "eid": str(uuid.uuid4()),
        "occurred_at": datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
    }
    if trace := current_trace():
        metadata["span_ctx"] = trace
    return {**event, "metadata": {**metadata, **given}}
