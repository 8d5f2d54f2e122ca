"""Stopping consumers and workers: from any thread, or by a signal."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

# No locks in this module: a signal handler may interrupt the thread that holds one.


class Stop:
    """A flag that stays set, and wakes the event loops that watch it."""

    def __init__(self) -> None:
        self.is_set = False
        self._watchers: list[
            tuple[asyncio.AbstractEventLoop, Callable[[], object]]
        ] = []

    def set(self) -> None:
        self.is_set = True
        for loop, wake in self._watchers.copy():
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(wake)

    @contextlib.contextmanager
    def waking(self, event: asyncio.Event) -> Iterator[None]:
        watcher = (asyncio.get_running_loop(), event.set)
        self._watchers.append(watcher)
        try:
            if self.is_set:
                event.set()
            yield
        finally:
            self._watchers.remove(watcher)

    @contextlib.contextmanager
    def on_signals(self, is_wanted: bool) -> Iterator[None]:
        if not is_wanted:
            yield
            return
        with _signals.installed():
            _signals.stops.append(self)
            try:
                if _signals.has_fired:
                    self.set()
                yield
            finally:
                _signals.stops.remove(self)


class _Signals:
    """The process has one handler for each signal, so all runs share it."""

    def __init__(self) -> None:
        self.stops: list[Stop] = []
        self.has_fired = False
        self._users = 0
        self._previous: dict[int, Any] = {}

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        if self._users == 0:
            numbers = (signal.SIGTERM, signal.SIGINT)
            self._previous = {number: signal.getsignal(number) for number in numbers}
            for number in numbers:
                signal.signal(number, self._fire)
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self._users == 0:
                self._restore()
                self.has_fired = False

    def _restore(self) -> None:
        for number, handler in self._previous.items():
            if signal.getsignal(number) == self._fire:
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _fire(self, number: int, frame: FrameType | None) -> None:
        self._restore()  # So a second signal does what it would have done.
        self.has_fired = True
        for stop in self.stops.copy():
            stop.set()
        # A web server in the same process has to hear of the signal too.
        if _is_applications(previous := self._previous[number]):
            previous(number, frame)


def _is_applications(handler: object) -> bool:
    """Python's and asyncio's own handlers of SIGINT would interrupt the running handler."""
    module = getattr(getattr(handler, "func", None), "__module__", None)
    is_pythons = handler is signal.default_int_handler or module == "asyncio.runners"
    return callable(handler) and not is_pythons


_signals = _Signals()


def stop_on_signals() -> contextlib.AbstractContextManager[None]:
    """Within the block, SIGTERM and SIGINT also stop the runs of other threads.

    Python gives signals only to the main thread. A `run` on that thread does this itself.
    """
    if threading.current_thread() is not threading.main_thread():
        raise RuntimeError("only the main thread can handle signals")
    return _signals.installed()
