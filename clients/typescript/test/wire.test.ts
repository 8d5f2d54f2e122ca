// What a real bus will not do on demand, from stand-ins.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import type { RequestListener } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test, type TestContext } from "node:test";
import { inspect } from "node:util";
import { Client, Defer, eventType } from "rioni-client";
import { eventually, Item, loggingClient, newDirectory, owner, standIn, standInBus } from "./harness.js";

const Mock = eventType("test.mock", Item);
const cursor = { event_type: Mock.name, partition: "0", offset: "1", cursor_token: "t" };

/** A consumer whose streams have these bodies, cut into exactly these chunks. */
async function consumerOf(t: TestContext, ...streams: Iterable<Uint8Array>[]) {
  const url = await standInBus(t, (_, response) =>
    response.end(JSON.stringify({ id: "s", event_types: [Mock.name] })),
  );
  const chunked: typeof fetch = async (input, init) => {
    if (!String(input).includes("/events?")) return fetch(input, init);
    const chunks = streams.shift()![Symbol.iterator]();
    const body = new ReadableStream({
      pull(controller) {
        const { done, value } = chunks.next();
        if (value?.length === 0) controller.close();
        else if (!done) controller.enqueue(value);
      },
    });
    return new Response(body, { headers: { "x-nakadi-streamid": "x" } });
  };
  const { client, logs } = loggingClient({ url, fetch: chunked });
  return { logs, consumer: await client.consumer(Mock, { id: "s" }) };
}

test("a chunk may end inside a character, and a line that is cut short is dropped", async (t) => {
  const event = { n: 1, text: "ü€𝄞\u2028" };
  const line = Buffer.from(`${JSON.stringify({ cursor, events: [event] })}\n`);
  const bytes = [...Buffer.from(`\n${JSON.stringify({ cursor })}\n`), ...line].map((byte) => Uint8Array.of(byte));
  const { consumer, logs } = await consumerOf(t, [line.subarray(0, -8), Buffer.alloc(0)], bytes);
  const seen: unknown[] = [];
  await consumer.run((message) => (seen.push(message.event), consumer.stop()));
  assert.deepEqual(seen, [event]);
  assert.match(logs.join(), /reconnecting after .*without a closing line/);
});

test("a line without an end, and a flood of events, are refused", async (t) => {
  const endless = await consumerOf(t, Array(65).fill(Buffer.alloc(1 << 20, "a")));
  await assert.rejects(
    endless.consumer.run(() => {}),
    /longer than 67108864 bytes/,
  );
  const flood = await consumerOf(t, [Buffer.from(`${JSON.stringify({ cursor, events: [{ n: 1 }] })}\n`.repeat(1000))]);
  await assert.rejects(
    flood.consumer.run(() => assert.fail()),
    /more events than were asked for/,
  );
});

test("a silent stream is left after 30 seconds", async (t) => {
  const { consumer, logs } = await consumerOf(t, [], []);
  const real = globalThis.setTimeout;
  t.mock.method(globalThis, "setTimeout", (run: () => void, ms: number) => real(run, ms === 30_000 ? 300 : ms));
  const running = consumer.run(() => {});
  await eventually(() => logs.some((line) => line.includes("no line came for 30000 ms"))).finally(() =>
    consumer.stop(),
  );
  assert.equal(await running, "stopped");
});

test("a base path is kept, names are escaped, and no redirect is followed", async (t) => {
  const paths: unknown[] = [];
  const url = await standIn(t, (request, response) => {
    paths.push(request.url);
    response.writeHead(307, { location: "/elsewhere" }).end();
  });
  const { client } = loggingClient({ url: `${url}/bus/` });
  await assert.rejects(client.register(eventType("a/b?c#d ü", Item), { owner }), { status: 307 });
  assert.throws(() => client.producer(".."), TypeError);
  assert.deepEqual(paths, ["/bus/event-types/a%2Fb%3Fc%23d%20%C3%BC"]);
});

test("a token file is read for each request", async (t) => {
  const seen: unknown[] = [];
  const url = await standInBus(t, (request, response) => (seen.push(request.headers.authorization), response.end()));
  const tokenFile = join(newDirectory(), "token");
  const producer = loggingClient({ url, tokenFile }).client.producer(Mock);
  await assert.rejects(producer.send({ n: 0 }), /not stored: cannot read the token file/);
  for (const token of ["one", "two"]) {
    writeFileSync(tokenFile, `${token}\n`);
    await producer.send({ n: 0 });
  }
  assert.deepEqual(seen, ["Bearer one", "Bearer two"]);
});

test("client credentials are form-encoded, and no secret shows in an error or in the client", async (t) => {
  const secret = "hunter2 ü:";
  const asked: unknown[] = [];
  const refuse: RequestListener = async (request, response) => {
    asked.push(atob(request.headers.authorization!.slice(6)), await text(request));
    response.writeHead(401).end(JSON.stringify({ error: secret, error_description: secret }));
  };
  const url = await standIn(t, refuse);
  const client = new Client({
    url,
    clientCredentials: { tokenUrl: url, clientId: "shop", clientSecret: secret, scope: "a b" },
  });
  const error = await client.register(Mock, { owner }).catch((it) => it);
  assert.deepEqual(asked, ["shop:hunter2+%C3%BC%3A", "grant_type=client_credentials&scope=a+b"]);
  assert.equal(String(error), "TokenError: the token endpoint refuses: 401");
  assert.doesNotMatch(inspect([error, client, client.producer(Mock)], { depth: null }), /hunter2/);
  for (const options of [
    { url, token: "hunter2\n" },
    { url: url.replace("//", "//me:hunter2@") },
    { url: "hunter2" },
  ]) {
    assert.throws(
      () => new Client(options),
      (it) => it instanceof TypeError && !inspect(it).includes("hunter2"),
    );
  }
});

test("settings that cannot work are refused before any request", async (t) => {
  const url = await standIn(t, () => assert.fail("no request is due"));
  for (const [name, expected] of [
    ["RIONI_CA_FILE", /NODE_EXTRA_CA_CERTS/],
    ["RIONI_CLIENT_ID", /needs RIONI_TOKEN_URL/],
  ] as const) {
    delete process.env.NODE_EXTRA_CA_CERTS;
    process.env[name] = "set";
    assert.throws(() => new Client({ url: url.replace("http", "https") }), expected);
    delete process.env[name];
  }
  assert.throws(() => new Client({ url }).producer(Mock, { retryForMs: Infinity }), RangeError);
  assert.throws(() => new Defer(Number.NaN), RangeError);
  await assert.rejects(
    (await consumerOf(t)).consumer.run(() => {}, { maxAttempts: 0 }),
    RangeError,
  );
});
