// Someone who was paged finds the cause, and mends it.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { expect, test } from "./fixtures.js";

/** @import { Bus } from "./bus.js" */

const MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>";
const LARGE = "9007199254740993";
const EVERYONE = [{ data_type: "*", value: "*" }];

/** @type {(bus: Bus, method: string, path: string, body?: unknown) => Promise<any>} */
async function must(bus, method, path, body) {
  const reply = await bus.call(method, path, body);
  expect(reply.status, reply.text).toBeLessThan(300);
  return reply.json;
}

/** @type {(bus: Bus, name: string, more?: object) => Promise<unknown>} */
const createType = (bus, name, more) =>
  must(bus, "POST", "/event-types", {
    name,
    owning_application: "shop",
    category: "business",
    enrichment_strategies: ["metadata_enrichment"],
    partition_strategy: "user_defined",
    default_statistic: { messages_per_minute: 1, message_size: 1, read_parallelism: 2, write_parallelism: 2 },
    schema: { type: "json_schema", schema: '{"type":"object"}' },
    ...more,
  });

/** @type {(bus: Bus, type: string, partition: number, amount: number) => Promise<unknown>} */
function publish(bus, type, partition, amount) {
  const events = Array.from({ length: amount }, (_, n) => {
    const metadata = { eid: randomUUID(), occurred_at: new Date().toISOString(), partition: String(partition) };
    return `{"n":${n},"large":${LARGE},"note":"${MARKUP}","metadata":${JSON.stringify(metadata)}}`;
  });
  return must(bus, "POST", `/event-types/${type}/events`, `[${events}]`);
}

/** @type {(bus: Bus, application: string, types: string[], more?: object) => Promise<string>} */
async function subscribe(bus, owning_application, event_types, more) {
  const authorization = { admins: EVERYONE, readers: EVERYONE };
  const { id } = await must(bus, "POST", "/subscriptions", { owning_application, event_types, read_from: "begin", authorization, ...more });
  return `/subscriptions/${id}`;
}

/** @type {(bus: Bus, route: string) => Promise<number[]>} */
async function lags(bus, route) {
  const { items } = await must(bus, "GET", `${route}/stats`);
  return items.flatMap((/** @type {any} */ type) => type.partitions.map((/** @type {any} */ one) => one.unconsumed_events));
}

test("a stuck consumer is found from the list, with the event that holds it up", async ({ page, freshBus: bus, open, inspect }) => {
  await page.clock.install();
  await open("/subscriptions", bus);
  await expect(page.getByText("There are no subscriptions yet")).toBeVisible();
  for (const name of ["order.placed", "order.paid"]) await createType(bus, name);
  await publish(bus, "order.placed", 1, 7);
  const route = await subscribe(bus, "billing", ["order.placed"], { consumer_group: MARKUP });
  await must(bus, "PATCH", `${route}/cursors`, { items: [] });
  await subscribe(bus, "packing", ["order.placed"], { delivery: { mode: "queue" } });
  for (let n = 0; n < 49; n++) await subscribe(bus, `idle-${n}`, ["order.paid"]);

  await page.getByRole("button", { name: "Refresh" }).click();
  const rows = page.locator("tbody tr");
  await expect(rows.first()).toContainText(/packing.*No worker.*queue7/);
  await expect(rows).toHaveCount(50);
  await page.getByRole("button", { name: "Next" }).click();
  await expect(rows).toHaveText([/billing/]);
  await page.getByLabel("Event type").fill("order.placed");
  await page.keyboard.press("Enter");
  await expect(rows).toHaveText([/billing.*No consumer connected/, /packing.*No worker/]);
  await expect(rows.first().getByRole("link", { name: "order.placed" })).toHaveAttribute("href", "#/types/order.placed");
  await inspect("subscriptions");
  await page.getByLabel("Application").fill("billing");
  await page.keyboard.press("Enter");
  await page.reload();
  await expect(rows).toHaveText([/No consumer connected/]);

  await page.getByRole("link", { name: MARKUP }).click();
  const diagnosis = page.getByRole("region", { name: "Diagnosis" });
  await expect(diagnosis).toContainText(/No consumer connected7 events are waiting/);
  const stream = await bus.fetch(`${route}/events?commit_timeout=600`);
  const streamId = stream.headers.get("x-nakadi-streamid") ?? "";
  await page.clock.fastForward(61_000);
  await expect(diagnosis).toContainText(/Connected, but not committingPartition 1 has not moved for at least 1 min/);
  await expect(rows.nth(1)).toContainText(streamId);
  await expect(page.locator("pre")).toContainText(`"n": 0,\n  "large": ${LARGE},\n  "note": "${MARKUP}"`);

  await publish(bus, "order.placed", 1, 5);
  await page.reload();
  await expect(diagnosis).toContainText(/not committing.*12 events are waiting/);
  await expect(page.getByRole("img", { name: /partition 0: 0, partition 1: 12/ })).toBeVisible();
  await expect(page.locator(".chart-line.series-1")).toHaveAttribute("d", /L.*L/);
  await inspect("subscription");

  const [partition] = (await must(bus, "GET", "/event-types/order.placed/partitions")).slice(1);
  const sent = { event_type: "order.placed", partition: "1", offset: partition.oldest_available_offset, cursor_token: "t" };
  expect((await bus.call("POST", `${route}/cursors`, { items: [sent] }, { "x-nakadi-streamid": streamId })).status).toBe(204);
  await page.clock.fastForward(3000);
  await expect(diagnosis).toContainText("11 events are waiting");
  await expect(diagnosis).not.toContainText("not committing");
  await page.getByRole("button", { name: "Show the next event of partition 1" }).click();
  await expect(page.locator("pre")).toContainText('"n": 1,');
  await stream.body?.cancel();

  await must(bus, "DELETE", route);
  await page.clock.fastForward(3000);
  await expect(page.getByRole("alert")).toContainText("Not found");
  await expect(diagnosis).toBeHidden();
});

test("a failing webhook is explained, paused and resumed", async ({ page, bus, open, inspect }) => {
  let status = 503;
  const server = createServer((_, response) => response.writeHead(status, { connection: "close" }).end());
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const url = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}/orders`;
  const type = bus.name("order.shipped");
  await createType(bus, type);
  await publish(bus, type, 0, 3);
  const route = await subscribe(bus, "mailer", [type], { delivery: { mode: "webhook", url, max_attempts: 1000, min_backoff_ms: 200, max_backoff_ms: 400 } });
  await expect.poll(async () => (await must(bus, "GET", `${route}/stats`)).delivery.last_failure?.status).toBe(503);

  await open(route);
  const diagnosis = page.getByRole("region", { name: "Diagnosis" });
  await expect(diagnosis).toContainText(/Webhook failing3 events are waiting.*503/);
  await expect(page.locator("pre")).toContainText(LARGE);
  await inspect("subscription-webhook");
  await page.getByRole("button", { name: "Pause" }).click();
  await expect(diagnosis).toContainText("Webhook paused");
  expect((await must(bus, "GET", `${route}/stats`)).delivery.paused).toBeTruthy();
  status = 204;
  await expect(page.getByRole("button", { name: "Resume" })).toBeEnabled();
  await page.keyboard.press("Enter");
  await expect(diagnosis).toContainText("Caught up");
  await expect(page.getByText("no longer retried")).toBeVisible();
  server.close();
});

test("dead letters are read, replayed and discarded", async ({ page, bus, open, inspect }) => {
  const type = bus.name("order.packed");
  await createType(bus, type);
  await publish(bus, type, 0, 22);
  const route = await subscribe(bus, "packing", [type], { delivery: { mode: "queue" } });
  /** @type {(action: string, amount: number) => Promise<void>} */
  const settle = async (action, amount) => {
    let settled = 0;
    const work = async () => {
      const { items } = await must(bus, "POST", `${route}/receive`, { max_events: 100, wait_seconds: 1 });
      const acks = items.map((/** @type {any} */ { receipt }) => ({ receipt, action, ...(action === "reject" && { reason: MARKUP }) }));
      if (acks.length) await must(bus, "POST", `${route}/acks`, { items: acks });
      return (settled += acks.length);
    };
    await expect.poll(work).toBe(amount);
  };
  await settle("reject", 22);

  await open(route);
  const diagnosis = page.getByRole("region", { name: "Diagnosis" });
  await expect(diagnosis).toContainText("Parked and not replayed: 22 events");
  await page.getByRole("link", { name: "See them" }).click();
  const letters = page.getByRole("article");
  await expect(letters).toHaveCount(20);
  await page.getByRole("button", { name: "Next" }).click();
  await expect(letters).toHaveCount(2);
  await expect(letters.first().locator("strong")).toContainText(MARKUP);
  await expect(letters.first().locator("pre")).toContainText(`"large": ${LARGE}`);

  await letters.first().getByRole("button", { name: "Replay" }).click();
  await expect(letters.first()).toContainText("Replayed 20");
  await settle("accept", 1);
  await inspect("subscription-dead-letters");
  await letters.last().getByRole("button", { name: "Discard" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Discard" }).click();
  await expect(letters).toHaveCount(1);
  await page.getByRole("button", { name: "Replay all" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Replay all" }).click();
  await expect(page.getByText("Replayed 20 events")).toBeVisible();
  await settle("accept", 20);
  await expect(diagnosis).toHaveText(/^Caught up/);
});

test("a rewind says what it will do, and does exactly that", async ({ page, bus, open, inspect }) => {
  const [first, second] = [bus.name("order.added"), bus.name("order.billed")];
  for (const type of [first, second]) await createType(bus, type);
  await publish(bus, first, 0, 5);
  await publish(bus, second, 1, 4);
  const route = await subscribe(bus, "ledger", [first, second]);
  await open(`${route}/rewind`);
  await expect(page.getByRole("region", { name: "Diagnosis" })).toContainText("Never read");
  const between = new Date().toISOString();
  await page.getByLabel("Time", { exact: true }).fill("soon");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toContainText("That is not a time");
  await publish(bus, first, 0, 3);

  const dialog = page.getByRole("dialog");
  const counted = async (/** @type {string} */ sentence) => {
    await page.getByRole("button", { name: "Count the events" }).click();
    await expect(dialog).toContainText(sentence);
  };
  const agree = async () => {
    await dialog.getByRole("button", { name: "Move the cursors" }).click();
    await expect(page.getByText("The cursors were moved")).toBeVisible();
  };
  await page.getByLabel("The end").check();
  await counted("This will skip 12 events.");
  // These were not counted, so they must not be skipped.
  await publish(bus, second, 1, 2);
  await agree();
  expect(await lags(bus, route)).toEqual([0, 0, 0, 2]);

  await page.getByLabel("The beginning").check();
  await counted("This will replay 12 events.");
  await page.keyboard.press("Escape");
  await expect(dialog).toBeHidden();
  expect(await lags(bus, route)).toEqual([0, 0, 0, 2]);

  await must(bus, "PATCH", `${route}/cursors`, { items: [{ event_type: second, partition: "1", offset: "BEGIN" }] });
  await page.getByLabel("A time").check();
  await page.getByLabel("Time", { exact: true }).fill(between);
  await counted("This will replay 3 events and skip 4 events.");
  await expect(dialog.locator("tbody td.number")).toHaveText(["3", "0", "0", "0", "0", "0", "0", "4"]);
  await inspect("subscription-rewind");
  await agree();
  expect(await lags(bus, route)).toEqual([3, 0, 0, 2]);

  await page.getByLabel("The beginning").check();
  await counted("This will replay 9 events.");
  await agree();
  expect(await lags(bus, route)).toEqual([8, 0, 0, 6]);
});

test.describe("someone with few rights", () => {
  test.use({ signedIn: false });

  test("sees the diagnosis, but not the event", async ({ page, bus, provider, open }) => {
    if (!provider) return test.skip(true, "Without authentication everyone may read.");
    const type = bus.name("salary.paid");
    const others = [{ data_type: "user", value: "payroll" }];
    await createType(bus, type, { authorization: { admins: others, readers: others, writers: EVERYONE } });
    await publish(bus, type, 0, 2);
    const route = await subscribe(bus, "payroll", [type]);
    await must(bus, "PATCH", `${route}/cursors`, { items: [] });
    await page.addInitScript((access) => sessionStorage.setItem("rioni.session", JSON.stringify({ access })), await provider.token("bob"));
    await open(route);
    await expect(page.getByRole("region", { name: "Diagnosis" })).toContainText("No consumer connected2 events");
    await expect(page.getByText(`You may not read ${type}.`)).toBeVisible();
  });
});
