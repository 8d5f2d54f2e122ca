"""A queue worker's run: receiving, renewing and acknowledging."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import islice

import anyio

from ._bus import Bus
from ._errors import Defer, Reject, RioniError, UnavailableError
from ._event_types import Json
from ._handlers import HandlerTypeError, Invoke, Received, reason_of
from ._retry import Outage, log, retrying
from ._stopping import Stop
from ._subscriptions import Subscription
from ._tasks import cancel, detached, wait

_POLL_SECONDS = 2
_LEAVING_SECONDS = 5
_LONGEST_RELEASE_SECONDS = 300
_MAX_CONCURRENCY = 1000  # Also the most that one request receives or acknowledges.
_HAND_BACK = {
    "action": "defer",
    "seconds": 0,
}  # Unlike a release, it spends no attempt.


def ack_for(error: Exception | None, attempt: int, queue: Json) -> Json:
    if error is None:
        return {"action": "accept"}
    if isinstance(error, Defer):
        return {"action": "defer", "seconds": error.seconds}
    if isinstance(error, Reject):
        return {"action": "reject", "reason": reason_of(error)}
    ack: Json = {"action": "release", "reason": reason_of(error)}
    if queue.get("min_backoff_ms") is None and queue.get("max_backoff_ms") is None:
        ack["seconds"] = min(2 ** (attempt - 1), _LONGEST_RELEASE_SECONDS)
    return ack


class Working:
    def __init__(
        self, bus: Bus, subscription: Subscription, stop: Stop, concurrency: int
    ) -> None:
        if type(concurrency) is not int or not 1 <= concurrency <= _MAX_CONCURRENCY:
            raise ValueError(
                f"concurrency must be an integer from 1 to {_MAX_CONCURRENCY}"
            )
        self._bus = bus
        self._subscription = subscription
        self._stop = stop
        self._concurrency = concurrency
        self._lease_seconds: int = subscription.delivery["lease_seconds"]
        self._held: dict[str, Received] = {}
        """By receipt. An event keeps its place until the bus has its acknowledgement."""
        self._renewed: set[str] = set()
        self._acks: dict[str, Json] = {}
        self._handlers: set[asyncio.Task[None]] = set()
        self._failure: Exception | None = None
        self._ending = asyncio.Event()
        self._has_room = asyncio.Event()
        self._has_acks = asyncio.Event()
        self._is_leaving = False

    async def run(self, invoke: Invoke) -> None:
        # The receiver starts the handlers, which are to see the caller's context.
        receiver = asyncio.create_task(self._or_end(lambda: self._receive(invoke)))
        acker = detached(self._or_end(self._send_acks))
        renewer = detached(self._renew())
        try:
            with self._stop.waking(self._ending):
                await self._ending.wait()
            self._has_room.set()
            await asyncio.wait([receiver], timeout=_LEAVING_SECONDS)
            await cancel(receiver)
            if self._handlers:
                await asyncio.wait(self._handlers)
        finally:
            self._ending.set()
            with anyio.CancelScope(shield=True):
                try:
                    await self._cancel_handlers(receiver)
                    self._is_leaving = True
                    self._has_acks.set()
                    await asyncio.wait([acker], timeout=_LEAVING_SECONDS)
                finally:
                    await cancel(receiver, acker, renewer)
            if self._held:
                log.warning(
                    "left %d events unacknowledged; they will come again",
                    len(self._held),
                )
        if self._failure:
            raise self._failure

    async def _cancel_handlers(self, receiver: asyncio.Task[None]) -> None:
        await cancel(receiver)
        # Only once, so that a handler can clean up.
        if running := [task for task in self._handlers if task.cancel()]:
            await asyncio.wait(running)

    async def _or_end(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            self._end(error)

    def _end(self, error: Exception) -> None:
        self._failure = self._failure or error
        self._ending.set()

    @property
    def _is_ending(self) -> bool:
        return self._stop.is_set or self._ending.is_set()

    async def _receive(self, invoke: Invoke) -> None:
        outage = Outage(f"receiving from the queue {self._subscription.id}")
        while not self._is_ending:
            room = self._concurrency - len(self._held)
            if room <= 0:
                self._has_room.clear()
                await self._has_room.wait()
                continue
            wanted = {
                "max_events": room,
                "wait_seconds": _POLL_SECONDS,
                "lease_seconds": self._lease_seconds,
            }
            try:
                items = await self._post("receive", wanted, _POLL_SECONDS + 10)
            except RioniError as error:
                if not error.is_transient and error.status != 409:
                    raise
                await wait(self._ending, outage.pause_after(error))
                continue
            outage.end()
            for item in items:
                self._start(item, invoke)

    def _start(self, item: Json, invoke: Invoke) -> None:
        receipt = item["receipt"]
        self._held[receipt] = Received(item["event"], item["cursor"], item["attempt"])
        if self._is_ending:
            self._acknowledge(receipt, _HAND_BACK)
            return
        self._renewed.add(receipt)
        task = asyncio.create_task(self._handle(receipt, invoke))
        self._handlers.add(task)
        task.add_done_callback(self._handlers.discard)

    async def _handle(self, receipt: str, invoke: Invoke) -> None:
        received = self._held[receipt]
        try:
            error = await invoke(received)
        except asyncio.CancelledError:
            if self._is_ending:
                self._acknowledge(receipt, _HAND_BACK)
                raise
            error = RuntimeError("the handler was cancelled")
        if isinstance(error, HandlerTypeError):
            self._end(error)
            self._acknowledge(receipt, _HAND_BACK)
            return
        ack = ack_for(error, received.attempt, self._subscription.delivery)
        if ack["action"] == "reject":
            log.warning("parking %s: %r", received, ack["reason"])
        elif ack["action"] == "release":
            log.error(
                "the handler failed on %s, attempt %d",
                received,
                received.attempt,
                exc_info=error,
            )
        self._acknowledge(receipt, ack)

    def _acknowledge(self, receipt: str, ack: Json) -> None:
        if ack["action"] != "renew":
            self._renewed.discard(receipt)
        self._acks[receipt] = {"receipt": receipt, **ack}
        self._has_acks.set()

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self._lease_seconds / 3)
            for receipt in self._renewed:
                self._acknowledge(
                    receipt, {"action": "renew", "seconds": self._lease_seconds}
                )

    async def _send_acks(self) -> None:
        while self._acks or not self._is_leaving:
            if self._acks:
                await retrying("acknowledging", self._send_acks_once)
            else:
                self._has_acks.clear()
                await self._has_acks.wait()

    async def _send_acks_once(self) -> None:
        sent = dict(islice(self._acks.items(), _MAX_CONCURRENCY))
        # Short enough to repeat a request that hangs before the leases expire.
        seconds = min(max(self._lease_seconds / 3, 2), 10)
        items = await self._post("acks", {"items": list(sent.values())}, seconds)
        results = {item["receipt"]: item["result"] for item in items}
        for receipt, ack in sent.items():
            if (result := results.get(receipt)) != "done":
                log.warning(
                    "the %s of %s got %r", ack["action"], self._held[receipt], result
                )
                self._renewed.discard(receipt)
            if self._acks[receipt] is ack:
                del self._acks[receipt]
            if ack["action"] != "renew":
                del self._held[receipt]
                self._has_room.set()

    async def _post(self, action: str, body: Json, seconds: float) -> list[Json]:
        route = self._subscription.route(action)
        reply = await self._bus.request("POST", route, body, seconds=seconds)
        items = reply.json.get("items") if isinstance(reply.json, dict) else None
        if not isinstance(items, list):
            raise UnavailableError(f"the reply to POST {route} has no items")
        return items
