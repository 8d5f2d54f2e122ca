// No action on an event type happens twice, and no work is lost.

import { expect, PHONE, test, useToken } from "./fixtures.js";
import { button, createType, must, publish, subscribe } from "./scenes.js";

/** @import { Bus } from "./bus.js" */

const schemaOf = (/** @type {object} */ properties, /** @type {string[]} */ ...required) => JSON.stringify({ properties, ...(required.length && { required }) }, null, 2);
const withSchema = (/** @type {string} */ schema) => ({ schema: { type: "json_schema", schema } });

/** @type {(bus: Bus, type: string) => Promise<number>} */
const stored = async (bus, type) => (await must(bus, "POST", `/event-types/${type}/search`, {})).items.length;

test("a double click, and a retry after a lost reply, store one event", async ({ page, bus, open }) => {
  const type = await createType(bus, bus.name("order.placed"));
  await open(`/types/${type}/publish`);
  await button(page, "Publish").dblclick({ delay: 150 });
  await expect(page.getByText("Published", { exact: true })).toBeVisible();
  await button(page, "Publish").click();
  await expect(page.getByText("Already published")).toBeVisible();
  expect(await stored(bus, type)).toBe(1);
  await button(page, "Store a second copy").click();
  await expect.poll(() => stored(bus, type)).toBe(2);

  const editor = page.getByLabel("Event", { exact: true });
  const first = await editor.inputValue();
  await button(page, "New sample").click();
  await page.route("**/events", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await button(page, "Publish").click();
  await expect(page.getByRole("alert")).toContainText("It may have been published");
  await page.reload();
  for (const text of [`${await editor.inputValue()}\n`, first]) {
    await editor.fill(text);
    await button(page, "Publish").click();
    await expect(page.getByText("Already published")).toBeVisible();
  }
  expect(await stored(bus, type)).toBe(3);
});

test("on a phone, a publish's verdict is on the screen", async ({ page, bus, open }) => {
  await page.setViewportSize(PHONE);
  await open(`/types/${await createType(bus, bus.name("order.placed"))}/publish`);
  await button(page, "Publish").click();
  await expect(page.getByRole("status").filter({ hasText: "Published" })).toBeInViewport({ ratio: 0.99 });
  await page.getByLabel("Event", { exact: true }).fill("{}");
  await button(page, "Publish").click();
  await expect(page.getByRole("alert")).toBeInViewport({ ratio: 0.99 });
});

test("a typed event and a typed schema outlast a look at another tab", async ({ page, bus, open }) => {
  const type = await createType(bus, bus.name("order.placed"));
  const [event, schema] = [page.getByLabel("Event", { exact: true }), page.getByLabel("Schema", { exact: true })];
  const tab = (/** @type {string} */ name) => page.getByRole("navigation", { name: "Tabs" }).getByRole("link", { name }).click();
  await open(`/types/${type}/publish`);
  await event.fill('{"half": ');
  await tab("Edit");
  await schema.fill('{"title": ');
  await tab("Publish");
  await button(page, "New sample").click();
  await button(page.getByRole("dialog"), "Cancel").click();
  await expect(event).toHaveValue('{"half": ');
  await page.reload();
  await tab("Edit");
  await expect(schema).toHaveValue('{"title": ');
  await button(page, "Discard them").click();
  await expect(schema).toHaveValue(/"type": "object"/);
});

test("a form that was left open does not undo a colleague's change", async ({ page, bus, open, inspect }) => {
  const id = { type: "string" };
  const type = await createType(bus, bus.name("order.placed"), { ...withSchema(schemaOf({ id })), compatibility_mode: "none" });
  const route = `/event-types/${type}`;
  const schema = page.getByLabel("Schema", { exact: true });
  await open(`/types/${type}/edit`);
  await schema.fill(schemaOf({ id, mine: id }));
  await must(bus, "PUT", route, { ...(await must(bus, "GET", route)), owning_application: "colleague", ...withSchema(schemaOf({ id, theirs: id })) });
  await page.reload();
  await button(page, "Check").click();
  await expect(page.getByRole("alert")).toContainText("You have both changed: Schema.");
  await expect(page.locator("del")).toContainText("theirs");
  await expect(button(page, "Save")).toBeHidden();
  await inspect("types-conflict");

  await button(page, "Take theirs").click();
  await expect(schema).toHaveValue(/theirs/);
  await schema.fill(schemaOf({ id, theirs: id, mine: id }));
  await button(page, "Check").click();
  await button(page, "Save").click();
  await expect(page.getByText("Owned by colleague")).toBeVisible();
  await expect(page.getByRole("link", { name: "1.2.0" })).toBeVisible();
});

test("a refused change shows its counterexample and its impact", async ({ page, bus, open, inspect }) => {
  const [n, note] = [{ type: "integer" }, { type: "string" }];
  const type = await createType(bus, bus.name("order.placed"), { ...withSchema(schemaOf({ n, note }, "n")), compatibility_rule: "backward" });
  await publish(bus, type, 0, 4);
  const filtered = await subscribe(bus, "fraud", [type], { filter: 'event.note != ""' });
  await open(`/types/${type}/edit`);
  await page.getByLabel("Schema", { exact: true }).fill(schemaOf({ n: { ...n, minimum: 3 } }, "n"));
  await button(page, "Check").click();
  await expect(page.getByRole("alert")).toContainText("Refused");
  await expect(page.locator("pre")).toContainText('"n":');
  await expect(page.getByText("Of the newest 4 events, the new schema would refuse 3.")).toBeVisible();
  await expect(page.getByRole("table", { name: "Broken filters" }).getByRole("link")).toHaveAttribute("href", `#${filtered}`);
  await inspect("types-refused");
});

test("a refusal puts retention in words", async ({ page, bus, provider, open }) => {
  // An operator may pass the limits.
  await useToken(page, await provider.token("bob"));
  await open(`/types/${await createType(bus, bus.name("order.placed"))}/edit`);
  await page.getByLabel("Retention in hours").fill("0.001");
  await button(page, "Check").click();
  await expect(page.getByRole("alert")).toContainText(/must be between \d+ hours? and \d+ days/);
  await expect(page.getByRole("alert")).not.toContainText(/millisecond|\d{5}/);
});

test("a type gets partitions, and is deleted once nothing reads it", async ({ page, bus, open, inspect }) => {
  const type = await createType(bus, bus.name("order.placed"));
  const [route, dialog] = [await subscribe(bus, "billing", [type]), page.getByRole("dialog")];
  await open(`/types/${type}/manage`);
  await button(page, "Add partitions…").click();
  await expect(page.getByRole("alert")).toContainText("cannot be taken away");
  await page.getByLabel("Number of partitions").fill("5");
  await page.keyboard.press("Enter");
  await button(dialog, "Add partitions").click();
  await expect(page.getByText("It has 5 partitions now")).toBeVisible();
  expect((await must(bus, "GET", `/event-types/${type}`)).partition_count).toBe(5);
  await inspect("types-manage");

  await button(page, "Delete…").click();
  await expect(dialog).toContainText("It has 1 subscription");
  await button(dialog, "Delete").click();
  await expect(dialog).toContainText("That is not its name");
  await inspect("types-delete");
  await dialog.getByLabel("Type its name").fill(type);
  await button(dialog, "Delete").click();
  await expect(dialog.getByRole("alert")).toContainText("delete them first");
  await must(bus, "DELETE", route);
  await button(dialog, "Delete").click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Event types");
  expect((await bus.call("GET", `/event-types/${type}`)).status).toBe(404);
});
