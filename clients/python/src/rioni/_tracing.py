"""W3C trace context, kept in OpenTelemetry's context too if that is installed."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

try:
    from opentelemetry import context as otel_context
    from opentelemetry.trace.propagation.tracecontext import (
        TraceContextTextMapPropagator,
    )
except ImportError:
    _propagator = None
else:
    _propagator = TraceContextTextMapPropagator()

_TRACEPARENT = re.compile(
    r"[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}"
)
_TRACESTATE = re.compile(r"[ -~]{1,512}")
_current: ContextVar[Mapping[str, str] | None] = ContextVar("rioni_trace", default=None)


def current_trace() -> dict[str, str]:
    """The `traceparent` and `tracestate` that an event sent now would get, or `{}`."""
    carrier: dict[str, str] = {}
    if _propagator:
        _propagator.inject(carrier)
    return carrier or dict(_current.get() or {})


@contextlib.contextmanager
def trace_context(
    traceparent: str | None, tracestate: str | None = None
) -> Iterator[None]:
    """Continues a trace within the block. A missing or malformed one is ignored."""
    if not isinstance(traceparent, str) or not _TRACEPARENT.fullmatch(traceparent):
        yield
        return
    carrier = {"traceparent": traceparent}
    if isinstance(tracestate, str) and _TRACESTATE.fullmatch(tracestate):
        carrier["tracestate"] = tracestate
    with contextlib.ExitStack() as undo:
        undo.callback(_current.reset, _current.set(carrier))
        if _propagator:
            parent = _propagator.extract(carrier, otel_context.get_current())
            undo.callback(otel_context.detach, otel_context.attach(parent))
        yield
