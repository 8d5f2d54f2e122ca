"""One stream of a subscription, from its first line until it is left."""

import asyncio
import contextlib
import json
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import anyio

from . import _http
from ._bus import Bus, OpenStream
from ._errors import Defer, Reject, RioniError, UnavailableError
from ._event_types import Json
from ._handlers import HandlerTypeError, Invoke, Received, reason_of
from ._retry import Outage, backoff, log, retrying
from ._stopping import Stop
from ._subscriptions import Subscription
from ._tasks import cancel, detached, wait

_LAST_COMMIT_SECONDS = 5
_DELETE_SECONDS = 2
_LONGEST_HANDLER_PAUSE_SECONDS = 30

PartitionKey = tuple[str, str]
Attempts = dict[PartitionKey, tuple[str, int]]
"""For a partition whose next event fails: that event's offset, and its next attempt."""


@dataclass
class _Partition:
    key: PartitionKey
    # The bus sends no more than max_uncommitted_events to all partitions together.
    events: deque[Received] = field(default_factory=deque)
    not_before: float = 0.0
    rejection: str | None = None
    """Set while the first event waits to be parked."""
    parking: Outage = field(default_factory=lambda: Outage("parking an event"))


class Stream:
    def __init__(
        self,
        bus: Bus,
        subscription: Subscription,
        opened: OpenStream,
        *,
        commit_timeout: int,
        max_attempts: int | None,
        attempts: Attempts,
    ) -> None:
        self.ending: str | None = None
        """What the closing line said, if one came."""
        self.failure: Exception | None = None
        self.has_committed = False
        self._bus = bus
        self._subscription = subscription
        self._opened = opened
        self._heartbeat_seconds = commit_timeout / 3
        self._max_attempts = max_attempts
        self._attempts = attempts
        self._partitions: dict[PartitionKey, _Partition] = {}
        """Those with events, in the order of their turns."""
        self._done: dict[PartitionKey, Json] = {}
        """The cursors to commit."""
        self._changed = asyncio.Event()
        self._has_done = asyncio.Event()
        # A commit that arrives after a rejection may find its partition given away.
        self._moving_cursors = asyncio.Lock()
        self._is_leaving = False

    async def run(self, invoke: Invoke, stop: Stop) -> None:
        reader, committer, heartbeats = (
            detached(self._or_leave(work))
            for work in (self._read, self._commit, self._send_heartbeats)
        )
        try:
            with stop.waking(self._changed):
                while not (stop.is_set or self.ending or self.failure):
                    await self._take_turn(invoke)
        finally:
            self._is_leaving = True
            self._has_done.set()
            with anyio.CancelScope(shield=True):
                try:
                    await asyncio.wait([committer], timeout=_LAST_COMMIT_SECONDS)
                    await cancel(committer, heartbeats)
                    await self._delete()
                finally:
                    await cancel(reader, committer, heartbeats)
                    await self._opened.response.aclose()

    async def _take_turn(self, invoke: Invoke) -> None:
        now = time.monotonic()
        waiting = self._partitions.values()
        partition = next((it for it in waiting if it.not_before <= now), None)
        if partition is None:
            self._changed.clear()
            await wait(
                self._changed,
                min((it.not_before - now for it in waiting), default=None),
            )
            return
        if partition.rejection is None:
            await self._handle(partition, invoke)
        if partition.rejection is not None:
            await self._park(partition)
        del self._partitions[partition.key]
        if partition.events:
            self._partitions[partition.key] = partition
        # A handler that never suspends would keep commits and signals waiting.
        await asyncio.sleep(0)

    async def _handle(self, partition: _Partition, invoke: Invoke) -> None:
        received = partition.events[0]
        offset, attempt = self._attempts.get(partition.key, (None, 1))
        received.attempt = attempt if offset == received.cursor["offset"] else 1
        error = await invoke(received)
        if error is None:
            self._finish(partition)
        elif isinstance(error, HandlerTypeError):
            raise error
        elif isinstance(error, Defer):
            partition.not_before = time.monotonic() + error.seconds
        elif isinstance(error, Reject):
            partition.rejection = reason_of(error)
        else:
            log.error(
                "the handler failed on %s, attempt %d",
                received,
                received.attempt,
                exc_info=error,
            )
            self._attempts[partition.key] = (
                received.cursor["offset"],
                received.attempt + 1,
            )
            if self._max_attempts and received.attempt >= self._max_attempts:
                partition.rejection = reason_of(error)
            else:
                pause = backoff(received.attempt, _LONGEST_HANDLER_PAUSE_SECONDS)
                partition.not_before = time.monotonic() + pause

    def _finish(self, partition: _Partition) -> None:
        self._done[partition.key] = partition.events.popleft().cursor
        self._attempts.pop(partition.key, None)
        self._has_done.set()

    async def _park(self, partition: _Partition) -> None:
        received = partition.events[0]
        try:
            async with self._moving_cursors:
                await self._post(
                    "reject", {"cursor": received.cursor, "reason": partition.rejection}
                )
                self._finish(partition)
                del self._done[partition.key]  # The rejection has committed it.
            self.has_committed = True
            log.warning("parked %s: %r", received, partition.rejection)
        except RioniError as error:
            if error.is_transient or error.status == 409:
                partition.not_before = time.monotonic() + partition.parking.pause_after(
                    error
                )
                return
            if error.status in (401, 422):
                self._leave(error)
                return
            if error.status != 410:
                raise
            log.warning("cannot park %s, which the log no longer has", received)
            self._finish(partition)
        partition.rejection = None
        partition.parking.end()

    async def _or_leave(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            self._leave(error)

    def _leave(self, error: Exception) -> None:
        if not self._is_leaving:
            self.failure = self.failure or error
        self._changed.set()

    async def _read(self) -> None:
        with _http.within(None, self._bus.url):
            async with contextlib.aclosing(_http.lines(self._opened.response)) as lines:
                async for line in lines:
                    self._take_line(line)
                    if self.ending:
                        # Silence follows. A read would time out and disconnect, and
                        # a slow handler would lose its commit.
                        await anyio.sleep_forever()
        raise UnavailableError("the bus closed the stream")

    def _take_line(self, line: bytes) -> None:
        try:
            batch = json.loads(line)
            ending = batch.get("info", {}).get("ending")
            if events := batch.get("events"):
                (event,) = events
                cursor = batch["cursor"]
                key = (cursor["event_type"], cursor["partition"])
                if key not in self._partitions:
                    self._partitions[key] = _Partition(key)
                self._partitions[key].events.append(Received(event, cursor))
        except (ValueError, LookupError, AttributeError, TypeError, RecursionError):
            raise UnavailableError(
                "a line of the stream is not a batch of one event"
            ) from None
        self.ending = ending
        self._changed.set()

    async def _commit(self) -> None:
        while self._done or not self._is_leaving:
            if self._done:
                await retrying("committing", self._commit_once)
            else:
                self._has_done.clear()
                await self._has_done.wait()

    async def _commit_once(self) -> None:
        async with self._moving_cursors:
            sent = self._done.copy()
            if sent:
                await self._post("cursors", {"items": list(sent.values())})
                self.has_committed = True
            for key, cursor in sent.items():
                if self._done[key] is cursor:
                    del self._done[key]

    async def _send_heartbeats(self) -> None:
        while True:
            await asyncio.sleep(self._heartbeat_seconds)
            if self._partitions or self._done:
                await retrying("a heartbeat", lambda: self._post("heartbeat", None))

    async def _post(self, action: str, body: Json | None) -> None:
        await self._bus.request(
            "POST",
            self._subscription.route(action),
            body,
            headers={"X-Nakadi-StreamId": self._opened.id},
            # Short enough to repeat a request that hangs before the commit timeout is up.
            seconds=min(max(self._heartbeat_seconds, 2), 5),
        )

    async def _delete(self) -> None:
        if self._done:
            log.warning(
                "left a stream with handled events uncommitted; they will come again"
            )
        route = self._subscription.route("streams", self._opened.id)
        try:
            with _http.within(_DELETE_SECONDS, self._bus.url):
                await retrying(
                    "leaving a stream", lambda: self._bus.request("DELETE", route)
                )
        except RioniError as error:
            log.info(
                "the stream keeps its partitions until its grace is over: %s", error
            )
