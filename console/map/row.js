// One row of the map: an event type between its publishers and its consumers.

import { path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { badge } from "../lib/ui.js";

/** @typedef {import("../lib/catalog.js").EventType} EventType */
/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {{ id: string, owning_application: string, consumer_group: string, event_types: string[], filter?: string, delivery?: { mode: string } }} Consumer */

const FIRST_NODES = 5;
const MORE_NODES = 50;

/**
 * @param {EventType} type
 * @returns {string[]} An application by its bare name, so that it meets its name as a publisher.
 */
export function writers(type) {
  return (type.authorization?.writers ?? []).map(({ data_type: kind, value }) => {
    if (kind === "*" && value === "*") return "Any caller";
    return kind === "service" || kind === "user" ? value : `${kind}:${value}`;
  });
}

/**
 * @param {EventType} type
 * @param {string[]} seen Those who have published.
 * @param {Consumer[]} consumers
 * @param {string} sought In lower case. Whoever has it comes first, and so is not among the hidden ones.
 * @returns {HTMLElement}
 */
export function mapRow(type, seen, consumers, sought) {
  const [from, to] = [h("ul", { class: "map-from", "aria-label": "Publishers" }), h("ul", { class: "map-to", "aria-label": "Consumers" })];
  const link = h("a", { href: path`#/types/${type.name}` }, type.name);
  const middle = h("div", { class: "map-type" }, h("div", { class: "map-node" }, h("h2", {}, link)));
  /** @type {<Item>(items: Item[], text: (item: Item) => string) => Item[]} */
  const soughtFirst = (items, text) => items.toSorted((a, b) => Number(text(b).toLowerCase().includes(sought)) - Number(text(a).toLowerCase().includes(sought)));
  const listed = writers(type);
  showNodes(from, soughtFirst([...new Set([...seen, type.owning_application, ...listed])], String), (name) =>
    node(
      !seen.includes(name),
      h("span", {}, name),
      seen.includes(name) && badge("good", "published"),
      listed.includes(name) && badge("plain", "listed writer"),
      name === type.owning_application && badge("plain", "owner"),
    ),
  );
  if (consumers.length) showNodes(to, soughtFirst(consumers, (one) => `${one.owning_application}\n${one.consumer_group}`), consumerNode);
  else fill(to, node(true, h("span", { class: "muted" }, "No subscriptions")));
  return h("section", { class: "map-row", "aria-label": type.name }, from, middle, to);
}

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
