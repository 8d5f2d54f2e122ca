import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "./fixtures.js";
import { ADMIN } from "./provider.js";

/** @import { Page } from "@playwright/test" */

/**
 * Runs the command that the page shows, as a user would who pastes it.
 * @param {Page} page
 * @param {string} [token]
 */
async function paste(page, token) {
  const command = await page.locator(".api-command").innerText();
  return (await promisify(execFile)("sh", ["-c", command], { env: { PATH: process.env.PATH, TOKEN: token } })).stdout;
}

test("the reference has every operation, and its commands work", async ({ page, freshBus: bus, provider, open, inspect }) => {
  const { paths } = (await bus.call("GET", "/openapi.json")).json;
  const operations = Object.values(paths).flatMap((methods) => Object.values(methods));
  await open("/reference", bus);
  await expect(page.locator(".api-list a")).toHaveCount(operations.length);
  await inspect("reference");

  await page.getByLabel("Search").fill("post IDEMPOTENCY-key publish");
  await page.reload();
  await expect(page.locator(".api-list a")).toHaveText([/Publish a batch/]);
  await page.locator(".api-list a").click();
  const body = page.locator(".card").filter({ has: page.getByRole("heading", { name: "Body" }) });
  await expect(body).toContainText(/business.*data_op.*undefined.*eid/s);
  await expect(body.locator("pre")).toContainText(/"occurred_at".*"total"/s);
  await inspect("reference-publish");
  await page.goBack();
  await page.getByLabel("Search").fill("no such thing at all");
  await expect(page.getByText("Nothing matches")).toBeVisible();
  await page.getByLabel("Search").fill("create_event_type");
  await page.locator(".api-list a").press("Enter");
  await expect(page).toHaveURL(/#\/reference\/create_event_type$/);
  await page.getByText("Members of SchemaInput").press("Enter");
  await expect(page.getByText("avro_schema", { exact: true })).toBeVisible();
  await inspect("reference-operation");

  const token = await provider?.token(ADMIN);
  expect(await paste(page, token)).toBe("");
  await open("/reference/get_event_type", bus);
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Get an event type");
  expect(JSON.parse(await paste(page, token)).name).toBe("order.placed");

  for (const { operationId, summary } of operations) {
    await page.evaluate((id) => (location.hash = `/reference/${id}`), operationId);
    await page.waitForFunction((title) => document.querySelector("h1")?.textContent === title, summary.replace(/\.$/, ""));
  }
  await open("/reference/nothing", bus);
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("No such operation");
});

test("a document with cycles, markup and quotes is shown as text, and quoted for the shell", async ({ page, bus, provider, open }) => {
  const text = "<img src=x onerror=alert(1)> it's $(echo run) `echo run` \\ \"";
  const document = (await bus.call("GET", "/openapi.json")).json;
  const operation = document.paths["/event-types"].post;
  const body = operation.requestBody.content["application/json"];
  const tree = { $ref: "#/components/schemas/Tree" };
  document.components.schemas.Tree = { type: "object", properties: { [text]: { type: "string" }, children: { type: "array", items: tree } } };
  operation.summary = text;
  operation.parameters = [];
  body.schema = tree;
  Object.assign(body.example, { name: bus.name("quoted"), owning_application: text });
  await page.route("**/openapi.json", (route) => route.fulfill({ json: document }));

  await open("/reference/create_event_type");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(text);
  await expect(page.locator(".api-name")).toHaveText([`${text}string`, "childrenarray of Treeas above"]);
  await paste(page, await provider?.token(ADMIN));
  expect((await bus.call("GET", `/event-types/${body.example.name}`)).json.owning_application).toBe(text);
});
