// The current W3C trace context: OpenTelemetry's if it has one, and otherwise this library's own.
import { AsyncLocalStorage } from "node:async_hooks";
import { createRequire } from "node:module";
import type * as OpenTelemetry from "@opentelemetry/api";

export interface TraceContext {
  traceparent: string;
  tracestate?: string;
}

const TRACEPARENT = /^(?!ff)[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(?:-|$)/;
const own = new AsyncLocalStorage<TraceContext | undefined>();
const otel = loadOpenTelemetry();

// Not `await import`, since CommonJS cannot require a module that awaits at its top level.
function loadOpenTelemetry(): typeof OpenTelemetry | undefined {
  try {
    return createRequire(import.meta.url)("@opentelemetry/api");
  } catch {
    return undefined;
  }
}

export function currentTraceContext(): TraceContext | undefined {
  const span = otel?.trace.getSpanContext(otel.context.active());
  if (!span || !otel?.isSpanContextValid(span)) return own.getStore();
  const tracestate = span.traceState?.serialize();
  const flags = span.traceFlags.toString(16).padStart(2, "0");
  return { traceparent: `00-${span.traceId}-${span.spanId}-${flags}`, ...(tracestate && { tracestate }) };
}

/** Runs `work` within a trace context, or within none if it is absent or malformed. */
export function withTraceContext<T>(
  context: { traceparent?: unknown; tracestate?: unknown } | undefined,
  work: () => T,
): T {
  const traceparent = typeof context?.traceparent === "string" ? context.traceparent : "";
  const tracestate = typeof context?.tracestate === "string" ? context.tracestate : "";
  const [, traceId, spanId, flags] = TRACEPARENT.exec(traceparent) ?? [];
  const run = (): T => own.run(traceId ? { traceparent, ...(tracestate && { tracestate }) } : undefined, work);
  if (!otel) return run();
  const outside = otel.trace.deleteSpan(otel.context.active());
  if (!traceId || !spanId || !flags) return otel.context.with(outside, run);
  const traceState = tracestate ? otel.createTraceState(tracestate) : undefined;
  const parent = { traceId, spanId, traceFlags: Number.parseInt(flags, 16), traceState, isRemote: true };
  return otel.context.with(otel.trace.setSpanContext(outside, parent), run);
}
