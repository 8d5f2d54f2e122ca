// What someone with few rights is offered, and rights that change hands.

import { expect, test, useToken } from "./fixtures.js";
import { ADMIN } from "./provider.js";
import { button, createType, diagnosisOf, endpoint, EVERYONE, must, publish, QUEUE, settle, subscribe, users } from "./scenes.js";

test.use({ signedIn: false });

const tabsOf = (/** @type {import("@playwright/test").Page} */ page) => page.getByRole("navigation", { name: "Tabs" }).getByRole("link");

test("a reader is offered only what it may do", async ({ page, bus, provider, open, inspect }) => {
  const authorization = { admins: users(ADMIN), readers: users(ADMIN, "bob") };
  const type = await createType(bus, bus.name("order.placed"), { authorization: { ...authorization, writers: users(ADMIN) } });
  await publish(bus, type, 0, 1);
  const queue = await subscribe(bus, "packing", [type], { ...QUEUE, authorization });
  await settle(bus, queue, "reject", 1);
  const webhook = await subscribe(bus, "partner", [type], { authorization, delivery: { mode: "webhook", url: (await endpoint()).url } });
  await useToken(page, await provider.token("bob"));

  await open(`/types/${type}/publish`);
  await expect(tabsOf(page)).toHaveText(["Overview", "Schema", "Tail"]);
  await expect(page.getByText("Access on WRITE")).toBeVisible();
  await expect(page.getByRole("textbox")).toHaveCount(0);
  await inspect("types-not-allowed");

  await open(`${queue}/dead-letters`);
  await expect(tabsOf(page)).toHaveText(["Overview", "Dead letters"]);
  await expect(page.getByRole("article")).toHaveCount(1);
  await expect(page.locator("main").getByRole("button")).toHaveCount(0);
  await open(webhook);
  await expect(page.getByRole("table", { name: "Last attempts" })).toBeVisible();
  await expect(page.locator("main").getByRole("button")).toHaveCount(0);
});

test("someone who may not read sees the diagnosis, but not the event", async ({ page, bus, provider, open }) => {
  const type = await createType(bus, bus.name("salary.paid"), { authorization: { admins: users("payroll"), readers: users("payroll"), writers: EVERYONE } });
  await publish(bus, type, 0, 2);
  const route = await subscribe(bus, "payroll", [type]);
  await must(bus, "PATCH", `${route}/cursors`, { items: [] });
  await useToken(page, await provider.token("bob"));
  await open(route);
  await expect(diagnosisOf(page)).toContainText("No consumer is connected. 2 events");
  await expect(page.getByText(`You may not read ${type}.`)).toBeVisible();
});

test("a webhook whose maker has lost the right to read is taken over", async ({ page, bus, provider, open }) => {
  const type = await createType(bus, bus.name("order.shipped"), { authorization: { admins: users("bob"), readers: users(ADMIN, "bob"), writers: EVERYONE } });
  const route = await subscribe(bus, "partner", [type], { delivery: { mode: "webhook", url: (await endpoint()).url } });
  await useToken(page, await provider.token("bob"));
  await open(`/types/${type}/edit`);
  await page.getByLabel("Readers").fill("user:bob");
  await button(page, "Check").click();
  await button(page, "Save").click();
  await expect(page.locator('dt:text-is("Readers") + dd')).toHaveText("user:bob");
  await publish(bus, type, 0, 1);

  await open(route);
  await expect(diagnosisOf(page)).toContainText(/^Paused/);
  await button(page, "Resume").click();
  await expect(page.getByRole("alert")).toContainText("cannot be resumed with its own rights");
  await button(page, "Take over…").click();
  await button(page.getByRole("dialog"), "Take over").click();
  await expect(page.getByText("with the rights of bob")).toBeVisible();
  await expect(diagnosisOf(page)).toContainText("Caught up");
});
