"""The library for asyncio."""

import asyncio
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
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
from ._working import Working

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class AsyncReceipt:
    """Await it to learn that the event is stored, or to get its PublishError."""

    def __init__(self, buffer: Buffer, entry: Entry) -> None:
        self._buffer = buffer
        self._entry = entry

    def __await__(self) -> Generator[Any, None, None]:
        with self._buffer.watching(self._entry):
            if not self._entry.settled.done():
                yield from asyncio.wrap_future(self._entry.settled).__await__()


class AsyncProducer(Generic[T]):
    """Publishes to one event type, in batches and in order."""

    def __init__(self, producing: Producing) -> None:
        self._producing = producing

    async def send(
        self,
        event: T,
        *,
        metadata: Metadata | None = None,
        data_op: DataOp | None = None,
    ) -> AsyncReceipt:
        """Buffers the event, and waits only while the buffer is full."""
        return await self._offer(self._producing.event(event, metadata, data_op))

    async def publish(
        self,
        event: T,
        *,
        metadata: Metadata | None = None,
        data_op: DataOp | None = None,
    ) -> None:
        """Sends the event, and waits until it is stored."""
        await (await self.send(event, metadata=metadata, data_op=data_op))

    async def delete(
        self, key: Key, fields: Mapping[str, Any] | None = None
    ) -> AsyncReceipt:
        """Buffers a tombstone. `fields` are what the partition strategy reads, if any."""
        return await self._offer(self._producing.tombstone(key, fields))

    async def flush(self) -> None:
        """Waits for all that was sent, and raises the failures that nobody waited for."""
        await self._producing.flush()

    async def close(self) -> None:
        """Flushes, and takes no more events."""
        await self._producing.close(is_interrupted())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _offer(self, entry: Entry) -> AsyncReceipt:
        buffer = self._producing.buffer
        if admitted := buffer.offer(entry):
            try:
                await asyncio.wrap_future(admitted)
            finally:
                buffer.withdraw(entry)
        return AsyncReceipt(buffer, entry)


class _Reader:
    def __init__(self, core: Core, subscription: Subscription) -> None:
        self.subscription_id = subscription.id
        self._core = core
        self._subscription = subscription
        self._stop = Stop()

    def stop(self) -> None:
        """Makes `run` leave cleanly and return, now and from now on. Any thread may call."""
        self._stop.set()


class AsyncConsumer(_Reader, Generic[T]):
    """Reads a subscription's stream: one event at a time, in order for each partition."""

    async def run(
        self,
        handler: Callable[[Message[T]], Awaitable[object]],
        *,
        on_tombstone: Callable[[Tombstone], Awaitable[object]] | None = None,
        handle_signals: bool = True,
        **options: Unpack[ConsumerOptions],
    ) -> None:
        """Handles events until `stop`, SIGTERM, SIGINT or `until`."""
        invoke = Handlers(self._subscription, handler, on_tombstone).invoke_async
        check_kinds(ConsumerOptions, options)
        consuming = Consuming(
            self._core.bus,
            self._subscription,
            self._stop,
            on_tombstone is not None,
            **options,
        )
        with self._stop.on_signals(handle_signals):
            await self._core.run(self._stop, lambda: consuming.run(invoke))


class AsyncWorker(_Reader, Generic[T]):
    """Works on a queue, with a task for each event."""

    async def run(
        self,
        handler: Callable[[Message[T]], Awaitable[object]],
        *,
        concurrency: int = 10,
        handle_signals: bool = True,
    ) -> None:
        """Handles events until `stop`, SIGTERM or SIGINT."""
        invoke = Handlers(self._subscription, handler).invoke_async
        working = Working(self._core.bus, self._subscription, self._stop, concurrency)
        with self._stop.on_signals(handle_signals):
            await self._core.run(self._stop, lambda: working.run(invoke))


class AsyncClient:
    """A connection to the bus, for one event loop. What is not given comes from RIONI_*."""

    def __init__(
        self, url: str | None = None, **options: Unpack[ClientOptions]
    ) -> None:
        self._core = Core(url, **options)

    async def register(self, event_type: EventType[Any], *, owner: str) -> None:
        """Creates the event type, or adds the model's schema if the type never had it."""
        await register(self._core.bus, event_type, owner)

    @overload
    def producer(
        self, event_type: EventType[M], **options: Unpack[ProducerOptions]
    ) -> AsyncProducer[M]: ...
    @overload
    def producer(
        self, event_type: str, **options: Unpack[ProducerOptions]
    ) -> AsyncProducer[Mapping[str, Any]]: ...
    def producer(
        self, event_type: EventType[Any] | str, **options: Unpack[ProducerOptions]
    ) -> AsyncProducer[Any]:
        """A producer of a model's events, or by name of plain JSON. It makes no request yet."""
        return AsyncProducer(
            self._core.producing(event_type, lambda start: start(), options)
        )

    @overload
    async def consumer(
        self,
        event_types: EventType[M] | Sequence[EventType[M]],
        **options: Unpack[SubscriptionOptions],
    ) -> AsyncConsumer[M]: ...
    @overload
    async def consumer(
        self,
        event_types: str | Sequence[str] = (),
        **options: Unpack[SubscriptionOptions],
    ) -> AsyncConsumer[Json]: ...
    async def consumer(
        self, event_types: Sources = (), **options: Unpack[SubscriptionOptions]
    ) -> AsyncConsumer[Any]:
        """Creates or finds the subscription. A new one's start is fixed when this returns."""
        check_kinds(SubscriptionOptions, options)
        subscription = await subscribe(self._core.bus, event_types, None, **options)
        return AsyncConsumer(self._core, subscription)

    @overload
    async def worker(
        self,
        event_types: EventType[M] | Sequence[EventType[M]],
        *,
        delivery: Delivery | None = None,
        **options: Unpack[SubscriptionOptions],
    ) -> AsyncWorker[M]: ...
    @overload
    async def worker(
        self,
        event_types: str | Sequence[str] = (),
        *,
        delivery: Delivery | None = None,
        **options: Unpack[SubscriptionOptions],
    ) -> AsyncWorker[Json]: ...
    async def worker(
        self,
        event_types: Sources = (),
        *,
        delivery: Delivery | None = None,
        **options: Unpack[SubscriptionOptions],
    ) -> AsyncWorker[Any]:
        """Creates or finds the queue."""
        check_kinds(SubscriptionOptions, options)
        subscription = await subscribe(
            self._core.bus, event_types, delivery or {}, **options
        )
        return AsyncWorker(self._core, subscription)

    async def close(self) -> None:
        """Stops its consumers and workers, closes its producers, and disconnects."""
        await self._core.close(is_interrupted())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
