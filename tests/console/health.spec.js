// Someone who was paged is told the truth about each subscription.

import { expect, test } from "./fixtures.js";
import { ADMIN } from "./provider.js";
import { acknowledge, button, connect, createType, diagnosisOf, EVERYONE, fact, LARGE, lease, MARKUP, must, publish, QUEUE, settle, subscribe, users } from "./scenes.js";

test("of 120 subscriptions the hung one comes first, and the slow one second", async ({ page, impatientBus: bus, open, inspect }) => {
  await open("/subscriptions", bus);
  await expect(page.getByText("There are no subscriptions yet")).toBeVisible();
  for (const name of ["order.placed", "order.counted", "mail.sent"]) await createType(bus, name);
  await publish(bus, "order.placed", 1, 7);
  await publish(bus, "order.counted", 0, 5000);
  const hung = await subscribe(bus, "billing", ["order.placed"], { consumer_group: MARKUP });
  const slow = await subscribe(bus, "warehouse", ["order.counted"]);
  const [hanging, trudging] = [await connect(bus, hung), await connect(bus, slow)];
  const slowly = setInterval(() => trudging.consume(1).catch(() => {}), 300);
  try {
    for (let n = 0; n < 118; n++) await subscribe(bus, `app-${n}`, ["mail.sent"]);
    const rows = page.locator("tbody tr");
    await expect(rows.nth(0)).toContainText(/billing.*Stalled.*has not committed partition 1/);
    await expect(rows.nth(1)).toContainText(/warehouse.*Behind/);
    await expect(rows).toHaveCount(50);
    await expect(page.getByText("120 subscriptions")).toBeVisible();
    for (const number of [2, 3]) {
      await button(page, "Next").click();
      await expect(page.getByText(`Page ${number}`)).toBeVisible();
    }
    await expect(rows).toHaveCount(20);

    await button(page, "Behind 1").click();
    await expect(rows).toHaveText([/warehouse/]);
    await button(page, "Behind 1").click();
    await page.getByLabel("Search").fill("RDER.");
    await expect(rows).toHaveText([/billing/, /warehouse/]);
    await inspect("subscriptions");
    await page.getByLabel("Search").fill(hung.slice(-12).toUpperCase());
    await page.reload();
    await expect(rows).toHaveText([/billing/]);
  } finally {
    clearInterval(slowly);
  }

  await page.getByRole("link", { name: MARKUP }).click();
  await expect(diagnosisOf(page)).toContainText(/^Stalled.*7 events are waiting/);
  // The page has been open for a moment, and the chart has the server's samples.
  expect((await page.locator(".chart-line").getAttribute("d"))?.split("L").length).toBeGreaterThan(2);
  await expect(page.getByRole("table", { name: "Partitions" })).toContainText(hanging.id);
  await expect(page.locator("pre")).toContainText(`"n": 0,\n  "large": ${LARGE},\n  "note": "${MARKUP}"`);
  await expect(fact(page, "Last commit")).toHaveText("None recorded");
  await inspect("subscription");

  await hanging.consume(7);
  await expect(diagnosisOf(page)).toContainText("Caught up");
  await expect(fact(page, "Last commit")).toHaveText(/just now|s ago/);
  await must(bus, "DELETE", hung);
  await expect(page.getByRole("alert")).toContainText("Not found");
  await expect(diagnosisOf(page)).toBeHidden();
});

test("letters that are parked after a replay count", async ({ page, bus, open }) => {
  const type = await createType(bus, bus.name("mail.due"));
  const route = await subscribe(bus, "mailer", [type], QUEUE);
  await publish(bus, type, 0, 8);
  await settle(bus, route, "reject", 8);
  await must(bus, "POST", `${route}/dead-letters/replay`);
  await settle(bus, route, "accept", 8);
  await publish(bus, type, 0, 2);
  await settle(bus, route, "reject", 2);
  await subscribe(bus, "newer", [type]);

  await open(`/subscriptions?type=${type}`);
  await expect(page.locator("tbody tr")).toHaveText([/mailer.*Dead letters.*2 events/, /newer/]);
  await open(route);
  await expect(diagnosisOf(page)).toHaveText(/^Dead lettersParked and not replayed: 2 events/);
});

test("other subscriptions' replayed letters are not counted", async ({ page, bus, open }) => {
  const [few, many] = [await createType(bus, bus.name("few")), await createType(bus, bus.name("many"))];
  await publish(bus, few, 0, 2);
  await publish(bus, many, 0, 150);
  const [own, idle] = [await subscribe(bus, "own", [few]), await subscribe(bus, "idle", [few])];
  for (const route of [own, idle]) {
    const consumer = await connect(bus, route);
    await consumer.reject();
    await consumer.reject();
    if (route === idle) {
      await must(bus, "POST", `${idle}/dead-letters/replay`);
      await consumer.consume(2);
    }
    await consumer.hangUp();
  }
  const other = await subscribe(bus, "other", [many], QUEUE);
  await settle(bus, other, "reject", 150);
  await must(bus, "POST", `${other}/dead-letters/replay`);
  await must(bus, "POST", `${own}/dead-letters/replay`);

  await open(own);
  await expect(diagnosisOf(page)).toContainText("2 events are waiting");
  await expect(page.getByRole("row", { name: /replayed dead letters/ }).getByRole("cell").nth(2)).toHaveText("2");
  await open(idle);
  await expect(diagnosisOf(page)).toHaveText(/^Idle/);
});

test("a queue with healthy workers and one delayed event is working", async ({ page, bus, open, inspect }) => {
  const type = await createType(bus, bus.name("parcel.ready"));
  await publish(bus, type, 0, 6);
  const route = await subscribe(bus, "packing", [type], QUEUE);
  await open(route);
  await expect(diagnosisOf(page)).toContainText(/^UnattendedNo worker has been seen to ask/);

  const leases = await lease(bus, route, 6);
  await acknowledge(bus, route, leases.slice(0, 1), { action: "release", seconds: 600 });
  await acknowledge(bus, route, leases.slice(3), { action: "accept" });
  for (const [term, value] of Object.entries({ Open: "3", Leased: "2", Deferred: "1" })) await expect(fact(page, term)).toHaveText(value);
  await acknowledge(bus, route, leases.slice(1, 3), { action: "accept" });
  await expect(fact(page, "Leased")).toHaveText("0");
  await expect(diagnosisOf(page)).toContainText(/^Working.*Put off until later: 1 event/);
  await expect(fact(page, "A worker last asked")).toHaveText(/just now|s ago/);
  await inspect("subscription-queue");
});

test("a consumer that crashes on event 7 gets its whole batch shown", async ({ page, bus, open, inspect }) => {
  const type = await createType(bus, bus.name("order.placed"));
  await publish(bus, type, 0, 12);
  const route = await subscribe(bus, "billing", [type]);
  for (const committed of [1, 0]) {
    const consumer = await connect(bus, route, "batch_limit=5");
    await consumer.consume(committed);
    await consumer.batch();
    await consumer.hangUp();
  }
  await open(route);
  await expect(diagnosisOf(page)).toContainText(/^Failing2 streams in a row ended/);
  await expect(page.getByText("may fail on any of them")).toBeVisible();
  for (const n of [5, 6, 7, 8, 9, 9]) {
    await expect(page.locator("pre")).toContainText(`"n": ${n},`);
    await expect(page.getByText(`Event ${n - 4} of 5`)).toBeVisible();
    if (n === 7) await inspect("subscription-batch");
    await button(page, "Next in the batch").click({ force: true });
  }
});

test("an admin who may not list letters is told that they were not checked", async ({ page, bus, provider, open }) => {
  const type = await createType(bus, bus.name("salary.paid"), { authorization: { admins: users(ADMIN), readers: users(ADMIN, "payroll"), writers: EVERYONE } });
  await publish(bus, type, 0, 1);
  const route = await subscribe(bus, "payroll", [type], { ...QUEUE, authorization: { admins: users(ADMIN), readers: users("payroll") } });
  const headers = { authorization: `Bearer ${await provider?.token("payroll")}` };
  const { items } = await must(bus, "POST", `${route}/receive`, { wait_seconds: 10 }, headers);
  await must(bus, "POST", `${route}/acks`, { items: [{ receipt: items[0].receipt, action: "reject" }] }, headers);

  await open(`/subscriptions?type=${type}`);
  await expect(page.locator("tbody tr")).toHaveText([/Not checked/]);
  await open(route);
  await expect(diagnosisOf(page)).toHaveText(/^Not checkedIts dead letters were not checked/);
  await expect(fact(page, "Dead letters")).toHaveText("Not checked");
  await expect(page.getByRole("navigation", { name: "Tabs" }).getByRole("link")).toHaveText(["Overview", "Rewind", "Manage"]);
});

test("a frozen server gives a warning in place of the old state", async ({ page, freshBus: bus, open, inspect }) => {
  await page.clock.install();
  const route = await subscribe(bus, "billing", [await createType(bus, "order.placed")]);
  await connect(bus, route);
  for (const view of ["/subscriptions", route]) {
    await open(view, bus);
    await expect(page.locator(view === route ? ".subs-diagnosis" : "tbody")).toContainText("Caught up");
    await expect(page.getByText("Loading")).toHaveCount(0);
    bus.freeze();
    for (let seconds = 0; seconds < 40; seconds += 5) await page.clock.fastForward(5000);
    await expect(page.getByRole("alert")).toContainText(/Not current.*does not answer. What follows is from \d{4}-/);
    if (view === route) await inspect("subscription-stale");
    bus.thaw();
    await expect(page.getByRole("alert")).toBeHidden();
  }
});
