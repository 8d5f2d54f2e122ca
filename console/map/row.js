// One row of the map: an event type between its publishers and its consumers.

import { ApiError, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { badge } from "../lib/ui.js";
import { recentPublishers } from "./publishers.js";

/** @typedef {import("../lib/catalog.js").EventType} EventType */
/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {{ id: string, owning_application: string, consumer_group: string, event_types: string[], filter?: string, delivery?: { mode: string } }} Consumer */

const FIRST_NODES = 5;
const MORE_NODES = 50;

/**
 * @param {EventType} type
 * @returns {string[]} An application by its bare name, so that it meets its `published_by`.
 */
export function writers(type) {
  return (type.authorization?.writers ?? []).map(({ data_type: kind, value }) => {
    if (kind === "*" && value === "*") return "Any caller";
    return kind === "service" || kind === "user" ? value : `${kind}:${value}`;
  });
}

/**
 * @param {EventType} type
 * @param {Consumer[]} consumers
 * @returns {{ element: HTMLElement, observe: (signal: AbortSignal) => Promise<void> }} `observe` adds who was seen publishing.
 */
export function mapRow(type, consumers) {
  const [from, to] = [h("ul", { class: "map-from", "aria-label": "Publishers" }), h("ul", { class: "map-to", "aria-label": "Consumers" })];
  const note = h("small", { class: "muted" }, "Reading its newest events…");
  const link = h("a", { href: path`#/types/${type.name}` }, type.name);
  const middle = h("div", { class: "map-type" }, h("div", { class: "map-node" }, h("h2", {}, link), note));
  const showPublishers = (/** @type {string[]} */ seen) => {
    const listed = writers(type);
    const names = [...new Set([...seen, type.owning_application, ...listed])];
    showNodes(from, names, (name) =>
      node(
        !seen.includes(name),
        h("span", {}, name),
        seen.includes(name) && badge("good", "published"),
        listed.includes(name) && badge("plain", "listed writer"),
        name === type.owning_application && badge("plain", "owner"),
      ),
    );
  };
  showPublishers([]);
  if (consumers.length) showNodes(to, consumers, consumerNode);
  else fill(to, node(true, h("span", { class: "muted" }, "No subscriptions")));

  /** @type {(signal: AbortSignal) => Promise<string>} */
  const look = async (signal) => {
    // Whatever `metadata` these have is the sender's own word.
    if (type.category === "undefined") return "Its category records no publisher";
    const seen = await recentPublishers(type, signal);
    if (!seen) return "No events";
    showPublishers(seen);
    return `${count(seen.length, "publisher")} in its newest events`;
  };
  return {
    element: h("section", { class: "map-row", "aria-label": type.name }, from, middle, to),
    observe: async (signal) => fill(note, await look(signal).catch(whyUnknown)),
  };
}

/** @type {(error: Error) => string} */
const whyUnknown = (error) =>
  error instanceof ApiError && error.status === 403 ? "You may not read its events" : `Its events cannot be read. ${error.message}`;

/** @type {(dashed: boolean, ...children: Child[]) => HTMLElement} */
const node = (dashed, ...children) => h("li", { class: dashed && "map-dashed" }, h("div", { class: "map-node" }, children));

/** @type {(consumer: Consumer) => HTMLElement} */
const consumerNode = ({ id, owning_application: owner, consumer_group: group, filter, delivery }) =>
  node(
    false,
    h("a", { href: path`#/subscriptions/${id}` }, owner, group !== "default" && h("span", { class: "muted" }, ` / ${group}`)),
    filter && badge("plain", "filtered"),
    badge("info", delivery?.mode ?? "stream"),
  );

/**
 * Shows the first few, and a button for more.
 * @template Item
 * @param {HTMLElement} list
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} render
 * @param {number} [shown]
 * @returns {void}
 */
function showNodes(list, items, render, shown = FIRST_NODES) {
  const more = () => {
    showNodes(list, items, render, shown + MORE_NODES);
    const firstNew = /** @type {HTMLElement} */ (list.children[shown]);
    firstNew.tabIndex = -1;
    firstNew.focus();
  };
  const rest = items.length - shown;
  const button = rest > 0 && h("li", {}, h("button", { type: "button", onclick: more }, `${number(rest)} more`));
  fill(list, items.slice(0, shown).map(render), button);
}
