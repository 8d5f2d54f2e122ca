// A rewind says what it will do, and does that.

import { expect, test } from "./fixtures.js";
import { acknowledge, button, connect, createType, diagnosisOf, lags, lease, must, publish, QUEUE, subscribe } from "./scenes.js";

/** @import { Page } from "@playwright/test" */

const dialogOf = (/** @type {Page} */ page) => page.getByRole("dialog");

/** @type {(page: Page, sentence: string) => Promise<void>} */
async function counted(page, sentence) {
  await button(page, "Count the events…").click();
  await expect(dialogOf(page)).toContainText(sentence);
}

/** @param {Page} page */
async function agree(page) {
  await button(dialogOf(page), "Move the cursors").click();
  await expect(page.getByText(/^Moved the cursor/)).toBeVisible();
}

test("a rewind moves all partitions or one, to the end, a time or the beginning", async ({ page, bus, open, inspect }) => {
  const [first, second] = [await createType(bus, bus.name("order.added")), await createType(bus, bus.name("order.billed"))];
  await publish(bus, first, 0, 5);
  await publish(bus, second, 1, 4);
  const route = await subscribe(bus, "ledger", [first, second]);
  await open(`${route}/rewind`);
  await expect(diagnosisOf(page)).toContainText("Not started");
  const between = new Date().toISOString();
  for (const [typed, cause] of [["2026-02-30", "no such day"], ["2999-01-01 9:00", "still to come"]]) {
    await page.getByLabel("Time", { exact: true }).fill(typed);
    await page.keyboard.press("Enter");
    await expect(page.getByRole("alert")).toContainText(cause);
  }
  await publish(bus, first, 0, 3);

  await page.getByLabel("The end").check();
  await counted(page, "This will skip 12 events.");
  // These were not counted, so they must not be skipped.
  await publish(bus, second, 1, 2);
  await agree(page);
  expect(await lags(bus, route)).toEqual([0, 0, 0, 2]);

  await page.getByLabel("The beginning").check();
  await counted(page, "This will replay 12 events.");
  await page.keyboard.press("Escape");
  await expect(dialogOf(page)).toBeHidden();
  expect(await lags(bus, route)).toEqual([0, 0, 0, 2]);

  await page.getByLabel("Partitions").selectOption(`${second}/1`);
  await counted(page, "This will replay 4 events.");
  await agree(page);
  expect(await lags(bus, route)).toEqual([0, 0, 0, 6]);

  await page.getByLabel("Partitions").selectOption("");
  await page.getByLabel("A time").check();
  await page.getByLabel("Time", { exact: true }).fill(between);
  await inspect("subscription-rewind-form");
  await counted(page, "This will replay 3 events and skip 4 events.");
  await expect(dialogOf(page).locator("tbody td.number")).toHaveText(["3", "0", "0", "0", "0", "0", "0", "4"]);
  await inspect("subscription-rewind");
  await agree(page);
  expect(await lags(bus, route)).toEqual([3, 0, 0, 2]);
});

test("of a queue's 200 events, the 199 that were accepted come again", async ({ page, bus, open }) => {
  const type = await createType(bus, bus.name("mail.due"));
  await publish(bus, type, 0, 200);
  const route = await subscribe(bus, "mailer", [type], QUEUE);
  await acknowledge(bus, route, (await lease(bus, route, 200)).slice(1), { action: "accept" });
  await open(`${route}/rewind?time=1h`);
  await counted(page, "This will replay 199 events.");
  await agree(page);
  await lease(bus, route, 200);
});

test("only the events that pass the filter are counted", async ({ page, bus, open }) => {
  const type = await createType(bus, bus.name("order.placed"));
  await publish(bus, type, 0, 20);
  const route = await subscribe(bus, "fraud", [type], { filter: "event.n % 10 == 0" });
  await must(bus, "PATCH", `${route}/cursors`, { items: [{ event_type: type, partition: "0", offset: "END" }] });
  await open(`${route}/rewind?to=begin`);
  await counted(page, "This will replay 2 events.");
});

test("an open dialog follows the consumer, and a count that has just moved is asked again", async ({ page, bus, open }) => {
  await page.clock.install();
  const type = await createType(bus, bus.name("order.placed"));
  await publish(bus, type, 0, 80);
  const route = await subscribe(bus, "billing", [type]);
  const consumer = await connect(bus, route, "batch_limit=10");
  await consumer.consume(1);
  await open(`${route}/rewind?to=begin`);
  await counted(page, "This will replay 10 events.");
  await consumer.consume(4);
  await expect(dialogOf(page)).toContainText("This will replay 50 events.");

  await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 500);
  await consumer.consume(3);
  await button(dialogOf(page), "Move the cursors").click();
  await expect(dialogOf(page)).toContainText(/The count has changed.*This will replay 80 events/);
  expect(await lags(bus, route)).toEqual([0, 0]);
  await agree(page);
  expect(await lags(bus, route)).toEqual([80, 0]);
});
