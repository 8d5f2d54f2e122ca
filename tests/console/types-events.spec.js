// Watching and publishing the events of a type.

import { expect, test } from "./fixtures.js";

const MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>";
const LARGE = "18446744073709551615";

/**
 * @param {import("./bus.js").Bus} bus
 * @param {object} schema
 * @param {object} [settings]
 */
async function makeType(bus, schema, settings) {
  const name = bus.name("order.placed");
  const type = { name, owning_application: "shop", category: "undefined", schema: { type: "json_schema", schema }, ...settings };
  expect((await bus.call("POST", "/event-types", type)).status).toBe(201);
  /** @param {unknown} events */
  const publish = async (events) => expect((await bus.call("POST", `/event-types/${name}/events`, events)).status).toBe(200);
  return { name, publish };
}

const orders = (/** @type {number} */ length) => Array.from({ length }, (_, n) => ({ order: `A-${n}`, total: n }));

test("the overview shows the rate, the partitions and the subscriptions", async ({ page, bus, open, inspect }) => {
  const { name, publish } = await makeType(bus, {}, { partition_count: 3 });
  const subscription = await bus.call("POST", "/subscriptions", { owning_application: "billing", event_types: [name] });
  await publish(orders(120));
  await open(`/types/${name}`);
  const fact = (/** @type {string} */ term) => page.locator(`dt:text-is("${term}") + dd`);
  await expect(fact("The hour before")).toHaveText("120 events");
  await expect(page.getByRole("img", { name: /published each second/ })).toBeVisible();
  await expect(page.getByRole("table", { name: "Partitions" }).locator("tbody tr")).toHaveCount(3);
  await expect(page.getByRole("link", { name: "billing" })).toHaveAttribute("href", `#/subscriptions/${subscription.json.id}`);
  await expect(page.getByRole("table", { name: "Subscriptions" })).toContainText("Not started");
  await publish(orders(30));
  await expect(fact("Now")).toHaveText(/^[1-9][\d.]* a second$/);
  await expect(fact("Kept")).toHaveText("150 events");
  await inspect("types-overview");
});

test("the tail follows, pauses, reconnects, filters and jumps", async ({ page, bus, open, inspect }) => {
  const { name, publish } = await makeType(bus, {});
  const rows = page.locator(".events li");
  const press = (/** @type {string} */ label) => page.getByRole("button", { name: label }).click();
  await open(`/types/${name}/tail`);
  await expect(page.getByText("No recent events.")).toBeVisible();
  await publish(orders(4));
  await publish(`[{"id":${LARGE},"total":19.90,"note":"${MARKUP}"}]`);
  await expect(rows).toHaveCount(5);
  await rows.first().locator("summary").press("Enter");
  await expect(rows.first().locator("pre")).toHaveText(`{ "id": ${LARGE}, "total": 19.90, "note": "${MARKUP}" }`);
  await inspect("types-tail");

  await press("Pause");
  const between = new Date().toISOString();
  await publish([{ order: "while paused" }]);
  await page.route("**/events?*", (route) => route.abort());
  await press("Resume");
  await expect(page.getByText("Reconnecting")).toBeVisible();
  await expect(rows).toHaveCount(5);
  // From now on the server ends each stream after one event.
  await page.route("**/events?*", (route) => route.continue({ url: route.request().url().replace(/batch_limit=\d+/, "stream_limit=1") }));
  await publish([{ order: "while cut off" }]);
  await expect(rows).toContainText(["while cut off", "while paused", LARGE]);
  await expect(rows).toHaveCount(7);
  await page.unrouteAll();

  await page.getByLabel("Filter").fill("event.total >");
  await press("Apply");
  await expect(page.getByRole("alert")).toContainText("filter");
  await page.getByLabel("Filter").fill("event.total > 2");
  await press("Apply");
  await page.reload();
  await expect(rows).toHaveText([/A-3/, /19\.90/]);
  await expect(page.getByText("The filter failed on 2 events")).toBeVisible();

  await page.getByLabel("Filter").fill("");
  await page.getByLabel("From").fill(between);
  await press("Apply");
  await expect(rows).toHaveText([/while paused/, /while cut off/]);
  await press("Follow new events");
  await expect(rows).toHaveCount(7);
  await publish(orders(293));
  await expect(page.getByText("300 events, the newest 250 shown")).toBeVisible();
  await expect(rows.first()).toContainText("A-292");
  await expect(rows).toHaveCount(250);
});

test("a sample is valid, errors show at their place, and the text is sent as typed", async ({ page, bus, open, inspect }) => {
  const item = { properties: { sku: { type: "string", minLength: 6 }, count: { type: "integer", minimum: 5 } }, required: ["sku"] };
  const schema = {
    definitions: { item, node: { properties: { next: { $ref: "#/definitions/node" } } } },
    properties: {
      id: { type: "integer" },
      state: { enum: [MARKUP, "paid"] },
      at: { type: "string", format: "date-time" },
      chain: { $ref: "#/definitions/node" },
      "a/b": { type: "array", items: { $ref: "#/definitions/item" } },
    },
    required: ["id", "state", "at", "a/b"],
  };
  const { name } = await makeType(bus, schema, { category: "data", enrichment_strategies: ["metadata_enrichment"] });
  const editor = page.getByLabel("Event", { exact: true });
  const press = (/** @type {string} */ label) => page.getByRole("button", { name: label }).click();
  await open(`/types/${name}/publish`);
  await press("Check");
  await expect(page.getByText("Valid", { exact: true })).toBeVisible();
  const sample = await editor.inputValue();

  await editor.fill(sample.slice(0, -1));
  await press("Publish");
  await expect(page.getByRole("alert")).toContainText(/line \d+, column \d+/);
  const broken = sample.replace(/"count": \d+/, '"count": -7').replace('"id": 1', `"id": "${MARKUP}"`);
  await editor.fill(broken);
  await press("Publish");
  const errors = page.getByRole("list", { name: "Errors" }).getByRole("listitem");
  await expect(errors).toHaveCount(2);
  await expect(errors.filter({ hasText: "#/data/id" }).locator("mark")).toHaveText(`"${MARKUP}"`);
  await inspect("types-publish");

  await editor.fill(`[${sample},\n${broken}]`);
  await press("Check");
  await errors.filter({ hasText: "Event 2: #/data/a~1b/0/count" }).getByRole("button").click();
  expect(await editor.evaluate((/** @type {HTMLTextAreaElement} */ area) => area.value.slice(area.selectionStart, area.selectionEnd))).toBe("-7");

  await editor.fill(sample.replace('"id": 1', `"id": ${LARGE}`));
  await press("Publish");
  await page.getByRole("link", { name: "See it in the tail" }).click();
  await expect(page.locator(".events li")).toHaveText([new RegExp(`"id":${LARGE}`)]);
});
