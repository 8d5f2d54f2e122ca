import assert from "node:assert/strict";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { eventType, FlushError, PublishError } from "rioni-client";
import { fromBegin, Item, loggingClient, readAll, script, standInBus, startBus } from "./harness.js";

const { client, items, url } = await startBus();
const Mock = eventType("test.mock", Item);

test("a failure that nobody waited on is thrown by the next flush, once", async () => {
  const type = await items();
  const producer = client.producer(type.name);
  const bad = { n: "text" };
  await assert.rejects(
    producer.send(bad),
    (error) => error instanceof PublishError && error.status === 422 && !error.mayBeStored,
  );
  await producer.flush();

  const late = producer.send(bad);
  await producer.send({ n: 0 });
  await assert.rejects(late);
  await producer.flush();

  for (let n = 0; n < 150; n++) void producer.send(bad);
  void producer.send({ n: Number.NaN });
  void producer.send({ n: 1 });
  await assert.rejects(
    producer.flush(),
    (error) => error instanceof FlushError && error.count === 151 && error.errors.length === 100,
  );
  await producer.close();
  await assert.rejects(producer.send({ n: 2 }), /closed/);
  assert.deepEqual(
    (await readAll(await client.consumer(type, fromBegin))).map(({ event }) => event.n),
    [0, 1],
  );
});

test("a process that never flushes still sends, logs what failed, and does not crash", async () => {
  const type = await items();
  const program = script(
    url,
    `const producer = client.producer("${type.name}"); producer.send({ n: "text" }); producer.send({ n: 7 });`,
  );
  assert.deepEqual(await program.ended, [0, null]);
  assert.match(program.errors, /^rioni: a send failed: "the event is not stored: .*\n$/);
  assert.deepEqual(
    (await readAll(await client.consumer(type, fromBegin))).map(({ event }) => event.n),
    [7],
  );
});

test("a full buffer refuses at once, and `ready` keeps it from filling", async () => {
  const type = await items();
  const producer = client.producer(type, { bufferBytes: 10_000 });
  const text = "ü".repeat(1000);
  const outcomes = await Promise.allSettled([0, 1, 2, 3, 4].map((n) => producer.send({ n, text })));
  assert.deepEqual(
    outcomes.map(({ status }) => status),
    [...Array(4).fill("fulfilled"), "rejected"],
  );
  for (let n = 4; n < 30; n++) {
    await producer.ready();
    void producer.send({ n, text });
  }
  await producer.close();
  assert.deepEqual(
    (await readAll(await client.consumer(type, fromBegin))).map(({ event }) => event.n),
    [...Array(30).keys()],
  );
});

test("a batch has at most 1,000 events and 1 MiB, counted in bytes, and a flush does not linger", async (t) => {
  const batches: [number, boolean][] = [];
  const mock = await standInBus(t, async (request, response) => {
    const [body, isGzip] = [await buffer(request), request.headers["content-encoding"] === "gzip"];
    batches.push([JSON.parse(String(isGzip ? gunzipSync(body) : body)).length, isGzip]);
    response.end();
  });
  const producer = loggingClient({ url: mock }).client.producer(Mock, { lingerMs: 60_000 });
  for (let n = 0; n < 1001; n++) void producer.send({ n });
  await producer.flush();
  for (let n = 0; n < 4; n++) void producer.send({ n, text: "€".repeat(100_000) });
  await producer.close();
  assert.deepEqual(batches, [
    [1000, true],
    [1, false],
    [3, true],
    [1, true],
  ]);
});

test("when the time is up, the error says which events may be stored", async (t) => {
  const keys = new Set();
  const silent = await standInBus(t, (request) => keys.add(request.headers["idempotency-key"]));
  const producer = loggingClient({ url: silent }).client.producer(Mock, { retryForMs: 2000 });
  const sends = [producer.send({ n: 0 }), producer.delete("key"), producer.send({ n: 1 })];
  const errors = await Promise.all(sends.map((send) => send.catch((error) => error)));
  assert.deepEqual(
    errors.map((error) => error.mayBeStored),
    [true, false, false],
  );
  assert.equal(keys.size, 1);

  const busy = loggingClient({ url: await standInBus(t, (_, response) => response.writeHead(429).end()) });
  await assert.rejects(busy.client.producer(Mock, { retryForMs: 2000 }).send({ n: 0 }), {
    mayBeStored: false,
    status: 429,
  });
  assert.equal(busy.logs.length, 1);
});
