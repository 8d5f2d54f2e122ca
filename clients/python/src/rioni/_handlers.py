"""Calling a user's handler with a typed message, within the event's trace."""

import base64
import contextlib
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ._errors import Reject
from ._event_types import DataOp, Json, decode
from ._subscriptions import Subscription
from ._tracing import trace_context

T_co = TypeVar("T_co", covariant=True)
_MAX_REASON_CHARACTERS = 1000


@dataclass(frozen=True)
class Message(Generic[T_co]):
    """An event as a handler gets it. `attempt` is 1 the first time."""

    event: T_co
    metadata: Mapping[str, Any]
    event_type: str
    partition: str
    offset: str
    attempt: int = 1
    data_op: DataOp | None = None


@dataclass(frozen=True)
class Tombstone:
    """The deletion of a compaction key. The key is bytes only if it is not UTF-8."""

    key: str | bytes
    metadata: Mapping[str, Any]
    event_type: str
    partition: str
    offset: str


@dataclass
class Received:
    event: Json
    cursor: Json
    attempt: int = 1

    @property
    def metadata(self) -> Json:
        metadata = self.event.get("metadata")
        return metadata if isinstance(metadata, dict) else {}

    def __str__(self) -> str:
        return "{event_type} partition {partition} offset {offset}".format_map(
            self.cursor
        )


class HandlerTypeError(TypeError):
    """The handler is async where it must not be, or the reverse. It ends the run."""


Invoke = Callable[[Received], Awaitable[Exception | None]]
"""Runs the handler, and gives what it raised."""


@dataclass(frozen=True)
class Handlers:
    subscription: Subscription
    on_message: Callable[[Message[Any]], object]
    on_tombstone: Callable[[Tombstone], object] | None = None

    def __post_init__(self) -> None:
        if not callable(self.on_message) or not (
            self.on_tombstone is None or callable(self.on_tombstone)
        ):
            raise HandlerTypeError("the handler must be a function")

    def invoke(self, received: Received) -> Exception | None:
        try:
            with _trace_of(received):
                result = self._call(received)
        except Exception as error:
            return error
        # Its body has not run, so the event must not count as done.
        if inspect.iscoroutine(result) or inspect.isgenerator(result):
            result.close()
        elif not inspect.isasyncgen(result):
            return None
        return HandlerTypeError(
            "Client needs a plain function as the handler; for an async one use AsyncClient"
        )

    async def invoke_async(self, received: Received) -> Exception | None:
        try:
            with _trace_of(received):
                result = self._call(received)
                if not inspect.isawaitable(result):
                    return HandlerTypeError(
                        "AsyncClient needs an async handler; for a plain function use Client"
                    )
                await result
        except Exception as error:
            return error
        return None

    def _call(self, received: Received) -> object:
        metadata, cursor = received.metadata, received.cursor
        name = self._event_type_of(received)
        place = (metadata, name, cursor["partition"], cursor["offset"])
        if self.on_tombstone and metadata.get("is_tombstone") is True:
            key = metadata.get("partition_compaction_key")
            if key is None:
                key = base64.b64decode(
                    metadata.get("partition_compaction_key_base64", "")
                )
            return self.on_tombstone(Tombstone(key, *place))
        event_types = self.subscription.event_types
        if name not in event_types and any(event_types.values()):
            raise Reject(f"the consumer has no model for an event of {name}")
        typed = event_types.get(name)
        event = decode(typed, received.event) if typed else received.event
        is_data = typed is None or typed.category == "data"
        data_op = received.event.get("data_op") if is_data else None
        return self.on_message(Message(event, *place, received.attempt, data_op))

    def _event_type_of(self, received: Received) -> str:
        """A replayed dead letter's cursor names the type that carries replays."""
        names = list(self.subscription.event_types)
        named: str = received.cursor["event_type"]
        for name in (named, received.metadata.get("event_type")):
            if name in names:
                return str(name)
        return names[0] if len(names) == 1 else named


def reason_of(error: Exception) -> str:
    text = (
        str(error) if isinstance(error, Reject) else f"{type(error).__name__}: {error}"
    )
    # The bus refuses a body with an unpaired surrogate.
    return text[:_MAX_REASON_CHARACTERS].encode(errors="replace").decode() or "rejected"


def _trace_of(received: Received) -> contextlib.AbstractContextManager[None]:
    span = received.metadata.get("span_ctx")
    carrier = span if isinstance(span, dict) else {}
    return trace_context(carrier.get("traceparent"), carrier.get("tracestate"))
