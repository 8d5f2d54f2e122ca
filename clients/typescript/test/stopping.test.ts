import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, fromBegin, readAll, script, startBus } from "./harness.js";

const { client, items, url, api } = await startBus();
const doomed = await startBus();
const listeners = () => process.listenerCount("SIGTERM") + process.listenerCount("SIGINT");

for (const signal of ["SIGTERM", "SIGINT"] as const) {
  test(`one ${signal} lets the handlers of a dozen consumers and a worker finish`, async () => {
    const type = await items(3);
    const program = script(
      url,
      `const handler = async ({ signal }) => {
         console.log("begun");
         await new Promise((resolve) => signal.addEventListener("abort", () => setTimeout(resolve, 100)));
         console.log("done");
       };
       await Promise.all([...Array(13).keys()].map(async (n) => {
         const reader = await client[n ? "consumer" : "worker"]("${type.name}", { owner: "tests", group: "g" + n, start: "begin" });
         await reader.run(handler, n ? {} : { concurrency: 1 });
       }));`,
    );
    await eventually(() => program.lines.length === 13);
    program.child.kill(signal);
    assert.deepEqual([await program.ended, program.errors], [[0, null], ""]);
    assert.deepEqual(program.lines.slice(13), Array(13).fill("done"));
    const rest = await readAll(await client.consumer(type, { ...fromBegin, group: "g1" }));
    assert.deepEqual(
      rest.map(({ event }) => event.n),
      [1, 2],
    );
  });
}

test("a second signal ends the process", async () => {
  const program = script(
    url,
    `const consumer = await client.consumer("${(await items(1)).name}", { owner: "tests", start: "begin" });
     await consumer.run(({ signal }) => new Promise(() => { signal.onabort = () => console.log("stuck"); console.log("begun"); }));`,
  );
  for (const line of ["begun", "stuck"]) {
    await eventually(() => program.lines.includes(line));
    program.child.kill("SIGTERM");
  }
  assert.deepEqual(await program.ended, [null, "SIGTERM"]);
});

test("listeners last only as long as the run, and can be turned off", async () => {
  const before = listeners();
  for (const handleSignals of [true, false]) {
    const consumer = await client.consumer(await items(1), fromBegin);
    const { signal } = new AbortController();
    let during;
    await consumer.run(() => ((during = listeners()), consumer.stop()), { handleSignals, signal });
    assert.deepEqual(
      [during, listeners(), getEventListeners(signal, "abort")],
      [before + (handleSignals ? 2 : 0), before, []],
    );
  }
});

test("an AbortSignal ends a run, and a handler that gives up spends no attempt", async () => {
  const type = await items(1);
  const consumer = await client.consumer(type, fromBegin);
  const worker = await client.worker(type, { ...fromBegin, group: "queue", delivery: { maxAttempts: 1 } });
  for (const reader of [consumer, worker]) {
    const attempts: number[] = [];
    for (let run = 0; run < 2; run++) {
      const stop = new AbortController();
      const options = { signal: stop.signal, ...(reader === consumer && { maxAttempts: 1 }) };
      const running = reader.run(
        ({ attempt, signal }) => (attempts.push(attempt), sleep(60_000, null, { signal })),
        options,
      );
      await eventually(() => attempts.length > run).finally(() => stop.abort());
      await running;
    }
    assert.deepEqual(attempts, [1, 1]);
  }
  assert.equal(await consumer.run(() => assert.fail(), { until: "end", signal: AbortSignal.abort() }), "stopped");
});

test("a handler that never awaits lets commits go on", async () => {
  const consumer = await client.consumer(await items(90), fromBegin);
  let turns = 0;
  const seen: number[] = [];
  await consumer.run(() => (seen.push(turns), void setImmediate(() => turns++)), { until: "end" });
  assert.deepEqual(seen, [...Array(90).keys()]);
});

test("a run throws once its subscription is gone", async () => {
  const type = await items(1);
  for (const reader of [
    await client.consumer(type, fromBegin),
    await client.worker(type, { ...fromBegin, group: "queue" }),
  ]) {
    const remove = () => api(`/subscriptions/${reader.subscriptionId}`, undefined, "DELETE");
    await assert.rejects(reader.run(remove, { signal: AbortSignal.timeout(30_000) }), {
      name: "HttpError",
      status: 404,
    });
  }
});

test("leaving ends although the bus is frozen, and so does a wait that is aborted", async () => {
  const type = await doomed.items(1);
  const readers = [
    await doomed.client.consumer(type, fromBegin),
    await doomed.client.worker(type, { ...fromBegin, group: "queue" }),
  ];
  let [begun, ended, isFrozen] = [0, 0, false];
  for (const reader of readers) void reader.run(() => (begun++, eventually(() => isFrozen))).then(() => ended++);
  await eventually(() => begun === 2);
  isFrozen = doomed.server.child.kill("SIGSTOP");
  for (const reader of readers) reader.stop();
  await assert.rejects(doomed.client.register(type, { owner: "tests", signal: AbortSignal.timeout(100) }), {
    name: "TimeoutError",
  });
  await eventually(() => ended === 2, 20);
  assert.match(doomed.logs.join("\n"), /the last commit failed/);
  assert.match(doomed.logs.join("\n"), /could not accept/);
});
