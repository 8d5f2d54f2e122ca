"""Getting a batch into the log exactly once, or learning why that is not possible."""

import asyncio
import gzip
import time
import uuid
from typing import Any

from ._buffer import Buffer, Entry
from ._bus import Bus, path
from ._errors import PublishError, RioniError, UnavailableError
from ._event_types import EventType, Json, check_category
from ._http import Reply
from ._retry import Outage, log, retrying

_GZIP_FROM_BYTES = 1024
_REQUEST_SECONDS = 30
_SMALL_BATCH_EVENTS = 64

Batch = list[Entry]


class Sender:
    def __init__(
        self,
        bus: Bus,
        name: str,
        typed: EventType[Any] | None,
        buffer: Buffer,
        retry_seconds: float,
    ) -> None:
        self.category: str | None = typed.category if typed else None
        self._typed = typed
        self._has_asked = False
        self._bus = bus
        self._name = name
        self._route = path("event-types", name)
        self._buffer = buffer
        self._retry_seconds = retry_seconds
        self._outage = Outage(f"publishing to {name}")
        self._last_failure: RioniError = UnavailableError("the time was up")
        self._answered_at = 0.0

    async def send(self, batch: Batch) -> None:
        """Settles each entry of the batch."""
        stack = [batch]
        while stack:
            if part := stack.pop():
                try:
                    await self._apply_category(part)
                    stack += reversed(await self._send_under_one_key(part))
                except RioniError as error:
                    self._fail(part, str(error), error.status)

    def _seconds_left(self, batch: Batch) -> float:
        # Not from each batch's turn, or a close in an outage would wait once for each batch.
        since = max(batch[-1].admitted_at, self._answered_at)
        return since + self._retry_seconds - time.monotonic()

    async def _apply_category(self, batch: Batch) -> None:
        if not self._has_asked:
            try:
                await self._ask_category(batch)
            except RioniError as error:
                if error.status != 403 or not self._typed:
                    raise
                log.warning("the category of %s is not checked: %s", self._name, error)
            self._has_asked = True
        if self.category == "undefined":
            for entry in batch:
                entry.body = entry.bare_body or entry.body

    async def _ask_category(self, batch: Batch) -> None:
        reply = await retrying(
            f"publishing to {self._name}",
            lambda: self._bus.request("GET", self._route, seconds=self._timeout(batch)),
            self._seconds_left(batch),
        )
        if not isinstance(reply.json, dict) or "category" not in reply.json:
            raise RioniError(f"{self._bus.url}{self._route} is not an event type")
        if self._typed:
            check_category(self._typed, reply.json)
        self.category = reply.json["category"]

    def _timeout(self, batch: Batch) -> float:
        # A last attempt needs time for its reply, or it would only add doubt.
        return min(max(self._seconds_left(batch), 2), _REQUEST_SECONDS)

    async def _send_under_one_key(self, batch: Batch) -> list[Batch]:
        """Gives the parts that have to go again, each under a new key."""
        route = self._route + (
            "/deleted-events" if batch[0].is_tombstone else "/events"
        )
        headers = {"Idempotency-Key": str(uuid.uuid4())}
        body = b"[" + b",".join(entry.body for entry in batch) + b"]"
        if len(body) >= _GZIP_FROM_BYTES:
            body, headers["Content-Encoding"] = (
                gzip.compress(body, compresslevel=1),
                "gzip",
            )
        is_partly_stored = False
        while self._seconds_left(batch) > 0:
            doubts = [entry.may_be_stored for entry in batch]
            _set_doubts(
                batch, [True] * len(batch)
            )  # In case this is cancelled in mid-request.
            try:
                reply = await self._bus.exchange(
                    "POST", route, body, headers, self._timeout(batch)
                )
            except RioniError as error:
                if not (isinstance(error, UnavailableError) and error.was_sent):
                    _set_doubts(batch, doubts)
                if not error.is_transient:
                    raise
                await self._pause(batch, error)
                continue
            failure = reply.error(f"POST {route}")
            if reply.status == 207 and "Idempotency-Key" not in reply.headers:
                rest = self._settle_submitted(batch, reply)
                await self._pause(batch, failure)
                return [rest]
            is_partly_stored |= reply.status == 207
            if 300 <= reply.status < 500 and reply.status not in (409, 410):
                _set_doubts(batch, doubts)
            if reply.status in (207, 409) or failure.is_transient:
                await self._pause(batch, failure)
                continue
            self._answered_at = time.monotonic()
            self._outage.end()
            if reply.status == 200:
                self._buffer.settle(batch)
                return []
            # Under a new key, what a 207 has stored would be stored again.
            if reply.status not in (400, 413, 422) or is_partly_stored:
                raise failure
            # These bytes were refused, so an attempt whose reply was lost stored nothing.
            _set_doubts(batch, [False] * len(batch))
            if reply.status == 422:
                return self._fail_guilty(batch, reply, failure)
            if len(batch) == 1:
                raise failure
            return _halves(batch)
        last = self._last_failure
        raise RioniError(
            f"gave up after {self._retry_seconds:g} seconds: {last}", last.status
        )

    async def _pause(self, batch: Batch, failure: RioniError) -> None:
        self._last_failure = failure
        await asyncio.sleep(
            min(self._outage.pause_after(failure), self._seconds_left(batch))
        )

    def _settle_submitted(self, batch: Batch, reply: Reply) -> Batch:
        """For a server that ignores the key, as Nakadi does. Gives the other entries."""
        items = _items(batch, reply)
        if not items:
            raise RioniError("a 207 does not list the batch's events", 207)
        stored = [
            it
            for it, item in items.items()
            if item.get("publishing_status") == "submitted"
        ]
        self._buffer.settle(stored)
        return [entry for entry in batch if not entry.settled.done()]

    def _fail_guilty(
        self, batch: Batch, reply: Reply, failure: RioniError
    ) -> list[Batch]:
        items = _items(batch, reply)
        for entry, item in items.items():
            if item.get("publishing_status") == "failed":
                self._fail([entry], str(item.get("detail")), 422)
        rest = [entry for entry in batch if not entry.settled.done()]
        if len(rest) == len(batch):
            # No event is guilty, so each item has the cause that they share.
            causes = (it["detail"] for it in items.values() if it.get("detail"))
            failure.detail = str(next(causes, failure.detail))
            raise failure
        # The bus names one guilty event at a time, so many would cost the whole batch each.
        return _halves(rest) if len(rest) > _SMALL_BATCH_EVENTS else [rest]

    def _fail(self, batch: Batch, detail: str, status: int | None) -> None:
        error = PublishError(
            detail, status, any(entry.may_be_stored for entry in batch)
        )
        log.error(
            "%d of the events for %s failed: %r", len(batch), self._name, str(error)
        )
        self._buffer.settle(batch, error)


def _set_doubts(batch: Batch, doubts: list[bool]) -> None:
    for entry, doubt in zip(batch, doubts, strict=True):
        entry.may_be_stored = doubt


def _items(batch: Batch, reply: Reply) -> dict[Entry, Json]:
    items = reply.json if isinstance(reply.json, list) else []
    if len(items) != len(batch) or not all(isinstance(item, dict) for item in items):
        return {}
    return dict(zip(batch, items, strict=True))


def _halves(batch: Batch) -> list[Batch]:
    return [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
