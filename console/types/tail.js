// Events as they arrive, or a search of those that are kept.

import { fill, h } from "../lib/dom.js";
import { parseTime } from "../lib/times.js";
import { card, failure, field } from "../lib/ui.js";
import { liveEvents } from "./live-events.js";
import { searchResults } from "./search-results.js";

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {import("../lib/catalog.js").EventType} type
 * @returns {import("../lib/dom.js").Child}
 */
export function tail(context, type) {
  const input = (/** @type {string} */ name, /** @type {string} */ placeholder) =>
    h("input", { class: "mono", value: context.query.get(name), placeholder, spellcheck: "false", autocapitalize: "off" });
  const [filterInput, fromInput] = [input("filter", "event.total > 100"), input("from", "")];
  const results = h("section", { class: "card" });
  let shown = new AbortController();

  const followNew = () => {
    fromInput.value = filterInput.value.trim() && "now";
    start();
  };

  function start() {
    shown.abort();
    shown = new AbortController();
    const signal = AbortSignal.any([context.signal, shown.signal]);
    const [filter, word] = [filterInput.value.trim(), fromInput.value.trim().toLowerCase()];
    try {
      const time = ["", "begin", "now"].includes(word) ? undefined : parseTime(fromInput.value);
      // As a fixed time, so that a link shows the same events later.
      context.setQuery({ filter, from: time ?? word });
      const isLive = word === "now" || !(word || filter);
      fill(results, isLive ? liveEvents(type, filter, word === "now", signal) : searchResults(type, { filter: filter || undefined, from: time }, followNew, signal));
    } catch (error) {
      fill(results, failure(error));
    }
  }

  start();
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    start();
  };
  const controls = h(
    "form",
    { class: "tail-controls", onsubmit },
    field("Filter", filterInput, "A CEL expression over event. By itself, it searches all events."),
    field("From", fromInput, "10m, 2026-01-15 9:00 (UTC), begin or now."),
    h("button", { class: "primary" }, "Apply"),
  );
  return [card(null, controls), results];
}
