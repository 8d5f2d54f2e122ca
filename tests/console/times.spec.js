// The times that people type.

import { expect, test } from "./fixtures.js";
import { button, createType } from "./scenes.js";

const NOW = Date.parse("2026-12-25T19:00:00Z");

test("times are read as people write them", async ({ page, open }) => {
  await open();
  const read = (/** @type {string} */ typed) => page.evaluate(async ([text, now]) => (await import("/console/lib/times.js")).parseTime(text, now), [typed, NOW]);
  for (const [typed, expected] of [
    ["2026-12-25 9:00", "2026-12-25T09:00:00.000Z"],
    [" 2026-1-5  09:00:07.25 UTC ", "2026-01-05T09:00:07.250Z"],
    ["2026-12-25t09:00:00.123456789z", "2026-12-25T09:00:00.123Z"],
    ["2026-12-25T09:00:00-0530", "2026-12-25T14:30:00.000Z"],
    ["2026-12-25 19:50 +01:00", "2026-12-25T18:50:00.000Z"],
    ["2026-12-25 +01:00", "2026-12-24T23:00:00.000Z"],
    ["2028-02-29", "2028-02-29T00:00:00.000Z"],
    ["19:50 +01:00", "2026-12-25T18:50:00.000Z"],
    ["19:50", "2026-12-24T19:50:00.000Z"],
    ["3:00 GMT+9", "2026-12-25T18:00:00.000Z"],
    ["10m", "2026-12-25T18:50:00.000Z"],
    ["2 hours ago", "2026-12-25T17:00:00.000Z"],
  ]) {
    expect(await read(typed), typed).toBe(expected);
  }
  for (const [typed, cause] of [
    ["2026-02-30", "no such day"],
    ["2026-02-29 09:00", "no such day"],
    ["2026-13-01", "no such day"],
    ["0026-01-01", "no such day"],
    ["2026-12-25 24:00", "no clock"],
    ["9:60", "no clock"],
    ["9:00 +25:00", "no zone"],
    ["9:00 PM", "Such as"],
    ["25.12.2026", "Such as"],
    ["10 months", "Such as"],
    ["UTC", "Such as"],
    ["", "Such as"],
  ]) {
    await expect(read(typed), typed).rejects.toThrow(cause);
  }
});

test("a time field refuses a day that does not exist, and takes a zone", async ({ page, bus, open }) => {
  await open(`/types/${await createType(bus, bus.name("order.placed"))}/tail`);
  const apply = async (/** @type {string} */ text) => {
    await page.getByLabel("From").fill(text);
    await button(page, "Apply").click();
  };
  await apply("2026-02-30");
  await expect(page.getByRole("alert")).toContainText("no such day");
  await apply("2026-12-25 9:00");
  await expect(page.getByText("No event since 2026-12-25 09:00:00 UTC")).toBeVisible();
  await apply("19:50 +01:00");
  await expect(page.getByText(/No event since .* 18:50:00 UTC/)).toBeVisible();
});
