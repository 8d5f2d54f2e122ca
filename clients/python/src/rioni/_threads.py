"""Running the asyncio code for callers that block."""

import asyncio
import contextlib
import contextvars
import os
import queue
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent import futures
from typing import Any, TypeVar

from ._handlers import Handlers, Invoke, Received
from ._tasks import cancel

T = TypeVar("T")
_Job = tuple[Received, futures.Future[Exception | None]]
# A signal that lands on another thread is seen only when the main thread wakes.
_WAKE_SECONDS = 0.5


class _Loop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        try:
            return await super().getaddrinfo(host, port, **options)
        except RuntimeError:
            # The flush at exit comes after Python has shut its thread pools down.
            return socket.getaddrinfo(host, port, **options)


class LoopThread:
    """An event loop on its own thread, where no handler can delay a heartbeat."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._loop = _Loop()
        self._is_closed = False
        self._thread = threading.Thread(target=self._serve, name="rioni", daemon=True)
        self._thread.start()

    @property
    def is_usable(self) -> bool:
        return not self._is_closed and self._process == os.getpid()

    def check(self) -> None:
        if self._is_closed:
            raise RuntimeError("the client is closed")
        if self._process != os.getpid():
            raise RuntimeError(
                "a Client does not survive a fork: create it in the child"
            )

    def call_soon(self, callback: Callable[[], object]) -> None:
        self.check()
        self._loop.call_soon_threadsafe(callback)

    def call(self, work: Callable[[], Awaitable[T]]) -> T:
        with self.running(work) as outcome:
            return outcome.result()

    @contextlib.contextmanager
    def running(self, work: Callable[[], Awaitable[T]]) -> Iterator[futures.Future[T]]:
        """If the block is left early, the work is cancelled, and has time to clean up."""
        outcome: futures.Future[T] = futures.Future()
        tasks: list[asyncio.Task[T]] = []

        async def run() -> T:
            return await work()

        def finish(task: asyncio.Task[T]) -> None:
            if task.cancelled():
                outcome.set_exception(RuntimeError("the client was closed"))
            elif error := task.exception():
                outcome.set_exception(error)
            else:
                outcome.set_result(task.result())

        def start() -> None:
            tasks.append(self._loop.create_task(run()))
            tasks[0].add_done_callback(finish)

        self.call_soon(start)
        try:
            yield outcome
        finally:
            if not outcome.done() and self.is_usable:
                self.call_soon(lambda: tasks[0].cancel())
                futures.wait([outcome])

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.run_until_complete(cancel(*asyncio.all_tasks(self._loop)))
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()


def run_handlers(
    loop: LoopThread,
    handlers: Handlers,
    run: Callable[[Invoke], Awaitable[None]],
    threads: int,
) -> None:
    """Blocks until `run` ends. With no `threads`, the handlers run on the calling thread."""
    jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
    ended: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    async def invoke(received: Received) -> Exception | None:
        outcome: futures.Future[Exception | None] = futures.Future()
        jobs.put((received, outcome))
        return await asyncio.wrap_future(outcome)

    def serve() -> None:
        while job := _next(jobs):
            received, outcome = job
            if outcome.set_running_or_notify_cancel():
                outcome.set_result(handlers.invoke(received))

    def serve_in_thread() -> None:
        try:
            serve()
        except (
            BaseException
        ) as error:  # Such as SystemExit, which is meant for the program.
            ended.put(error)

    try:
        # Daemons, unlike a thread pool's, so that a stuck handler cannot outlast a second Ctrl-C.
        for number in range(threads):
            threading.Thread(
                target=contextvars.copy_context().run,
                args=[serve_in_thread],
                name=f"rioni-handler-{number}",
                daemon=True,
            ).start()
        with loop.running(lambda: run(invoke)) as result:
            result.add_done_callback(lambda _: (ended if threads else jobs).put(None))
            if not threads:
                serve()
            elif error := _next(ended):
                raise error
            result.result()
    finally:
        for _ in range(threads):
            jobs.put(None)


def _next(source: queue.SimpleQueue[T]) -> T:
    while True:
        with contextlib.suppress(queue.Empty):
            return source.get(timeout=_WAKE_SECONDS)
