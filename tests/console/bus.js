// Starts a Rioni on an empty embedded store, and calls it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

/**
 * @typedef {{status: number, headers: Headers, json: any, text: string}} Reply
 * @typedef {Awaited<ReturnType<typeof startBus>>} Bus
 */

const LOG_TAIL = 4000;
let names = 0;

/**
 * @param {string[]} flags
 * @param {string} [token] Sent with every call.
 */
export async function startBus(flags, token) {
  const directory = await mkdtemp(join(tmpdir(), "rioni-console-"));
  const common = ["--listen=127.0.0.1:0", `--data-dir=${directory}`, "--webhook-allow-network=127.0.0.0/8"];
  const child = spawn(process.env.RIONI_BIN ?? "rioni", ["serve", ...common, ...flags], {
    env: Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("RIONI_"))),
  });
  const kill = () => child.kill("SIGKILL");
  process.once("exit", kill);
  let log = "";
  child.stderr.on("data", (chunk) => (log = (log + chunk).slice(-LOG_TAIL)));
  const ended = once(child, "close");
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), ended]);
  const url = /http:\S+/.exec(line)?.[0] ?? "";

  async function stop() {
    process.off("exit", kill);
    kill();
    await ended;
    await rm(directory, { recursive: true, force: true });
  }

  if (!url) {
    await stop();
    throw new Error(`Rioni did not start: ${log}`);
  }

  /**
   * @param {string} path
   * @param {RequestInit} [init]
   */
  function send(path, init = {}) {
    const headers = new Headers(init.headers);
    if (token && !headers.has("authorization")) headers.set("authorization", `Bearer ${token}`);
    return fetch(url + path, { ...init, headers });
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

  return { url, call, fetch: send, stop, name: (/** @type {string} */ prefix) => `${prefix}.n${++names}` };
}
