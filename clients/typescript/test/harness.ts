// A real server for each test file, and small stand-ins for what a real one will not do.
import assert from "node:assert/strict";
import { spawn, type SpawnOptions } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Client, type ClientOptions, type Consumer, type ConsumeOptions, eventType } from "rioni-client";
import { z } from "zod";

export const PACKAGE = fileURLToPath(new URL("..", import.meta.url));
export const BINARY = process.env.RIONI_BIN ?? assert.fail("set RIONI_BIN");
export const owner = "tests";
export const fromBegin = { owner, start: "begin" } as const;
export const Item = z.object({ n: z.int(), text: z.string().optional() });

// The caller's own bus and credentials must not reach a test.
for (const name of Object.keys(process.env)) if (name.startsWith("RIONI_")) delete process.env[name];
delete process.env.NODE_TEST_CONTEXT;

export function newName() {
  return `test.t${randomUUID()}`;
}

export function newDirectory() {
  const directory = mkdtempSync(join(tmpdir(), "rioni-typescript-"));
  process.on("exit", () => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

export async function eventually<T>(look: () => T | Promise<T>, seconds = 30): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + seconds * 1000; Date.now() < deadline; await sleep(20)) {
    const found = await look();
    if (found) return found;
  }
  assert.fail(`never true: ${look}`);
}

export function start(command: string, args: string[], options: SpawnOptions = {}) {
  const child = spawn(command, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  const started = { child, lines: [] as string[], errors: "", ended: once(child, "close") };
  createInterface({ input: child.stdout }).on("line", (line) => started.lines.push(line));
  child.stderr.on("data", (text) => (started.errors += text));
  process.on("exit", () => child.kill("SIGKILL"));
  return started;
}
process.setMaxListeners(100);

export function loggingClient(options: ClientOptions & { url: string }) {
  const logs: string[] = [];
  return { logs, client: new Client({ logger: { warn: (line) => logs.push(line) }, ...options }) };
}

export async function startBus(...flags: string[]) {
  const server = start(BINARY, ["serve", "--listen", "127.0.0.1:0", "--data-dir", newDirectory(), ...flags]);
  after(() => server.child.kill("SIGKILL"));
  const url = await eventually(() => /http:\/\/\S+/.exec(server.lines.join())?.[0]);
  const { client, logs } = loggingClient({ url });
  const api = async (path: string, body?: unknown, method = body ? "POST" : "GET"): Promise<any> => {
    const text = typeof body === "string" ? body : JSON.stringify(body);
    const reply = await fetch(url + path, { method, body: text, headers: { "content-type": "application/json" } });
    const answer = await reply.text();
    assert.ok(reply.ok, answer);
    return answer && JSON.parse(answer);
  };
  /** A new event type with the items numbered from 0 to `count`. */
  const items = async (count = 0) => {
    const type = eventType(newName(), Item);
    await client.register(type, { owner });
    const producer = client.producer(type);
    for (let n = 0; n < count; n++) void producer.send({ n });
    await producer.close();
    return type;
  };
  const deadLetters = async (id: string) => (await api(`/subscriptions/${id}/dead-letters`)).items as any[];
  return { url, client, logs, api, items, deadLetters, server };
}

export async function readAll<M>(consumer: Consumer<M>, options: ConsumeOptions = {}) {
  const messages: M[] = [];
  const signal = AbortSignal.timeout(30_000);
  assert.equal(
    await consumer.run((message) => messages.push(message), { until: "end", signal, ...options }),
    "end_reached",
  );
  return messages;
}

export async function standIn(t: TestContext, listener: RequestListener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** A stand-in that has every event type, in the category `business`. */
export function standInBus(t: TestContext, listener: RequestListener) {
  return standIn(t, (request, response) =>
    request.method === "GET" && request.url!.startsWith("/event-types/")
      ? response.end(JSON.stringify({ category: "business" }))
      : listener(request, response),
  );
}

/** Runs a module that can import this package and its tools. */
export function script(url: string, source: string, ...flags: string[]) {
  const imports = `import * as rioni from "rioni-client"; const client = new rioni.Client();`;
  return start(process.execPath, [...flags, "--input-type=module", "--eval", imports + source], {
    cwd: PACKAGE,
    env: { ...process.env, RIONI_URL: url },
  });
}
