"""A producer's events, from `send` until their outcome is known. Any thread may call."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field

from ._errors import PublishError

MAX_BATCH_EVENTS = 1000
MAX_BATCH_BYTES = 1 << 20
_ENTRY_BYTES = 2048  # About what Python spends on an entry and its future.
_KEPT_FAILURES = 100


@dataclass(eq=False)
class Entry:
    body: bytes
    bare_body: bytes | None = None
    """Without the filled-in metadata, for as long as the category is not known."""
    is_tombstone: bool = False
    admitted_at: float = 0.0
    may_be_stored: bool = False
    error: PublishError | None = None
    settled: Future[None] = field(default_factory=Future)
    watchers: int = 0
    is_seen: bool = False
    listed_in: "_Failures | None" = None

    def __post_init__(self) -> None:
        self.size = len(self.body) + len(self.bare_body or b"") + _ENTRY_BYTES
        # A running future cannot be cancelled by someone who stops waiting for it.
        self.settled.set_running_or_notify_cancel()


@dataclass
class _Failures:
    """Those that nobody has waited for since the last flush: a count, and some causes."""

    latest: PublishError
    count: int = 0
    uncertain: int = 0
    causes: dict[Entry, PublishError] = field(default_factory=dict)

    def add(self, entry: Entry, error: PublishError) -> None:
        self.count += 1
        self.uncertain += error.may_be_stored
        self.latest = error
        if len(self.causes) < _KEPT_FAILURES:
            self.causes[entry] = error

    def remove(self, entry: Entry, error: PublishError) -> None:
        self.count -= 1
        self.uncertain -= error.may_be_stored
        self.causes.pop(entry, None)

    def as_error(self) -> PublishError:
        cause = next(iter(self.causes.values()), self.latest)
        prefix = f"{self.count} events failed, such as: " if self.count > 1 else ""
        return PublishError(prefix + cause.detail, cause.status, self.uncertain > 0)


class Buffer:
    def __init__(self, max_bytes: int, start_sender: Callable[[], None]) -> None:
        self._max_bytes = max_bytes
        self._start_sender = start_sender
        # Reentrant, since a program's signal handler may close the producer.
        self._lock = threading.RLock()
        self._queued: deque[Entry] = deque()
        self._unsettled: dict[Entry, None] = {}
        self._blocked: dict[Entry, Future[None]] = {}
        """Callers of `send` who wait for room, in order."""
        self._bytes = 0
        self._failures: _Failures | None = None
        self._has_sender = False
        self._is_closed = False

    def offer(self, entry: Entry) -> Future[None] | None:
        """Takes the entry. If there is no room yet, the future says when there was."""
        if entry.size > self._max_bytes:
            raise PublishError(
                f"the event does not fit a buffer of {self._max_bytes} bytes"
            )
        with self._lock:
            if self._is_closed:
                raise RuntimeError("the producer is closed")
            if not self._blocked and self._bytes + entry.size <= self._max_bytes:
                self._admit(entry)
                return None
            admitted = self._blocked[entry] = Future()
            admitted.set_running_or_notify_cancel()
            return admitted

    def withdraw(self, entry: Entry) -> None:
        """For a caller who stops waiting for room. An entry that is in already stays."""
        with self._lock:
            if self._blocked.pop(entry, None):
                entry.settled.set_result(None)  # A flush may be waiting for it.
                self._admit_blocked()

    def _admit(self, entry: Entry) -> None:
        if not self._has_sender:
            self._start_sender()
            self._has_sender = True
        entry.admitted_at = time.monotonic()
        self._bytes += entry.size
        self._queued.append(entry)
        self._unsettled[entry] = None

    def _admit_blocked(self) -> None:
        while entry := next(iter(self._blocked), None):
            if self._bytes + entry.size > self._max_bytes:
                return
            self._admit(entry)
            self._blocked.pop(entry).set_result(None)

    def next_batch(self) -> list[Entry]:
        """Events or tombstones, never both. After an empty batch the sender must end."""
        batch: list[Entry] = []
        size = 1
        with self._lock:
            while self._queued and len(batch) < MAX_BATCH_EVENTS:
                entry = self._queued[0]
                size += len(entry.body) + 1
                if batch and (
                    size > MAX_BATCH_BYTES
                    or entry.is_tombstone != batch[0].is_tombstone
                ):
                    break
                batch.append(self._queued.popleft())
            self._has_sender = bool(batch)
        return batch

    def settle(self, entries: list[Entry], error: PublishError | None = None) -> None:
        with self._lock:
            for entry in entries:
                self._bytes -= entry.size
                del self._unsettled[entry]
                self._resolve(entry, error)
            self._admit_blocked()

    def abandon(self, reason: str) -> list[Entry]:
        """Fails and gives all that is unsettled, when the sender cannot go on."""
        with self._lock:
            entries = [*self._unsettled, *self._blocked]
            for entry in entries:
                self._resolve(entry, PublishError(reason, None, entry.may_be_stored))
            for admitted in self._blocked.values():
                admitted.set_result(None)
            self._queued, self._unsettled, self._blocked = deque(), {}, {}
            self._bytes, self._has_sender = 0, False
        return entries

    def _resolve(self, entry: Entry, error: PublishError | None) -> None:
        entry.body, entry.bare_body, entry.error = b"", None, error
        self._list_if_unseen(entry)
        entry.settled.set_result(None)

    @contextlib.contextmanager
    def watching(self, entry: Entry) -> Iterator[None]:
        """Around a wait for the entry. If the wait completes, this raises its failure."""
        with self._lock:
            entry.watchers += 1
        try:
            yield
            entry.is_seen = True
        finally:
            with self._lock:
                entry.watchers -= 1
                self._list_if_unseen(entry)
        if error := entry.error:
            raise PublishError(error.detail, error.status, error.may_be_stored)

    def _list_if_unseen(self, entry: Entry) -> None:
        if entry.error is None:
            return
        if entry.is_seen and entry.listed_in:
            entry.listed_in.remove(entry, entry.error)
            entry.listed_in = None
        elif not (entry.is_seen or entry.watchers or entry.listed_in):
            entry.listed_in = self._failures = self._failures or _Failures(entry.error)
            entry.listed_in.add(entry, entry.error)

    def close(self) -> None:
        self._is_closed = True

    def unsettled(self) -> list[Future[None]]:
        with self._lock:
            return [entry.settled for entry in [*self._unsettled, *self._blocked]]

    def raise_unseen(self) -> None:
        with self._lock:
            failures, self._failures = self._failures, None
        if failures and failures.count:
            raise failures.as_error()

    def if_idle(self, action: Callable[[], None]) -> None:
        """Acts if there is nothing to send, to wait for or to report."""
        with self._lock:
            if not (self._has_sender or self._failures):
                action()
