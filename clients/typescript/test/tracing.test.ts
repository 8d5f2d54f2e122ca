import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { trace } from "@opentelemetry/api";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { currentTraceContext, withTraceContext } from "rioni-client";
import { fromBegin, loggingClient, readAll, startBus } from "./harness.js";

new NodeTracerProvider().register();
const tracer = trace.getTracer("tests");
const { client, items, url } = await startBus();

test("each event of a batch has the span that was active at its send, and the request has none", async () => {
  const type = await items();
  const spansOfRequests: unknown[] = [];
  const instrumented: typeof fetch = (input, init) => (spansOfRequests.push(trace.getActiveSpan()), fetch(input, init));
  const producer = loggingClient({ url, fetch: instrumented }).client.producer(type);
  const spans = [0, 1].map((n) =>
    tracer.startActiveSpan("send", (span) => (void producer.send({ n }), span.spanContext())),
  );
  void producer.send({ n: 2 });
  await producer.close();

  const messages = await readAll(await client.consumer(type, fromBegin));
  const expected = spans.map(({ traceId, spanId }) => ({ traceparent: `00-${traceId}-${spanId}-01` }));
  assert.deepEqual(
    messages.map(({ metadata }) => metadata.span_ctx),
    [...expected, undefined],
  );
  assert.deepEqual(spansOfRequests, [undefined, undefined]);
});

test("a handler's span continues its event's trace, and never that of `run`", async () => {
  const [type, traceId] = [await items(), "a".repeat(32)];
  const producer = client.producer(type);
  await withTraceContext({ traceparent: `00-${traceId}-${"b".repeat(16)}-01`, tracestate: "shop=1" }, () =>
    producer.send({ n: 0 }),
  );
  await producer.send({ n: 1 }, { metadata: { span_ctx: { traceparent: "nonsense" } } });
  await producer.send({ n: 2 });

  for (const reader of [
    await client.consumer(type, fromBegin),
    await client.worker(type, { ...fromBegin, group: "queue" }),
  ]) {
    const [seen, expected]: [unknown[], unknown[]] = [[], [undefined, undefined, undefined]];
    await tracer.startActiveSpan("run", () =>
      reader.run(async ({ event: { n } }) => {
        await nextTurn();
        if (n > 0) seen[n] = currentTraceContext();
        else {
          tracer.startActiveSpan("handle", (span) => {
            expected[0] = { traceparent: `00-${traceId}-${span.spanContext().spanId}-01`, tracestate: "shop=1" };
            seen[0] = currentTraceContext();
          });
        }
        if (n === 2) reader.stop();
      }),
    );
    assert.ok(expected[0]);
    assert.deepEqual(seen, expected);
  }
});
