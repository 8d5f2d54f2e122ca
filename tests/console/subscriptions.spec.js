// Mending and managing a subscription.

import { expect, test } from "./fixtures.js";
import { ADMIN } from "./provider.js";
import { button, createType, diagnosisOf, endpoint, fact, LARGE, lags, MARKUP, must, publish, QUEUE, settle, subscribe, users } from "./scenes.js";

test("a failing webhook is explained, paused, and resumed once by a double click", async ({ page, bus, open, inspect }) => {
  const partner = Object.assign(await endpoint(), { status: 503 });
  const type = await createType(bus, bus.name("order.shipped"));
  await publish(bus, type, 0, 3);
  const route = await subscribe(bus, "mailer", [type], { delivery: { mode: "webhook", url: partner.url, max_attempts: 1000, min_backoff_ms: 200, max_backoff_ms: 400 } });

  await open(route);
  await expect(diagnosisOf(page)).toContainText(/^Failing.*503.*3 events/);
  const attempts = page.getByRole("table", { name: "Last attempts" }).locator("tbody tr");
  await expect(attempts.first()).toContainText(/503.*partition 0.*of 1,000/);
  await expect(page.locator("pre")).toContainText(LARGE);
  await inspect("subscription-webhook");
  await button(page, "Pause").click();
  await expect(diagnosisOf(page)).toContainText(/^Paused/);
  partner.status = 204;

  /** @type {string[]} */
  const posted = [];
  page.on("request", (request) => request.method() === "POST" && posted.push(.../(?<=webhook\/)\w+/.exec(request.url()) ?? []));
  await button(page, "Resume").click();
  // The second half of a double click, once the first has done its work.
  await expect(button(page, "Pause")).toBeEnabled();
  await button(page, "Pause").dispatchEvent("click", { detail: 2 });
  await expect(diagnosisOf(page)).toContainText("Caught up");
  await expect(attempts.first()).toContainText("204");
  expect(posted).toEqual(["resume"]);
});

test("dead letters come in, and are read, replayed and discarded", async ({ page, bus, open, inspect }) => {
  const type = await createType(bus, bus.name("order.packed"));
  await publish(bus, type, 0, 23);
  const route = await subscribe(bus, "packing", [type], QUEUE);
  await settle(bus, route, "reject", 1);
  await open(route);
  await page.getByRole("link", { name: "See them" }).click();
  const [letters, dialog] = [page.getByRole("article"), page.getByRole("dialog")];
  await expect(letters).toHaveCount(1);
  await settle(bus, route, "reject", 22);
  await expect(letters).toHaveCount(20);
  await button(page, "Next").click();
  await expect(letters).toHaveCount(3);
  await expect(letters.first().locator("strong")).toContainText(MARKUP);
  await expect(letters.first().locator("pre")).toContainText(`"large": ${LARGE}`);

  await button(letters.first(), "Replay").dblclick();
  await expect(letters).toHaveCount(2);
  await settle(bus, route, "accept", 1);
  await page.getByLabel("Show replayed ones too").check();
  await button(page, "Next").click();
  await expect(letters).toHaveCount(3);
  await inspect("subscription-dead-letters");
  await button(letters.first(), "Replay again…").click();
  await expect(dialog).toContainText("was replayed at");
  await button(dialog, "Cancel").click();
  expect((await must(bus, "POST", `${route}/receive`, { wait_seconds: 1 })).items).toEqual([]);
  await button(letters.first(), "Replay again…").click();
  await button(dialog, "Replay again").click();
  await settle(bus, route, "accept", 1);

  await button(letters.last(), "Discard").click();
  await button(dialog, "Discard").click();
  await expect(letters).toHaveCount(2);
  await button(page, "Replay all").click();
  await expect(dialog).toContainText("Replay 21 dead letters?");
  await publish(bus, type, 0, 1);
  await settle(bus, route, "reject", 1);
  await button(dialog, "Replay all").click();
  await expect(page.getByText("Replayed 21 events")).toBeVisible();

  await open(`${route}/rewind?to=end`);
  await button(page, "Count the events…").click();
  await expect(dialog).toContainText("21 replayed dead letters will still come");
  await page.route("**/cursors", (request) => (request.request().method() === "PATCH" ? request.abort() : request.continue()));
  await button(dialog, "Move the cursors").click();
  await expect(page.getByRole("alert")).toContainText("may have been made");
});

test("a subscription is created, gets rights, and is deleted", async ({ page, bus, open, inspect }) => {
  const type = await createType(bus, bus.name("order.placed"));
  await open(`/types/${type}`);
  await page.getByRole("link", { name: "Subscribe" }).click();
  await button(page, "Create").click();
  await expect(page.getByRole("alert")).toContainText("owning_application");
  await page.getByLabel("Owning application").fill("billing");
  await inspect("subscription-new");
  await page.route("**/subscriptions", (request) => request.fetch().then(() => request.abort()), { times: 1 });
  await button(page, "Create").click();
  await expect(page.getByRole("alert")).toContainText("No reply came");
  await button(page, "Create").dblclick();
  await expect(diagnosisOf(page)).toHaveText(/^Idle/);
  const route = new URL(page.url()).hash.slice(1);
  // It has started, so it misses nothing before its first consumer connects.
  await publish(bus, type, 0, 3);
  expect(await lags(bus, route)).toEqual([3, 0]);
  await expect(fact(page, "Unconsumed")).toHaveText("3");

  await page.getByRole("link", { name: "Manage" }).click();
  await page.getByLabel("Admins").fill(ADMIN);
  await button(page, "Save the rights").click();
  await expect(page.getByRole("alert")).toContainText("such as user:NAME");
  await page.getByLabel("Admins").fill(`user:${ADMIN}`);
  await page.getByLabel("Readers").fill(`user:${ADMIN}\n user : https://id.example/7 \n`);
  await button(page, "Save the rights").click();
  await expect(page.getByText("The rights are saved")).toBeVisible();
  expect((await must(bus, "GET", route)).authorization).toEqual({ admins: users(ADMIN), readers: users(ADMIN, "https://id.example/7") });
  await inspect("subscription-manage");

  await button(page, "Delete…").click();
  await expect(page.getByRole("dialog")).toContainText("It has 3 unconsumed events");
  await button(page.getByRole("dialog"), "Delete").click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Subscriptions");
  expect((await bus.call("GET", route)).status).toBe(404);
});

test("a new webhook's secret is shown", async ({ page, bus, open, inspect }) => {
  const [type, partner] = [await createType(bus, bus.name("order.shipped")), await endpoint()];
  await publish(bus, type, 0, 1);
  await open(`/new-subscription?type=${type}`);
  await page.getByLabel("Delivery").selectOption("webhook");
  for (const [label, value] of Object.entries({ "Owning application": "partner", Start: "10m", URL: partner.url, Admins: "*:*", Readers: "*:*" })) {
    await page.getByLabel(label).fill(value);
  }
  await button(page, "Create").click();
  await expect(page.locator("pre")).toHaveText(/^whsec_/);
  await inspect("subscription-created");
  await page.getByRole("link", { name: "Open the subscription" }).click();
  await expect(page.getByRole("table", { name: "Last attempts" })).toContainText("204");
});
