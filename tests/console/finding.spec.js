// Finding an event.

import { expect, test } from "./fixtures.js";
import { button, createType, must, publish } from "./scenes.js";

/** @import { Page } from "@playwright/test" */

const rowsOf = (/** @type {Page} */ page) => page.locator(".events li");
const numbersOf = async (/** @type {Page} */ page) => (await rowsOf(page).allTextContents()).map((text) => Number(/"n": (\d+)/.exec(text)?.[1]));

test("a jump to an event's time shows it first, and the same for everyone", async ({ page, bus, open, inspect }) => {
  const type = await createType(bus, bus.name("order.placed"), { partition_count: 3 });
  for (let batch = 0; batch < 100; batch++) await publish(bus, type, batch % 3, 50, batch * 50);
  await open(`/types/${type}/tail?filter=event.n==2500`);
  await expect(page.getByText("Searched to the end")).toBeVisible();
  const time = await rowsOf(page).locator("summary > :first-child").innerText();

  await page.getByLabel("Filter").fill("");
  await page.getByLabel("From").fill(time);
  await button(page, "Apply").click();
  const from = (/** @type {number} */ first, /** @type {number} */ length) => Array.from({ length }, (_, n) => first + n);
  await expect.poll(() => numbersOf(page)).toEqual(from(2500, 200));
  await expect(page.getByText("Found 200 events in 200 of 2,500 offsets")).toBeVisible();

  const shared = page.url();
  await page.goto("about:blank");
  await page.goto(shared);
  await expect.poll(() => numbersOf(page)).toEqual(from(2500, 200));
  await button(page, "Search on").click();
  await expect.poll(() => numbersOf(page)).toEqual(from(2500, 400));

  await page.getByLabel("From").fill("");
  await page.getByLabel("Filter").fill("event.n % 1000 == 7");
  await button(page, "Apply").click();
  await expect.poll(() => numbersOf(page)).toEqual([7, 1007, 2007, 3007, 4007]);
  await inspect("types-search");
});

test("a filter alone searches all events, with progress and an end", async ({ page, bus, open }) => {
  const type = await createType(bus, bus.name("order.placed"));
  await publish(bus, type, 0, 500);
  await publish(bus, type, 1, 500, 500);
  let goOn = () => {};
  const seen = new Promise((resolve) => (goOn = () => resolve(null)));
  // Steps of one event, and the second waits, as on a topic that takes minutes.
  await page.route("**/search", async (route) => {
    const body = route.request().postDataJSON();
    if (body.rest) await seen;
    await route.continue({ postData: { ...body, limit: 1 } });
  });
  await open(`/types/${type}/tail?filter=event.n in [3, 400]`);
  await expect(page.getByText("Searching")).toBeVisible();
  await expect(page.getByRole("progressbar")).toHaveAttribute("max", "1000");
  await expect(rowsOf(page)).toHaveCount(1);
  goOn();
  await expect(page.getByText("Found 2 events in 1,000 of 1,000 offsets")).toBeVisible();
  await expect(page.getByText("Searched to the end")).toBeVisible();

  await page.getByLabel("Filter").fill("event.n == 5000");
  await button(page, "Apply").click();
  await expect(page.getByText("No event that is kept passes the filter.")).toBeVisible();
  await button(page, "Follow new events").click();
  await expect(page.getByText("Live")).toBeVisible();
  await publish(bus, type, 1, 3, 4999);
  await expect.poll(() => numbersOf(page)).toEqual([5000]);
});

test("an open tail follows a repartition", async ({ page, bus, open }) => {
  const type = await createType(bus, bus.name("order.placed"), { partition_count: 1 });
  await open(`/types/${type}/tail`);
  await expect(page.getByText("Live")).toBeVisible();
  await must(bus, "PUT", `/event-types/${type}/partition-count`, { partition_count: 6 });
  for (let partition = 0; partition < 6; partition++) await publish(bus, type, partition, 3);
  await expect(rowsOf(page)).toHaveCount(18);
});

test("the tail shows the one event of 100 partitions", async ({ page, bus, open }) => {
  const type = await createType(bus, bus.name("order.placed"), { partition_count: 100 });
  await publish(bus, type, 73, 1, 42);
  await open(`/types/${type}/tail`);
  await expect(rowsOf(page)).toHaveText([/73.*"n": 42/]);
});
