// Starts a Rioni on empty storage, and calls it.

import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

/**
 * @typedef {{status: number, headers: Headers, json: any, text: string}} Reply
 * @typedef {Awaited<ReturnType<typeof startBus>>} Bus
 * @typedef {{flags: string[], remove: () => Promise<unknown>}} Storage
 */

const LOG_TAIL = 4000;
let names = 0;

/** @returns {Promise<Storage>} */
async function directory() {
  const path = await mkdtemp(join(tmpdir(), "rioni-console-"));
  return { flags: [`--data-dir=${path}`], remove: () => rm(path, { recursive: true, force: true }) };
}

/** @returns {Promise<Storage>} A database of its own, whose name is also the prefix of its topics. */
async function services() {
  const { RIONI_TEST_DATABASE_URL: server, RIONI_TEST_KAFKA_BROKERS: brokers } = process.env;
  if (!server || !brokers) throw new Error("Kafka and Postgres are missing. Run the tests with scripts/console.");
  const name = `console_${randomUUID().slice(0, 8)}`;
  const sql = (/** @type {string} */ statement) => promisify(execFile)("psql", ["--no-psqlrc", "--command", statement, server]);
  await sql(`CREATE DATABASE ${name}`);
  const flags = [`--database-url=${server.replace(/[^/]*$/, name)}`, `--kafka-brokers=${brokers}`, `--kafka-topic-prefix=${name}`];
  return { flags, remove: () => sql(`DROP DATABASE ${name} WITH (FORCE)`) };
}

/** @param {string[]} flags */
async function startNode(flags) {
  const child = spawn(process.env.RIONI_BIN ?? "rioni", ["serve", "--listen=127.0.0.1:0", "--webhook-allow-network=127.0.0.0/8", ...flags], {
    env: Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("RIONI_"))),
  });
  const kill = () => child.kill("SIGKILL");
  process.once("exit", kill);
  let log = "";
  child.stderr.on("data", (chunk) => (log = (log + chunk).slice(-LOG_TAIL)));
  const ended = once(child, "close");
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), ended]);
  const url = /http:\S+/.exec(line)?.[0];
  if (!url) throw new Error(`Rioni did not start: ${log}`);
  async function stop() {
    process.off("exit", kill);
    kill();
    await ended;
  }
  return { url, child, stop };
}

/**
 * @param {string[]} flags
 * @param {string} [token] Sent with every call.
 * @param {boolean} [isCluster] Two nodes on Kafka and Postgres. The browser gets one, and these calls go to the other.
 */
export async function startBus(flags, token, isCluster = false) {
  const storage = await (isCluster ? services() : directory());
  const shown = await startNode([...storage.flags, ...flags]);
  const called = isCluster ? await startNode([...storage.flags, ...flags]) : shown;

  async function stop() {
    await Promise.all([shown.stop(), called.stop()]);
    await storage.remove();
  }

  /**
   * @param {string} path
   * @param {RequestInit} [init]
   */
  function send(path, init = {}) {
    const headers = new Headers(init.headers);
    if (token && !headers.has("authorization")) headers.set("authorization", `Bearer ${token}`);
    return fetch(called.url + path, { ...init, headers });
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {unknown} [body] A string is sent as it is, anything else as JSON.
   * @param {Record<string, string>} [extraHeaders]
   * @returns {Promise<Reply>}
   */
  async function call(method, path, body, extraHeaders) {
    const headers = new Headers(extraHeaders);
    const sent = typeof body === "string" ? body : JSON.stringify(body ?? undefined);
    if (sent !== undefined && !headers.has("content-type")) headers.set("content-type", "application/json");
    const response = await send(path, { method, headers, body: sent });
    const text = await response.text();
    let json;
    try {
      json = JSON.parse(text);
    } catch {
      // Empty replies and streams have only their text.
    }
    return { status: response.status, headers: response.headers, json, text };
  }

  return {
    url: shown.url,
    call,
    fetch: send,
    stop,
    freeze: () => shown.child.kill("SIGSTOP"),
    thaw: () => shown.child.kill("SIGCONT"),
    name: (/** @type {string} */ prefix) => `${prefix}.n${++names}`,
  };
}
