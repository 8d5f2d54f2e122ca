// The API reference, from the document that this server gives.

import { BASE, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import * as session from "../lib/session.js";
import { card, empty, field, heading } from "../lib/ui.js";
import { loadApi, prose } from "./document.js";
import { operationView, signature } from "./operation.js";

/** @typedef {import("./document.js").Operation} Operation */
/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {import("../lib/ui.js").Context} Context */

/** What most callers need comes first. Other tags follow in the document's order. */
const FIRST_TAGS = ["event-types", "events", "subscriptions", "dead-letters", "schemas", "partitions"];

/**
 * @param {Context} context
 * @returns {Promise<Child>}
 */
export default async function (context) {
  const api = await loadApi(context.signal);
  const [id] = context.params;
  if (!id) return overview(api, context);
  const operation = api.operations.find(({ operationId }) => operationId === id);
  if (operation) return operationView(operation, api.schemas, Boolean(await session.token()));
  return [heading("No such operation"), empty(h("a", { href: "#/reference" }, "Go to all operations"))];
}

/**
 * @param {import("./document.js").Api} api
 * @param {Context} context
 * @returns {Child}
 */
function overview({ description, operations }, context) {
  const results = h("div", { class: "stack" });
  const found = h("span", { class: "muted", role: "status" });
  const search = h("input", { type: "search", value: context.query.get("q"), placeholder: "Such as: post cursors" });
  const show = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const matches = operations.filter((operation) => words.every((word) => searchText(operation).includes(word)));
    const groups = Map.groupBy(matches, ({ tags }) => tags?.[0] ?? "other");
    const tags = [...new Set([...FIRST_TAGS, ...groups.keys()])].filter((tag) => groups.has(tag));
    fill(found, count(matches.length, "operation"));
    fill(results, tags.length ? tags.map((tag) => group(tag, groups.get(tag) ?? [])) : card(null, empty("Nothing matches.")));
  };
  search.addEventListener("input", () => {
    context.setQuery({ q: search.value });
    show();
  });
  show();
  return [
    heading("API reference", prose(description), h("a", { class: "button", href: `${BASE}/openapi.json` }, "OpenAPI document")),
    h("div", { class: "row end" }, field("Search", search), found),
    results,
  ];
}

/** @type {(operation: Operation) => string} */
const searchText = ({ method, route, operationId, summary, description, tags = [], parameters = [] }) =>
  [method, route, operationId, summary, description, ...tags, ...parameters.map(({ name }) => name)].join(" ").toLowerCase();

/**
 * @param {string} tag
 * @param {Operation[]} operations
 * @returns {HTMLElement}
 */
function group(tag, operations) {
  const links = operations.map((operation) =>
    h("li", {}, h("a", { href: path`#/reference/${operation.operationId}` }, signature(operation), " ", h("span", {}, prose(operation.summary)))),
  );
  return card(tag.charAt(0).toUpperCase() + tag.slice(1).replaceAll("-", " "), h("ul", { class: "api-list" }, links));
}
