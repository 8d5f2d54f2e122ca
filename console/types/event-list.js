// A bounded list of events, in the order of their times.

import { h } from "../lib/dom.js";
import { items, jsonBlock } from "../lib/json.js";

/** @typedef {import("../lib/search.js").StoredEvent} StoredEvent */

const PREVIEW_LENGTH = 300;
/** However fast events come, the page changes only this often. */
const DRAW_MS = 100;

/**
 * @param {number} most It keeps the newest so many.
 * @param {boolean} isNewestFirst
 */
export function eventList(most, isNewestFirst) {
  const element = h("ol", { class: "events", "aria-label": "Events" });
  /** @type {{ event: StoredEvent, row?: HTMLElement }[]} The oldest first. */
  let entries = [];
  let isDue = false;

  // Rows that stay are not touched, so they stay open and keep the focus.
  const draw = () => {
    isDue = false;
    const sorted = isNewestFirst ? entries.toReversed() : entries;
    const rows = new Set(sorted.map((entry) => (entry.row ??= row(entry.event))));
    for (const old of element.querySelectorAll("li")) if (!rows.has(old)) old.remove();
    let next = element.firstElementChild;
    for (const one of rows) {
      if (one === next) next = one.nextElementSibling;
      else element.insertBefore(one, next);
    }
  };
  return {
    element,
    /** @param {StoredEvent[]} events */
    add(events) {
      entries = [...entries, ...events.map((event) => ({ event }))].sort((a, b) => a.event.time_ms - b.event.time_ms).slice(-most);
      if (!isDue) setTimeout(draw, DRAW_MS);
      isDue = true;
    },
  };
}

/** @param {StoredEvent} event */
function row({ partition, offset, time_ms, value }) {
  const summary = h(
    "summary",
    {},
    h("span", { class: "muted" }, new Date(time_ms).toISOString().slice(0, 23).replace("T", " ")),
    h("span", { class: "badge plain" }, h("span", { class: "hidden-label" }, "Partition "), partition),
    h("code", {}, preview(value)),
  );
  const details = h("details", {}, summary);
  const place = `Partition ${partition}, offset ${offset}`;
  details.addEventListener("toggle", () => details.append(h("p", { class: "muted" }, place), jsonBlock(value)), { once: true });
  return h("li", {}, details);
}

/**
 * Without `metadata`, which looks alike in all events and would fill the line.
 * @param {string} text
 */
function preview(text) {
  const parts = text.startsWith("{") ? items(text) : [];
  const members = parts.flatMap((key, at) => (at % 2 || key === '"metadata"' ? [] : `${key}: ${parts[at + 1]}`));
  return (members.join(", ") || text).slice(0, PREVIEW_LENGTH);
}
