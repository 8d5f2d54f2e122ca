import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { eventType, type EventType, HttpError } from "rioni-client";
import { z } from "zod";
import * as mini from "zod/mini";
import { fromBegin, Item, newName, owner, readAll, startBus } from "./harness.js";

const { client, api, deadLetters, items } = await startBus();
const versions = async (name: string) => (await api(`/event-types/${name}/schemas`)).items.length;
const stored = async (name: string) =>
  (await readAll(await client.consumer(name, { ...fromBegin, group: "raw" }))).map(({ event }) => event);
const metadata = () => JSON.stringify({ eid: randomUUID(), occurred_at: new Date() });

async function registered<Type extends EventType>(type: Type) {
  await client.register(type, { owner });
  return type;
}

test("replicas register at once, and an old one rolls nothing back", async () => {
  const old = eventType(newName(), Item, {
    partitionKey: ["n"],
    partitions: 3,
    settings: { labels: { team: "shop" } },
  });
  const next = eventType(old.name, Item.extend({ note: z.string().optional() }));
  await Promise.all(Array.from({ length: 6 }, () => registered(old)));
  await Promise.all([next, old, next, old, next, next].map(registered));
  await registered(old);

  const type = await api(`/event-types/${old.name}`);
  assert.equal(await versions(old.name), 2);
  assert.ok(JSON.parse(type.schema.schema).properties.note);
  assert.deepEqual(type.labels, { team: "shop" });
  assert.deepEqual([type.partition_strategy, type.partition_key_fields], ["hash", ["n"]]);
  assert.equal((await api(`/event-types/${old.name}/partitions`)).length, 3);
});

test("a refused change, another category and a schema without a JSON form are clear errors", async () => {
  const { name } = await items();
  await assert.rejects(
    registered(eventType(name, Item.extend({ n: z.string() }))),
    (error) => error instanceof HttpError && error.status === 422 && /from integer to string/.test(error.detail),
  );
  await assert.rejects(registered(eventType(name, Item, { category: "data" })), /category business on the bus/);
  await assert.rejects(registered(eventType(name, z.object({ tags: z.set(z.string()) }))), /cannot hold a set.*tags/);
});

test("a default that changes makes no new version", async () => {
  const name = newName();
  const schema = () => z.object({ id: z.string().default(() => randomUUID()), default: z.int() });
  for (let start = 0; start < 2; start++) await registered(eventType(name, schema()));
  assert.equal(await versions(name), 1);
  assert.deepEqual(Object.keys(JSON.parse((await api(`/event-types/${name}`)).schema.schema).properties), [
    "id",
    "default",
  ]);
});

const at = new Date("2026-01-15T09:00:00.123Z");
const Tree = z.object({
  name: z.string(),
  get children() {
    return z.array(Tree);
  },
});
const seconds = z.codec(z.int(), z.date(), { decode: (n) => new Date(n * 1000), encode: (date) => +date / 1000 });
const ROUND_TRIPS: [string, z.core.$ZodType, unknown, unknown?][] = [
  ["a strict object, which has no metadata", z.strictObject({ a: z.string() }), { a: '𝄞 ü "1234567890123456789",\n' }],
  ["no fields", z.object({}), {}],
  ["dates", z.object({ at: z.date(), all: z.array(z.date().nullable()) }), { at, all: [at, null] }],
  [
    "64-bit integers",
    z.object({ all: z.array(z.int64()), top: z.uint64() }),
    { all: [1n, -(2n ** 63n), 2n ** 53n + 1n], top: 2n ** 64n - 1n },
  ],
  ["a bigint with a default", z.object({ n: z.bigint().default(5n) }), {}, { n: 5n }],
  [
    "large doubles",
    z.object({ all: z.array(z.number()) }),
    { all: [1e19, 12345678901234567000, 1e21, 0.1234567890123456] },
  ],
  ["a union", z.union([z.object({ a: z.int64(), at: z.date() }), z.object({ b: z.string() })]), { a: 1n, at }],
  [
    "a pattern with a flag",
    z.object({ a: z.string().regex(/^abc$/i), b: z.string().regex(/^a/i).regex(/C$/) }),
    { a: "ABC", b: "ABC" },
  ],
  ["a transform, applied once", z.object({ n: z.int().transform((n) => n + 1) }), { n: 1 }, { n: 2 }],
  ["a preprocessed value", z.object({ n: z.preprocess(Number, z.int()) }), { n: "1" }, { n: 1 }],
  [
    "strings that zod takes and JSON Schema's formats do not",
    z.object({ url: z.url().optional(), span: z.iso.duration(), host: z.hostname(), ip: z.ipv6() }),
    { url: "https://example.org/ü", span: "PT1.5S", host: "example.org.", ip: "::ffff:192.0.2.1" },
  ],
  ["a multiple within rounding", z.object({ n: z.number().multipleOf(0.1) }), { n: 0.1 + 0.2 }],
  [
    "values that zod repairs, beside a transform",
    z.object({
      n: z.int().transform((n) => n + 1),
      email: z.string().trim().email().optional(),
      coerced: z.coerce.number(),
      caught: z.int().catch(0),
      list: z.preprocess((text) => String(text).split(";"), z.array(z.string())),
    }),
    { n: 1, email: " a@example.org", coerced: "2", caught: "x", list: "a;b" },
    { n: 2, email: "a@example.org", coerced: 2, caught: 0, list: ["a", "b"] },
  ],
  ["a codec", z.object({ at: seconds }), { at: 60 }, { at: new Date(60_000) }],
  ["recursion", Tree, { name: "a", children: [{ name: "b", children: [] }] }],
  ["zod/mini", mini.object({ a: mini.string() }), { a: "b" }],
];
for (const [what, schema, sent, expected = sent] of ROUND_TRIPS) {
  test(`a handler gets ${what}`, async () => {
    const type = await registered(eventType(newName(), schema));
    await client.producer(type).send(sent);
    const messages = await readAll(await client.consumer(type, fromBegin));
    assert.deepEqual(
      messages.map(({ event }) => event),
      [expected],
    );
  });
}

test("what is stored has the defaults and the given metadata, and no stripped field or later change", async () => {
  const type = await registered(
    eventType(newName(), z.object({ tags: z.array(z.string()), state: z.string().default("new") })),
  );
  const [row, eid] = [{ tags: ["a"], password: "secret" }, randomUUID()];
  const sent = client.producer(type).send(row, { metadata: { eid, occurred_at: at } });
  row.tags.push("b");
  await sent;
  const { metadata: found, ...event } = (await stored(type.name))[0] as any;
  assert.deepEqual([event, found.eid, found.occurred_at], [{ tags: ["a"], state: "new" }, eid, at.toISOString()]);
});

test("an integer above 2^53 is exact when untyped, and is parked rather than rounded", async () => {
  const type = await registered(eventType(newName(), z.object({ id: z.number() })));
  await api(
    `/event-types/${type.name}/events`,
    `[{"id": 9007199254740993, "metadata": ${metadata()}}, {"id": 1, "metadata": ${metadata()}}]`,
  );
  assert.deepEqual(
    (await stored(type.name)).map(({ id }) => id),
    [9007199254740993n, 1],
  );

  const consumer = await client.consumer(type, fromBegin);
  assert.deepEqual(
    (await readAll(consumer)).map(({ event }) => event),
    [{ id: 1 }],
  );
  const [letter] = await deadLetters(consumer.subscriptionId);
  assert.match(letter.reason, /does not fit the schema: id: /);
});

test("each category has its envelope, and several types are told apart", async () => {
  const Change = await registered(
    eventType("test.change", z.strictObject({ id: z.string() }), { category: "data", partitionKey: ["id"] }),
  );
  const Bare = await registered(eventType("test.bare", z.strictObject({ n: z.int() }), { category: "undefined" }));
  await client.producer(Change).send({ id: "a" }, { dataOp: "U" });
  await client.producer(Bare).send({ n: 1 });
  await client.producer(Bare.name).send({ n: 2 });

  const messages = await readAll(await client.consumer([Change, Bare], fromBegin));
  const seen = messages.map((it) =>
    it.eventType === "test.change" ? it.dataOp + it.event.id + it.metadata.eid.length : it.event.n.toFixed(),
  );
  assert.deepEqual(seen.sort(), ["1", "2", "Ua36"]);
  assert.deepEqual(await stored(Bare.name), [{ n: 1 }, { n: 2 }]);

  // @ts-expect-error -- the compiler refuses it too
  await assert.rejects(client.producer(Bare).send({ n: "1" }), /not stored.*n: .*expected number/);
  // @ts-expect-error -- no such field
  eventType("test.unused", Item, { partitionKey: ["m"] });
});

for (const category of ["business", "data"] as const) {
  test(`a compacted type of the category ${category} gives its tombstones in order`, async () => {
    const type = await registered(
      eventType(newName(), z.object({ id: z.string() }), { category, compactionKey: "id", partitions: 4 }),
    );
    const producer = client.producer(type);
    await Promise.all([producer.send({ id: "ü" }), producer.delete("ü"), producer.send({ id: "ü" })]);
    const seen: string[] = [];
    const consumer = await client.consumer(type, fromBegin);
    await consumer.run(({ event }) => seen.push(`+${event.id}`), {
      until: "end",
      onTombstone: ({ key }) => seen.push(`-${key}`),
    });
    assert.deepEqual(seen, ["+ü", "-ü", "+ü"]);
  });
}

test("a compaction key that is an object is refused, since all would be one key", async () => {
  const type = eventType(newName(), z.object({ id: z.object({}) }), { compactionKey: "id" });
  await assert.rejects(client.producer(type).send({ id: {} }), /id must be a string or a number/);
});

test("a replayed dead letter has its own type, and a retry gets the event unchanged", async () => {
  const [type, other] = [await items(1), await items()];
  const consumer = await client.consumer([other.name, type.name], fromBegin);
  const seen: unknown[] = [];
  const spoil = ({ event }: { event: Record<string, unknown> }) => {
    seen.push(event.n);
    event.n = "spoiled";
    throw new Error(`a${"𝄞".repeat(2000)}`);
  };
  await consumer.run(spoil, { until: "end", maxAttempts: 2 });
  await api(`/subscriptions/${consumer.subscriptionId}/dead-letters/replay`, {});
  await consumer.run(({ eventType: name, event }) => (seen.push(name, event.n), consumer.stop()), {
    signal: AbortSignal.timeout(30_000),
  });
  assert.deepEqual(seen, [0, 0, type.name, 0]);
});

test("a subscription can start at a time, have a filter, and be given by id", async () => {
  const type = await items(2);
  const [, last] = await readAll(await client.consumer(type, fromBegin));
  const start = new Date(Date.parse(last!.metadata.received_at) - 60_000);
  const { subscriptionId: id } = await client.consumer(type, { owner, group: "late", start, filter: "event.n == 1" });
  assert.deepEqual(
    (await readAll(await client.consumer(type, { id }))).map(({ event }) => event.n),
    [1],
  );
  assert.deepEqual(await readAll(await client.consumer(type, { ...fromBegin, group: "early" }), { until: start }), []);
  await assert.rejects(client.consumer(await items(), { id }), /reads test\..*, not test\./);
  await assert.rejects(client.worker(type, { id }), /mode stream, not queue/);
});
