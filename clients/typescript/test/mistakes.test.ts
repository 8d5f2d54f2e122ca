// Wrong options, and declarations that differ from what the bus has.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, eventType, type EventTypeOptions } from "rioni-client";
import { fromBegin, Item, loggingClient, newName, owner, readAll, startBus } from "./harness.js";

const { api, client, items, url } = await startBus();

test("a wrong option is a TypeError that names it", async () => {
  const type = await items();
  const [consumer, worker] = [await client.consumer(type, { owner }), await client.worker(type, { owner, group: "q" })];
  const [id, signal, handler] = [consumer.subscriptionId, AbortSignal.abort(), () => {}];
  const credentials = { tokenUrl: url, clientId: "shop", clientSecret: "secret" };
  const cases: [(options: any) => unknown, object, object[]][] = [
    [(it) => new Client(it), { url }, [{ baseUrl: url }, { url: "" }, { token: null }, { logger: handler }]],
    [(it) => new Client({ url, clientCredentials: it }), credentials, [{ scopes: "a" }, { clientId: undefined }]],
    [(it) => eventType("a", Item, it), {}, [{ partitionkey: ["n"] }, { partitionKey: "n" }, { category: "Data" }]],
    [(it) => client.register(type, it), { owner }, [{ partitions: 4 }, { owner: undefined }]],
    [(it) => client.producer(type, it), {}, [{ linger: 1 }, { lingerMs: "1" }]],
    [(it) => client.producer(type).send({ n: 0 }, it), {}, [{ dataOp: "D" }, { eid: id }]],
    [(it) => client.producer(type.name).send({ n: 0 }, it), {}, [{ dataOp: "D" }]],
    [(it) => client.producer(eventType("a", Item, { category: "data" })).send({ n: 0 }, it), {}, [{ dataOp: "d" }]],
    [(it) => client.producer(type).send({ n: 0 }, { metadata: it }), {}, [{ occurredAt: new Date() }]],
    [(it) => client.consumer(type, it), { owner }, [{ from: "begin" }, { delivery: {} }, { filter: "" }]],
    [(it) => client.consumer(type.name, it), { id }, [{ filter: "true" }, { owner }, { settings: {} }]],
    [(it) => client.worker(type, it), { id }, [{ delivery: {} }]],
    [(it) => client.worker(type, it), { owner }, [{ maxAttempts: 3 }, { start: new Date("") }]],
    [(it) => client.worker(type, { owner, delivery: it }), {}, [{ attempts: 3 }, { maxAttempts: Number.NaN }]],
    [(it) => consumer.run(handler, it), { signal }, [{ concurrency: 2 }, { until: "" }, { handleSignals: "no" }]],
    [(it) => worker.run(handler, it), { signal }, [{ until: "end" }, { onTombstone: handler }]],
  ];
  for (const [call, valid, mistakes] of cases) {
    for (const mistake of mistakes) {
      const message = new RegExp(`[ .]${Object.keys(mistake)[0]}(: | is not an option)`);
      await assert.rejects(async () => call({ ...valid, ...mistake }), { name: "TypeError", message });
    }
  }
  assert.equal((await client.consumer(type, { id, owner: undefined })).subscriptionId, id);
});

type Options = EventTypeOptions<"n" | "text">;
const byMetadata = { partition_key_fields: ["metadata.partition_compaction_key"], partition_hash: undefined };
const LAYOUTS: [stored: Options, declared: Options, "throws" | "warns" | "agrees", RegExp?][] = [
  [{ partitions: 2 }, { partitionKey: ["n"] }, "throws", /2 random .*"partition_key_fields": \["n"\] with PUT/],
  [{ partitions: 2, settings: { cleanup_policy: "compact" } }, { compactionKey: "n" }, "throws", /random partitions/],
  [{ partitionKey: ["n"] }, { compactionKey: "n" }, "throws", /not compacted.*compact_and_delete/],
  [{ category: "data" }, {}, "throws", /category: "data"/],
  [{}, { partitionKey: ["n"] }, "warns", /by "random"/],
  [{ partitionKey: ["n"], partitions: 2 }, { partitionKey: ["text"] }, "warns", /by "n"/],
  [{ partitions: 2 }, { partitions: 3 }, "warns", /2 of 3 partitions.*partition-count/],
  [{ partitionKey: ["n"], partitions: 3 }, { partitionKey: ["n"], partitions: 2 }, "agrees"],
  [{ compactionKey: "n", partitions: 2 }, { compactionKey: "n" }, "agrees"],
  [{ compactionKey: "n", settings: byMetadata }, { compactionKey: "n" }, "agrees"],
  [{ compactionKey: "n", partitions: 2 }, {}, "agrees"],
];
for (const [stored, declared, outcome, message = /^$/] of LAYOUTS) {
  test(`register ${outcome} for ${JSON.stringify(declared)} over ${JSON.stringify(stored)}`, async () => {
    const [name, second] = [newName(), loggingClient({ url })];
    await client.register(eventType(name, Item, stored), { owner });
    const again = second.client.register(eventType(name, Item, declared), { owner });
    if (outcome === "throws") return assert.rejects(again, message);
    await again;
    assert.match(second.logs.join(), message);
  });
}

test("the changes that register asks for satisfy it", async () => {
  const [name, second] = [newName(), loggingClient({ url })];
  await client.register(eventType(name, Item, { partitions: 2 }), { owner });
  const changes = { cleanup_policy: "compact_and_delete", partition_strategy: "hash", partition_key_fields: ["n"] };
  await api(`/event-types/${name}`, { ...(await api(`/event-types/${name}`)), ...changes }, "PUT");
  await second.client.register(eventType(name, Item, { compactionKey: "n" }), { owner });
  assert.deepEqual(second.logs, []);
});

test("the wrong category makes no subscription and stores no event", async () => {
  const type = eventType(newName(), Item, { category: "data" });
  await client.register(type, { owner });
  const [wrong, message] = [eventType(type.name, Item), /has the category data on the bus, not business/];
  await assert.rejects(client.consumer([await items(), wrong], { owner }), message);
  await assert.rejects(client.worker(wrong, { owner }), message);
  await assert.rejects(client.producer(wrong).send({ n: 0 }), { message, mayBeStored: false });
  assert.deepEqual((await api(`/subscriptions?event_type=${type.name}`)).items, []);
  const consumer = await client.consumer(type, fromBegin);
  await assert.rejects(client.consumer(wrong, { id: consumer.subscriptionId }), message);
  assert.deepEqual(await readAll(consumer), []);
});

for (const role of ["consumer", "worker"] as const) {
  test(`a ${role}'s settings reach a new subscription, and what has no effect is logged`, async () => {
    const [type, { client: own, logs }] = [await items(), loggingClient({ url })];
    const all = [{ data_type: "*", value: "*" }];
    const settings = { authorization: { admins: all, readers: all } };
    const subscribe = (options: object) => own[role](type, { owner, ...options });
    const { subscriptionId } = await subscribe({ settings });
    await subscribe({ settings });
    assert.deepEqual((await api(`/subscriptions/${subscriptionId}`)).authorization, settings.authorization);
    assert.equal(logs.join(), "");

    await subscribe({ group: "open", settings: { authorisation: settings.authorization } });
    assert.match(logs.join(), /the bus warns.*'authorisation' is not known/);
    await subscribe({ group: "open", settings });
    assert.match(logs.join(), /exists without the given authorization/);
  });
}

test("register logs a setting that the bus does not know", async () => {
  const { client: own, logs } = loggingClient({ url });
  await own.register(eventType(newName(), Item, { settings: { lables: {} } }), { owner });
  assert.match(logs.join(), /the bus warns.*'lables' is not known/);
});
