// Registers each schema of schemas.json under its key, and has the parser judge the document.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { DiagnosticSeverity, Parser } from "@asyncapi/parser";

const CATEGORIES = ["undefined", "business", "data"];
const bus = process.env.RIONI_URL;
/** @type {Record<string, object>} */
const schemas = JSON.parse(readFileSync("schemas.json", "utf8"));

/** @type {(name: string, category: string, schema: object, mode: string) => Promise<void>} */
async function create(name, category, schema, mode) {
  const reply = await fetch(`${bus}/event-types`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({
      name,
      owning_application: 'shop "one"',
      category,
      compatibility_mode: mode,
      enrichment_strategies: category === "undefined" ? [] : ["metadata_enrichment"],
      schema: { type: "json_schema", schema: JSON.stringify(schema) },
    }),
  });
  assert.equal(reply.status, 201, `${name}: ${await reply.text()}`);
}

/** @param {string} text */
async function parse(text) {
  const { document, diagnostics } = await new Parser().parse(text);
  const faults = diagnostics
    .filter(({ severity }) => severity === DiagnosticSeverity.Error)
    .map(({ path, message }) => `${path.join("/")}: ${message}`);
  return { document, faults };
}

/** @type {string[]} */
const names = [];
for (const [key, schema] of Object.entries(schemas)) {
  for (const category of CATEGORIES) {
    const name = category === "undefined" ? key : `${key}.${category}`;
    await create(name, category, schema, key.startsWith("closed") ? "compatible" : "forward");
    names.push(name);
  }
}

const text = await (await fetch(`${bus}/asyncapi.json`)).text();
const { document, faults } = await parse(text);
assert.deepEqual(faults, []);
assert.ok(document);
for (const name of names) {
  assert.equal(document.channels().get(name)?.address(), `/event-types/${name}/events`);
  assert.ok(document.operations().get(`publish.${name}`)?.isReceive());
  assert.ok(document.operations().get(`stream.${name}`)?.isSend());
}
const message = document.operations().get("publish.tree.business")?.messages().all()[0];
assert.equal(message?.payload()?.properties()?.price.allOf()?.[0].exclusiveMinimum(), 0);

const spoiled = JSON.parse(await (await fetch(`${bus}/asyncapi.json?event_type=tree`)).text());
spoiled.components.schemas.tree.definitions.price.exclusiveMinimum = true;
assert.notDeepEqual((await parse(JSON.stringify(spoiled))).faults, []);

console.log(`${names.length} event types in five drafts with no error, resolve references, refuse a spoiled copy`);
