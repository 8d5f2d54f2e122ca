"""Producer, consumer and queue worker for the event bus Rioni, for threads and for asyncio."""

from ._async import AsyncClient, AsyncConsumer, AsyncProducer, AsyncReceipt, AsyncWorker
from ._errors import (
    ApiError,
    Defer,
    PublishError,
    RegistrationError,
    Reject,
    RioniError,
    TokenError,
    UnavailableError,
)
from ._event_types import EventType
from ._handlers import Message, Tombstone
from ._stopping import stop_on_signals
from ._subscriptions import Delivery
from ._sync import Client, Consumer, Producer, Receipt, Worker
from ._tokens import ClientCredentials
from ._tracing import current_trace, trace_context

__all__ = [
    "ApiError",
    "AsyncClient",
    "AsyncConsumer",
    "AsyncProducer",
    "AsyncReceipt",
    "AsyncWorker",
    "Client",
    "ClientCredentials",
    "Consumer",
    "Defer",
    "Delivery",
    "EventType",
    "Message",
    "Producer",
    "PublishError",
    "Receipt",
    "RegistrationError",
    "Reject",
    "RioniError",
    "TokenError",
    "Tombstone",
    "UnavailableError",
    "Worker",
    "current_trace",
    "stop_on_signals",
    "trace_context",
]
