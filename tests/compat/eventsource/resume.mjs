// @ts-check
// One EventSource, left to reconnect by itself. Prints the steps that passed.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { EventSource } from "eventsource";

const data = mkdtempSync(join(tmpdir(), "eventsource-"));
/** @type {import("node:child_process").ChildProcessWithoutNullStreams} */
let server;
let url = "";
let partitions = 4;
/** @type {number[][]} The numbers in each partition, in order. */
const [published, received] = [[], []];
/** @type {string[]} */
const steps = [];

process.on("SIGTERM", () => process.exit(143));
process.on("exit", () => {
  server.kill("SIGKILL");
  rmSync(data, { recursive: true, force: true, maxRetries: 3 });
});

/** @param {string} address */
async function start(address) {
  const flags = ["serve", "--listen", address, "--data-dir", data];
  server = spawn(process.env.RIONI_BIN ?? "rioni", flags, { env: {} });
  let log = "";
  server.stderr.on("data", (text) => (log += text));
  for await (const line of createInterface({ input: server.stdout })) {
    url = line.match(/http:\/\/\S+/)?.[0] ?? "";
    if (url) return;
  }
  assert.fail(`Rioni did not start: ${log}`);
}

/** @param {NodeJS.Signals} signal */
async function stop(signal) {
  server.kill(signal);
  await once(server, "exit");
}

/** @param {string} method @param {string} path @param {unknown} body */
async function send(method, path, body) {
  const headers = { "content-type": "application/json" };
  const reply = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
  assert.ok(reply.ok, `${method} ${path}: ${await reply.text()}`);
}

/** @param {number} count */
async function publish(count) {
  const first = published.flat().length;
  const events = Array.from({ length: count }, (_, index) => {
    const [n, partition] = [first + index, index % partitions];
    (published[partition] ??= []).push(n);
    const occurred_at = new Date().toISOString();
    return { n, metadata: { eid: randomUUID(), occurred_at, partition: String(partition) } };
  });
  await send("POST", "/event-types/orders/events", events);
}

/** Publishes on another port, so that the reader is surely away. @param {NodeJS.Signals} signal */
async function publishDuringOutage(signal) {
  const { host } = new URL(url);
  await stop(signal);
  await start("127.0.0.1:0");
  await publish(30);
  await stop("SIGTERM");
  await start(host);
}

/** @param {string} step */
async function caughtUp(step) {
  const signal = AbortSignal.timeout(30_000);
  while (received.flat().length < published.flat().length && !signal.aborted) {
    await once(source, "message", { signal }).catch(() => {});
  }
  assert.deepEqual(received, published, step);
  steps.push(step);
}

await start("127.0.0.1:0");
await send("POST", "/event-types", {
  name: "orders",
  owning_application: "shop",
  category: "business",
  enrichment_strategies: ["metadata_enrichment"],
  partition_strategy: "user_defined",
  partition_count: partitions,
  schema: { type: "json_schema", schema: "{}" },
});

const source = new EventSource(`${url}/event-types/orders/events`);
source.onmessage = (message) => {
  const { cursor, events } = JSON.parse(message.data);
  for (const event of events) (received[Number(cursor.partition)] ??= []).push(event.n);
};
await once(source, "start", { signal: AbortSignal.timeout(30_000) });

await publishDuringOutage("SIGTERM");
await caughtUp("resume across a restart before the first event");
await publish(500);
await publishDuringOutage("SIGKILL");
await caughtUp("resume across a crash");
await send("PUT", "/event-types/orders/partition-count", { partition_count: (partitions += 2) });
await publish(30);
await caughtUp("gain added partitions");

console.log(steps.join(", "));
process.exit(0);
