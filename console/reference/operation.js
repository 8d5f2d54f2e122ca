// One operation: what it takes, what it answers, and how to call it.

import { fill, h } from "../lib/dom.js";
import { jsonBlock } from "../lib/json.js";
import { action, badge, card, heading } from "../lib/ui.js";
import { curlCommand } from "./curl.js";
import { prose } from "./document.js";
import { bodySchema, folded, memberRow } from "./schema.js";

/** @typedef {import("./document.js").Operation} Operation */
/** @typedef {import("./document.js").Schemas} Schemas */
/** @typedef {import("../lib/dom.js").Child} Child */

/** @type {Record<string, import("../lib/ui.js").Tone>} */
const TONES = { GET: "info", POST: "good", DELETE: "bad", 2: "good", 4: "warn", 5: "bad" };

/** @type {(operation: Operation) => Child} */
export const signature = ({ method, route }) =>
  h("span", { class: "api-signature" }, badge(TONES[method] ?? "warn", method), " ", h("code", {}, route.split(/(?=\/)/).map((part) => [h("wbr"), part])));

/**
 * @param {Operation} operation
 * @param {Schemas} schemas
 * @param {boolean} signedIn
 * @returns {Child}
 */
export function operationView(operation, schemas, signedIn) {
  const { parameters = [], requestBody: body } = operation;
  const bodies = Object.entries(body?.content ?? {}).map(([mediaType, { schema = {}, example }]) => [bodySchema(mediaType, schema, schemas), exampleView(example)]);
  const replies = Object.entries(operation.responses).map(([status, reply], index) => replyView(status, reply, schemas, index === 0));
  const parts = h(
    "div",
    { class: "stack" },
    parameters.length > 0 && card("Parameters", h("ul", { class: "api-members" }, parameters.map((one) => memberRow(one, schemas)))),
    body && card("Body", body.description?.split("\n\n").map((paragraph) => h("p", {}, prose(paragraph))), bodies),
    card("Replies", h("div", { class: "api-replies" }, replies)),
  );
  return [
    heading(operation.summary.replace(/\.$/, ""), signature(operation), h("a", { href: "#/reference" }, "All operations")),
    operation.description?.split("\n\n").map((paragraph) => h("p", {}, prose(paragraph))),
    h("div", { class: "api-operation" }, commandCard(curlCommand(operation, signedIn && Boolean(operation.security?.length))), parts),
  ];
}

/**
 * @param {string} status
 * @param {import("./document.js").Reply} reply
 * @param {Schemas} schemas
 * @param {boolean} open
 * @returns {HTMLElement}
 */
function replyView(status, { description, content = {}, headers = {} }, schemas, open) {
  const title = [badge(TONES[status.charAt(0)] ?? "plain", status), " ", prose(description)];
  if (!Object.keys({ ...content, ...headers }).length) return h("p", {}, title);
  const render = () => {
    const rows = Object.entries(headers).map(([name, header]) => memberRow({ ...header, name, in: "header" }, schemas));
    const bodies = Object.entries(content).map(([mediaType, { schema = {}, example }]) => [bodySchema(mediaType, schema, schemas), exampleView(example)]);
    return [rows.length > 0 && h("ul", { class: "api-members" }, rows), bodies];
  };
  return folded(title, render, open);
}

/** @type {(example: unknown) => Child} */
const exampleView = (example) =>
  example !== undefined && [h("h3", {}, "Example"), typeof example === "string" ? h("pre", {}, example) : jsonBlock(JSON.stringify(example))];

/**
 * @param {string} command
 * @returns {HTMLElement}
 */
function commandCard(command) {
  const report = h("div", { class: "muted", role: "status" });
  const copy = () => navigator.clipboard.writeText(command).then(() => fill(report, "Copied."));
  // A page has a clipboard only over HTTPS or on loopback.
  const button = isSecureContext && h("div", { class: "row" }, action("Copy", report, copy), report);
  return card("With curl", h("pre", { class: "api-command" }, command), button);
}
