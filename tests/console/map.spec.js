import { randomUUID } from "node:crypto";
import { expect, test } from "./fixtures.js";
import { ADMIN } from "./provider.js";

/** @import { Bus } from "./bus.js" */

const MARKUP = "<img src=x onerror=alert(1)>";
const admin = [{ data_type: "user", value: ADMIN }];

/**
 * @param {Bus} bus
 * @param {string} route
 * @param {unknown} body
 */
async function post(bus, route, body) {
  const reply = await bus.call("POST", route, body);
  expect(reply.status, reply.text).toBeLessThan(300);
  return reply.json;
}

/** @type {(bus: Bus, name: string, more?: object) => Promise<unknown>} */
const createType = (bus, name, more) =>
  post(bus, "/event-types", {
    name,
    owning_application: "shop",
    category: "business",
    enrichment_strategies: ["metadata_enrichment"],
    schema: { type: "json_schema", schema: {} },
    ...more,
  });

/** @type {(bus: Bus, type: string, owner: string, more?: object) => Promise<{ id: string }>} */
const subscribe = (bus, type, owner, more) => post(bus, "/subscriptions", { owning_application: owner, event_types: [type], ...more });

/** @type {(bus: Bus, type: string, publishers: number) => Promise<void>} */
const untilRecorded = (bus, type, publishers) => expect.poll(async () => (await bus.call("GET", `/publishers?event_type=${type}`)).json.items.length).toBe(publishers);

const event = () => ({ metadata: { eid: randomUUID(), occurred_at: "2026-01-15T09:30:00Z" } });

test("the map shows who publishes and consumes, and is searched and paged", async ({ page, freshBus: bus, provider, open, inspect }) => {
  await open("/map", bus);
  await expect(page.getByText("There are no event types yet")).toBeVisible();

  const writers = [...admin, { data_type: "service", value: "checkout" }, { data_type: "team", value: "support" }];
  await createType(bus, "order.placed", { partition_count: 4, authorization: { admins: admin, readers: admin, writers } });
  await createType(bus, "payment.taken", { owning_application: "payments", authorization: { admins: admin, writers: admin, readers: writers.slice(1) } });
  await createType(bus, "sensor.reading", { owning_application: MARKUP, category: "undefined", enrichment_strategies: [] });
  await createType(bus, "stock.counted", { owning_application: "warehouse" });
  await post(bus, "/event-types/order.placed/events", Array.from({ length: 200 }, event));
  await post(bus, "/event-types/payment.taken/events", [event()]);
  await post(bus, "/event-types/sensor.reading/events", [{ metadata: { published_by: "impostor" } }]);
  const billing = await subscribe(bus, "order.placed", "billing");
  await subscribe(bus, "order.placed", "packing", { delivery: { mode: "queue" } });
  await subscribe(bus, "order.placed", "fraud", { consumer_group: "large-orders", filter: "event.total > 100" });
  await subscribe(bus, "sensor.reading", "<script>alert(2)</script>");
  for (let n = 1; n <= 7; n++) await subscribe(bus, "stock.counted", `store-${n}`);
  await untilRecorded(bus, "sensor.reading", 1);

  await page.reload();
  const row = (/** @type {string} */ name) => page.getByRole("region", { name });
  const nodes = (/** @type {string} */ name, /** @type {string} */ side) => row(name).getByRole("list", { name: side }).getByRole("listitem");
  const seen = provider ? [`${ADMIN}publishedlisted writer`, "shopowner"] : ["unauthenticatedpublished", "shopowner", `${ADMIN}listed writer`];
  await expect(nodes("order.placed", "Publishers")).toHaveText([...seen, "checkoutlisted writer", "team:supportlisted writer"]);
  await expect(nodes("order.placed", "Consumers")).toHaveText(["billingstream", "fraud / large-ordersfilteredstream", "packingqueue"]);
  const caller = provider ? ADMIN : "unauthenticated";
  await expect(row("sensor.reading").getByRole("listitem")).toHaveText([`${caller}published`, `${MARKUP}owner`, "<script>alert(2)</script>stream"]);
  await expect(nodes("stock.counted", "Publishers")).toHaveText(["warehouseowner"]);
  await expect(page.getByRole("link", { name: "billing" })).toHaveAttribute("href", `#/subscriptions/${billing.id}`);
  await expect(page.getByRole("link", { name: "order.placed" })).toHaveAttribute("href", "#/types/order.placed");
  await inspect("map");

  await page.getByRole("button", { name: "2 more" }).press("Enter");
  await expect(nodes("stock.counted", "Consumers")).toHaveCount(7);
  await expect(nodes("stock.counted", "Consumers").nth(5)).toBeFocused();

  // A consumer that is sought comes first, so that it is not among the hidden ones.
  await page.getByLabel("Search").fill("STORE-7");
  await page.reload();
  await expect(page.getByRole("region")).toHaveCount(1);
  await expect(nodes("stock.counted", "Consumers").first()).toContainText("store-7");
  await page.getByLabel("Search").fill("nobody");
  await expect(page.getByText("Nothing matches")).toBeVisible();

  for (let n = 10; n < 37; n++) await createType(bus, `bulk.n${n}`);
  await page.goto("about:blank");
  await open("/map?q=bulk&page=2", bus);
  await expect(page.getByRole("region")).toHaveCount(2);
  await page.getByRole("button", { name: "Previous" }).click();
  await expect(page.getByRole("region")).toHaveCount(25);

  let cut = true;
  await page.route((url) => url.pathname === "/subscriptions", (route) => (cut ? route.abort() : route.continue()));
  await open("/map?q=order.placed", bus);
  await expect(page.getByRole("alert")).toContainText("Consumers are missing");
  cut = false;
  await page.getByRole("button", { name: "Try again" }).click();
  await expect(nodes("order.placed", "Consumers")).toHaveCount(3);
});

test("the map is searched by publisher", async ({ page, bus, provider, open }) => {
  test.skip(!provider, "callers have names only with authentication");
  const name = bus.name("handed.over");
  await createType(bus, name, { category: "undefined", enrichment_strategies: [] });
  for (const caller of ["Courier-7", "depot"]) {
    const headers = { authorization: `Bearer ${await provider?.token(caller)}` };
    expect((await bus.call("POST", `/event-types/${name}/events`, [{}], headers)).status).toBe(200);
  }
  await untilRecorded(bus, name, 2);
  await open("/map?q=courier");
  await expect(page.getByRole("region")).toHaveText([new RegExp(name)]);
  await expect(page.getByRole("list", { name: "Publishers" }).getByRole("listitem")).toHaveText(["Courier-7published", "depotpublished", "shopowner"]);
  await page.getByRole("link", { name }).click();
  await expect(page.getByRole("table", { name: "Publishers" })).toContainText("Courier-7");
});
