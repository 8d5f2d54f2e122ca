// Finding, making and changing event types.

import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "./fixtures.js";
import { ADMIN } from "./provider.js";

const MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>";

test("an empty bus shows commands that work", async ({ page, freshBus, provider, open, inspect }) => {
  await open("/types", freshBus);
  await expect(page.locator("pre")).toHaveCount(3);
  await inspect("types-empty");
  const env = { ...process.env, TOKEN: await provider?.token(ADMIN), no_proxy: "*" };
  const outputs = [];
  for (const command of await page.locator("pre").allTextContents()) {
    expect(command).toContain(freshBus.url);
    outputs.push((await promisify(execFile)("sh", ["-c", command], { env, timeout: 10_000 })).stdout);
  }
  expect(outputs).toEqual(["201 Created", "200 OK", '"total":19.90'].map((text) => expect.stringContaining(text)));
  await page.getByRole("button", { name: "Look again" }).click();
  await expect(page.getByRole("link", { name: "order.placed" })).toBeVisible();
});

test("10,000 types are searched and paged", async ({ page, bus, open, inspect }) => {
  const name = bus.name("model");
  const schema = { type: "json_schema", schema: "{}" };
  await bus.call("POST", "/event-types", { name, owning_application: "shop", category: "undefined", schema });
  const model = (await bus.call("GET", `/event-types/${name}`)).json;
  const json = Array.from({ length: 10_000 }, (_, n) => ({
    ...model,
    name: `order.step-${String(n).padStart(4, "0")}`,
    owning_application: n === 3 ? MARKUP : `team-${n % 100}`,
  }));
  await page.route("**/event-types", (route) => route.fulfill({ status: 503, json: { detail: "The store is down." } }));
  await open("/types");
  await expect(page.getByRole("alert")).toContainText("The store is down.");
  await page.route("**/event-types", (route) => route.fulfill({ json }));
  await page.getByRole("button", { name: "Try again" }).click();

  const rows = page.locator("tbody tr");
  await expect(rows).toHaveCount(50);
  await expect(rows.nth(3)).toContainText(MARKUP);
  await page.getByRole("button", { name: "Next" }).click();
  await expect(rows.first()).toContainText("order.step-0050");

  const search = page.getByLabel("Search by name or owner");
  const keystrokeMs = await search.evaluate((/** @type {HTMLInputElement} */ input) => {
    const start = performance.now();
    input.value = "o";
    input.dispatchEvent(new Event("input"));
    input.getBoundingClientRect();
    return performance.now() - start;
  });
  expect(keystrokeMs).toBeLessThan(1000);
  await search.fill("nowhere");
  await expect(page.getByText("No name or owner has “nowhere”.")).toBeVisible();
  await search.fill("TEAM-42 step-9");
  await page.reload();
  await expect(page.getByText("10 of 10,000 event types")).toBeVisible();
  await expect(rows.first()).toContainText("order.step-9042");
  await search.fill("step-000");
  await inspect("types-list");
});

test("a type is created after a verdict", async ({ page, bus, open, inspect }) => {
  const name = bus.name("parcel.sent");
  const check = page.getByRole("button", { name: "Check" });
  const create = page.getByRole("button", { name: "Create" });
  await open("/new-type");
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Owning application").fill("depot");
  await page.getByLabel("Partitions").fill("3");
  await page.getByLabel("Partition strategy").selectOption("hash");
  await check.click();
  await expect(page.getByRole("alert")).toContainText("partition_key_fields");
  await page.getByLabel("Key fields").fill("id");
  await check.click();
  await expect(page.getByText("starts at version 1.0.0")).toBeVisible();
  await inspect("types-new");

  await page.getByLabel("Retention in hours").fill("6");
  await expect(create).toBeHidden();
  await page.keyboard.press("Enter");
  await expect(create).toBeVisible();
  expect((await bus.call("GET", `/event-types/${name}`)).status).toBe(404);
  await create.click();
  await expect(page.getByRole("heading", { name })).toBeVisible();
  const { json } = await bus.call("GET", `/event-types/${name}`);
  expect(json).toMatchObject({ partition_count: 3, partition_key_fields: ["id"], options: { retention_time: 21_600_000 } });
});

test("compaction chooses a strategy that keeps a key together, unless one was chosen", async ({ page, bus, open }) => {
  const name = bus.name("stock.level");
  const [strategy, cleanup] = [page.getByLabel("Partition strategy"), page.getByLabel("Cleanup")];
  await open("/new-type");
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Owning application").fill("depot");
  await page.getByLabel("Category").selectOption("data");
  await page.getByLabel("Partitions").fill("4");
  await cleanup.selectOption("compact");
  await cleanup.selectOption("delete");
  await expect(strategy).toHaveValue("random");
  await expect(page.getByLabel("Key fields")).toHaveValue("");
  await cleanup.selectOption("compact");
  await expect(strategy).toHaveValue("hash");
  await page.getByRole("button", { name: "Check" }).click();
  await page.getByRole("button", { name: "Create" }).click();
  await expect(page.getByRole("heading", { name })).toBeVisible();

  const events = Array.from({ length: 20 }, (_, n) => ({
    metadata: { eid: crypto.randomUUID(), occurred_at: new Date().toISOString(), partition_compaction_key: "a" },
    data_op: "U",
    data_type: name,
    data: { id: String(n) },
  }));
  expect((await bus.call("POST", `/event-types/${name}/events`, events)).status).toBe(200);
  const { json } = await bus.call("GET", `/event-types/${name}/partitions`);
  expect(json).toContainEqual(expect.objectContaining({ newest_available_offset: "001-0001-000000000000000019" }));

  await open("/new-type");
  await strategy.selectOption("user_defined");
  await cleanup.selectOption("compact");
  await expect(strategy).toHaveValue("user_defined");
});

test("an edit keeps what the form does not show, and versions are compared", async ({ page, bus, open, inspect }) => {
  const name = bus.name("order.placed");
  const route = `/event-types/${name}`;
  const schema = (/** @type {object} */ properties) => JSON.stringify({ description: MARKUP, properties }, null, 2);
  const [order, total] = [{ type: "string" }, { type: "number" }];
  const everyone = [{ data_type: "*", value: "*" }];
  await bus.call("POST", "/event-types", {
    name,
    owning_application: "shop",
    category: "business",
    enrichment_strategies: ["metadata_enrichment"],
    schema: { type: "json_schema", schema: JSON.stringify(JSON.parse(schema({ order, total }))) },
    partition_count: 2,
    audience: "company-internal",
    ordering_key_fields: ["order"],
    labels: { tier: "gold" },
    options: { retention_time: 12_345_678 },
    authorization: { admins: [{ data_type: "user", value: ADMIN }], readers: everyone, writers: everyone },
  });
  const stored = async () => (await bus.call("GET", route)).json;
  const [check, save] = ["Check", "Save"].map((label) => page.getByRole("button", { name: label }));
  await open(`/types/${name}/edit`);
  await page.getByLabel("Owning application").fill(MARKUP);
  await check.click();
  await expect(page.getByText("stays at version 1.0.0")).toBeVisible();
  await bus.call("PUT", route, { ...(await stored()), annotations: { note: "meanwhile" } });
  const before = await stored();
  await save.click();
  await expect(page.getByRole("alert")).toContainText("Someone has changed");
  await check.click();
  await save.click();
  await expect(page.getByText("tier=gold")).toBeVisible();
  await expect(page.getByText(`Owned by ${MARKUP}`)).toBeVisible();
  expect(await stored()).toEqual({ ...before, owning_application: MARKUP, updated_at: expect.any(String) });

  await page.getByRole("link", { name: "Edit" }).click();
  const text = page.getByLabel("Schema", { exact: true });
  await text.fill(schema({ order }));
  await check.click();
  await expect(page.getByRole("alert")).toContainText("total");
  await expect(save).toBeHidden();
  await text.fill(schema({ order, total: { type: "integer" }, coupon: order }));
  await check.click();
  await expect(page.getByText("from version 1.0.0 to 1.1.0")).toBeVisible();
  await expect(page.getByRole("status").filter({ hasText: "Warning" }).first()).toBeVisible();
  await inspect("types-edit");
  await save.click();

  await page.getByRole("link", { name: "1.1.0" }).click();
  await expect(page.locator("pre")).toContainText(MARKUP);
  await page.getByLabel("Compare with").selectOption("1.0.0");
  await page.reload();
  await expect(page.locator("del")).toHaveText(['"type": "number"']);
  await expect(page.locator("ins")).toHaveText(['"type": "integer"', "},", '"coupon": {', '"type": "string"']);
  await inspect("types-schema");
});

test("Avro versions are compared, JSON is published to them, and a missing type is reported", async ({ page, bus, open }) => {
  const name = bus.name("reading");
  const fields = Array.from({ length: 20 }, (_, n) => ({ name: `f${n}`, type: "long" }));
  const avro = (/** @type {object[]} */ all) => ({ type: "avro_schema", schema: JSON.stringify({ type: "record", name: "R", fields: all }) });
  const type = { name, owning_application: "meter", category: "business", enrichment_strategies: ["metadata_enrichment"] };
  await bus.call("POST", "/event-types", { ...type, schema: avro(fields) });
  await bus.call("POST", `/event-types/${name}/schemas`, avro([...fields, { name: "amount", type: { type: "bytes", logicalType: "decimal", precision: 9, scale: 2 } }]));
  await open(`/types/${name}/schema?compare=1.0.0`);
  await expect(page.getByText("0 lines removed, 9 lines added.")).toBeVisible();
  await expect(page.getByText(/\d+ unchanged lines/)).toBeVisible();
  await page.getByRole("link", { name: "Publish" }).click();
  const editor = page.getByLabel("Event", { exact: true });
  await editor.fill(JSON.stringify({ ...JSON.parse(await editor.inputValue()), f0: 7, amount: 123.45 }));
  await page.getByRole("button", { name: "Publish" }).click();
  await page.getByRole("link", { name: "See it in the tail" }).click();
  await expect(page.locator(".events li")).toHaveText([/"f0": 7.*"amount": "?123\.45/]);
  await open(`/types/${name}/tail?filter=event.amount > 100`);
  await expect(page.getByText("Found 1 event")).toBeVisible();
  await expect(page.locator(".events li")).toHaveText([/"amount": "?123\.45/]);
  await open("/types/no.such.type");
  await expect(page.getByRole("alert")).toContainText("Not found");
});

test("a view that notes its state in the address does not undo a click on a link", async ({ page, bus, open }) => {
  const schema = { type: "json_schema", schema: "{}" };
  await bus.call("POST", "/event-types", { name: bus.name("left"), owning_application: "shop", category: "undefined", schema });
  await open("/types");
  await page.getByRole("searchbox").evaluate((search) => {
    location.hash = "#/new-type";
    search.dispatchEvent(new Event("input"));
  });
  await expect(page.getByRole("heading", { name: "New event type" })).toBeVisible();
});
