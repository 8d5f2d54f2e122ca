// Sets a bus up over its API, as publishers, consumers and workers would.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { expect } from "./fixtures.js";

/** @import { Bus } from "./bus.js" */

export const MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>";
export const LARGE = "9007199254740993";
export const EVERYONE = [{ data_type: "*", value: "*" }];
export const QUEUE = { delivery: { mode: "queue", lease_seconds: 600 } };

export const users = (/** @type {string[]} */ ...names) => names.map((value) => ({ data_type: "user", value }));

/** @type {(bus: Bus, method: string, path: string, body?: unknown, headers?: Record<string, string>) => Promise<any>} */
export async function must(bus, method, path, body, headers) {
  const reply = await bus.call(method, path, body, headers);
  expect(reply.status, reply.text).toBeLessThan(300);
  return reply.json;
}

/** @type {(bus: Bus, name: string, more?: object) => Promise<string>} Two partitions, which its events choose. */
export async function createType(bus, name, more) {
  await must(bus, "POST", "/event-types", {
    name,
    owning_application: "shop",
    category: "business",
    enrichment_strategies: ["metadata_enrichment"],
    partition_strategy: "user_defined",
    partition_count: 2,
    schema: { type: "json_schema", schema: '{"type":"object"}' },
    ...more,
  });
  return name;
}

/** @type {(bus: Bus, type: string, partition: number, amount: number, first?: number) => Promise<unknown>} */
export function publish(bus, type, partition, amount, first = 0) {
  const events = Array.from({ length: amount }, (_, index) => {
    const metadata = { eid: randomUUID(), occurred_at: new Date().toISOString(), partition: String(partition) };
    return `{"n":${first + index},"large":${LARGE},"note":"${MARKUP}","metadata":${JSON.stringify(metadata)}}`;
  });
  return must(bus, "POST", `/event-types/${type}/events`, `[${events}]`);
}

/** @type {(bus: Bus, application: string, types: string[], more?: object) => Promise<string>} Its route. */
export async function subscribe(bus, owning_application, event_types, more) {
  const authorization = { admins: EVERYONE, readers: EVERYONE };
  const { id } = await must(bus, "POST", "/subscriptions", { owning_application, event_types, read_from: "begin", authorization, ...more });
  return `/subscriptions/${id}`;
}

/** @type {(bus: Bus, route: string) => Promise<number[]>} */
export async function lags(bus, route) {
  const { items } = await must(bus, "GET", `${route}/stats`);
  return items.flatMap((/** @type {any} */ type) => type.partitions.map((/** @type {any} */ one) => one.unconsumed_events));
}

/** @type {(bus: Bus, route: string, amount: number) => Promise<any[]>} */
export async function lease(bus, route, amount) {
  /** @type {any[]} */
  const leases = [];
  const more = async () => leases.push(...(await must(bus, "POST", `${route}/receive`, { max_events: amount - leases.length, wait_seconds: 1 })).items);
  await expect.poll(more, { intervals: [0] }).toBe(amount);
  return leases;
}

/** @type {(bus: Bus, route: string, leases: any[], ack: object) => Promise<unknown>} */
export const acknowledge = (bus, route, leases, ack) => must(bus, "POST", `${route}/acks`, { items: leases.map(({ receipt }) => ({ receipt, ...ack })) });

/** @type {(bus: Bus, route: string, action: string, amount: number) => Promise<unknown>} */
export const settle = async (bus, route, action, amount) => acknowledge(bus, route, await lease(bus, route, amount), { action, ...(action === "reject" && { reason: MARKUP }) });

/**
 * @param {Bus} bus
 * @param {string} route
 */
export async function connect(bus, route, query = "") {
  const hangUp = new AbortController();
  const response = await bus.fetch(`${route}/events?commit_timeout=600&grace_seconds=0&batch_flush_timeout=1&${query}`, { signal: hangUp.signal });
  expect(response.status).toBe(200);
  const id = response.headers.get("x-nakadi-streamid") ?? "";
  const input = Readable.fromWeb(/** @type {any} */ (response.body));
  const reader = createInterface({ input }).on("error", () => {});
  const lines = reader[Symbol.asyncIterator]();
  const headers = { "x-nakadi-streamid": id };
  const batch = async () => {
    for (;;) {
      const line = JSON.parse((await lines.next()).value);
      if (line.events) return line;
    }
  };
  return {
    id,
    batch,
    /** Commits so many batches. */
    async consume(/** @type {number} */ batches) {
      for (let done = 0; done < batches; done++) await must(bus, "POST", `${route}/cursors`, { items: [(await batch()).cursor] }, headers);
    },
    reject: async () => must(bus, "POST", `${route}/reject`, { cursor: (await batch()).cursor }, headers),
    /** Returns once its partitions are free. */
    async hangUp() {
      hangUp.abort();
      await expect.poll(async () => (await bus.call("GET", `${route}/stats`)).text).not.toContain(id);
    },
  };
}

/** A webhook's endpoint, which answers with its `status`. */
export async function endpoint() {
  const server = createServer((_, response) => response.writeHead(state.status, { connection: "close" }).end());
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  const state = { status: 204, url: `http://127.0.0.1:${port}/orders` };
  return state;
}

/** @type {(page: import("@playwright/test").Page, term: string) => import("@playwright/test").Locator} */
export const fact = (page, term) => page.locator(`dt:text-is("${term}") + dd`);

export const diagnosisOf = (/** @type {import("@playwright/test").Page} */ page) => page.getByRole("region", { name: "Diagnosis" });

/** @type {(scope: import("@playwright/test").Page | import("@playwright/test").Locator, name: string) => import("@playwright/test").Locator} */
export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
