"""The library for threads."""

import atexit
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import Any, Generic, TypeVar, overload

from pydantic import BaseModel
from typing_extensions import Self, Unpack

from ._buffer import Buffer, Entry
from ._bus import ClientOptions
from ._consuming import ConsumerOptions, Consuming
from ._core import Core
from ._event_types import DataOp, EventType, Json, Key
from ._handlers import Handlers, Message, Tombstone
from ._options import check_kinds
from ._producing import Metadata, ProducerOptions, Producing
from ._registration import register
from ._stopping import Stop
from ._subscriptions import (
    Delivery,
    Sources,
    Subscription,
    SubscriptionOptions,
    subscribe,
)
from ._tasks import is_interrupted
from ._threads import LoopThread, run_handlers
from ._working import Working

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class Receipt:
    """The outcome of one event."""

    def __init__(self, buffer: Buffer, entry: Entry) -> None:
        self._buffer = buffer
        self._entry = entry

    def wait(self, timeout: float | None = None) -> None:
        """Returns once the event is stored, or raises PublishError or TimeoutError."""
        with self._buffer.watching(self._entry):
            if not futures.wait([self._entry.settled], timeout).done:
                raise TimeoutError("the event is still being sent")


class Producer(Generic[T]):
    """Publishes to one event type, in batches and in order. Threads may share it."""

    def __init__(self, loop: LoopThread, producing: Producing) -> None:
        self._loop = loop
        self._producing = producing

    def send(
        self,
        event: T,
        *,
        metadata: Metadata | None = None,
        data_op: DataOp | None = None,
    ) -> Receipt:
        """Buffers the event, and blocks only while the buffer is full."""
        return self._offer(self._producing.event(event, metadata, data_op))

    def publish(
        self,
        event: T,
        *,
        metadata: Metadata | None = None,
        data_op: DataOp | None = None,
    ) -> None:
        """Sends the event, and waits until it is stored."""
        self.send(event, metadata=metadata, data_op=data_op).wait()

    def delete(self, key: Key, fields: Mapping[str, Any] | None = None) -> Receipt:
        """Buffers a tombstone. `fields` are what the partition strategy reads, if any."""
        return self._offer(self._producing.tombstone(key, fields))

    def flush(self) -> None:
        """Waits for all that was sent, and raises the failures that nobody waited for."""
        self._loop.call(self._producing.flush)

    def close(self) -> None:
        """Flushes, and takes no more events."""
        if self._loop.is_usable:
            self._loop.call(functools.partial(self._producing.close, is_interrupted()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _offer(self, entry: Entry) -> Receipt:
        self._loop.check()
        buffer = self._producing.buffer
        if admitted := buffer.offer(entry):
            try:
                admitted.result()
            finally:
                buffer.withdraw(entry)
        return Receipt(buffer, entry)


class _Reader:
    def __init__(
        self, loop: LoopThread, core: Core, subscription: Subscription
    ) -> None:
        self.subscription_id = subscription.id
        self._loop = loop
        self._core = core
        self._subscription = subscription
        self._stop = Stop()

    def stop(self) -> None:
        """Makes `run` leave cleanly and return, now and from now on. Any thread may call."""
        self._stop.set()

    def _run(
        self,
        work: Consuming | Working,
        handlers: Handlers,
        threads: int,
        handle_signals: bool,
    ) -> None:
        with self._stop.on_signals(handle_signals):
            run_handlers(
                self._loop,
                handlers,
                lambda invoke: self._core.run(self._stop, lambda: work.run(invoke)),
                threads,
            )


class Consumer(_Reader, Generic[T]):
    """Reads a subscription's stream: one event at a time, in order for each partition."""

    def run(
        self,
        handler: Callable[[Message[T]], object],
        *,
        on_tombstone: Callable[[Tombstone], object] | None = None,
        handle_signals: bool = True,
        **options: Unpack[ConsumerOptions],
    ) -> None:
        """Handles events on the calling thread, until `stop`, SIGTERM, SIGINT or `until`."""
        check_kinds(ConsumerOptions, options)
        consuming = Consuming(
            self._core.bus,
            self._subscription,
            self._stop,
            on_tombstone is not None,
            **options,
        )
        self._run(
            consuming,
            Handlers(self._subscription, handler, on_tombstone),
            0,
            handle_signals,
        )


class Worker(_Reader, Generic[T]):
    """Works on a queue, with a thread for each place."""

    def run(
        self,
        handler: Callable[[Message[T]], object],
        *,
        concurrency: int = 10,
        handle_signals: bool = True,
    ) -> None:
        """Handles events until `stop`, SIGTERM or SIGINT."""
        working = Working(self._core.bus, self._subscription, self._stop, concurrency)
        self._run(
            working, Handlers(self._subscription, handler), concurrency, handle_signals
        )


class Client:
    """A connection to the bus, which threads may share. What is not given comes from RIONI_*."""

    def __init__(
        self, url: str | None = None, **options: Unpack[ClientOptions]
    ) -> None:
        self._core = Core(url, **options)
        self._loop = LoopThread()
        atexit.register(self._close_at_exit)

    def register(self, event_type: EventType[Any], *, owner: str) -> None:
        """Creates the event type, or adds the model's schema if the type never had it."""
        self._loop.call(lambda: register(self._core.bus, event_type, owner))

    @overload
    def producer(
        self, event_type: EventType[M], **options: Unpack[ProducerOptions]
    ) -> Producer[M]: ...
    @overload
    def producer(
        self, event_type: str, **options: Unpack[ProducerOptions]
    ) -> Producer[Mapping[str, Any]]: ...
    def producer(
        self, event_type: EventType[Any] | str, **options: Unpack[ProducerOptions]
    ) -> Producer[Any]:
        """A producer of a model's events, or by name of plain JSON. It makes no request yet."""
        return Producer(
            self._loop, self._core.producing(event_type, self._loop.call_soon, options)
        )

    @overload
    def consumer(
        self,
        event_types: EventType[M] | Sequence[EventType[M]],
        **options: Unpack[SubscriptionOptions],
    ) -> Consumer[M]: ...
    @overload
    def consumer(
        self,
        event_types: str | Sequence[str] = (),
        **options: Unpack[SubscriptionOptions],
    ) -> Consumer[Json]: ...
    def consumer(
        self, event_types: Sources = (), **options: Unpack[SubscriptionOptions]
    ) -> Consumer[Any]:
        """Creates or finds the subscription. A new one's start is fixed when this returns."""
        return Consumer(
            self._loop, self._core, self._subscribe(event_types, None, options)
        )

    @overload
    def worker(
        self,
        event_types: EventType[M] | Sequence[EventType[M]],
        *,
        delivery: Delivery | None = None,
        **options: Unpack[SubscriptionOptions],
    ) -> Worker[M]: ...
    @overload
    def worker(
        self,
        event_types: str | Sequence[str] = (),
        *,
        delivery: Delivery | None = None,
        **options: Unpack[SubscriptionOptions],
    ) -> Worker[Json]: ...
    def worker(
        self,
        event_types: Sources = (),
        *,
        delivery: Delivery | None = None,
        **options: Unpack[SubscriptionOptions],
    ) -> Worker[Any]:
        """Creates or finds the queue."""
        return Worker(
            self._loop,
            self._core,
            self._subscribe(event_types, delivery or {}, options),
        )

    def close(self) -> None:
        """Stops its consumers and workers, closes its producers, and disconnects."""
        self._close(is_interrupted())

    def _close_at_exit(self) -> None:
        self._close(isinstance(getattr(sys, "last_value", None), KeyboardInterrupt))

    def _close(self, was_interrupted: bool) -> None:
        atexit.unregister(self._close_at_exit)
        if self._loop.is_usable:
            try:
                self._loop.call(lambda: self._core.close(was_interrupted))
            finally:
                self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _subscribe(
        self, sources: Sources, queue: Delivery | None, options: SubscriptionOptions
    ) -> Subscription:
        check_kinds(SubscriptionOptions, options)
        return self._loop.call(
            lambda: subscribe(self._core.bus, sources, queue, **options)
        )
