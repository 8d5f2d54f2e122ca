// The subscriptions, a page at a time, with the worst of the page first.

import { ApiError, get, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { duration, number } from "../lib/format.js";
import { fewAtATime } from "../lib/tasks.js";
import { badge, card, empty, failure, field, heading, loading, table } from "../lib/ui.js";
import { diagnose, isStarted, rank } from "./diagnosis.js";
import { extended, histories, NO_HISTORY } from "./history.js";
import { countLetters, lagOf, modeOf, observe, oldestAge, parksEvents, total } from "./observe.js";
import { pageOf, pager, redraw, typeLinks } from "./parts.js";

const PAGE_SIZE = 50;
const LETTERS_LOOKED_AT = 5;
/** After what is known to be wrong, and before what is known to be well. */
const RANK_OF_UNKNOWN = 1.5;

/**
 * @typedef {import("./observe.js").Subscription} Subscription
 * @typedef {{ subscription: Subscription, state: import("../lib/dom.js").Child, rank: number, lag?: number, age?: number }} Row
 */

/**
 * @param {import("../lib/ui.js").Context} context
 * @returns {Promise<import("../lib/dom.js").Child>}
 */
export default async function list(context) {
  const [results, pages] = [h("div", { class: "stack subs-list" }), h("div", { class: "subs-slot" })];
  const progress = h("small", { class: "muted", role: "status" });
  let current = new AbortController();

  async function load() {
    current.abort();
    current = new AbortController();
    const signal = AbortSignal.any([current.signal, context.signal]);
    const filters = { owning_application: context.query.get("application"), event_type: context.query.get("type") };
    const offset = (pageOf(context) - 1) * PAGE_SIZE;
    fill(results, loading());
    fill(progress);
    try {
      /** @type {{ items: Subscription[], _links: { next?: unknown } }} */
      const page = await get("/subscriptions", { query: { ...filters, offset, limit: PAGE_SIZE }, signal });
      redraw(pages, pager(context, Boolean(page._links.next), load));
      if (!page.items.length) return fill(results, nothing(Boolean(offset || filters.owning_application || filters.event_type)));
      fill(progress, "Checking each subscription…");
      await showRows(results, page.items, signal);
      if (!signal.aborted) fill(progress, offset || page._links.next ? "Pages go from new to old. The worst of this page come first." : "The worst come first.");
    } catch (error) {
      if (!signal.aborted) fill(results, failure(error, load));
    }
  }

  /** @type {(name: string) => HTMLInputElement} */
  const input = (name) => h("input", { type: "search", value: context.query.get(name), autocapitalize: "none", spellcheck: "false" });
  const [application, type] = [input("application"), input("type")];
  /** @type {(event: Event) => void} */
  const onsubmit = (event) => {
    event.preventDefault();
    context.setQuery({ application: application.value.trim(), type: type.value.trim(), page: null });
    load();
  };
  const controls = [field("Application", application), field("Event type", type), h("button", {}, "Filter")];
  load();
  return [
    heading("Subscriptions", null, h("button", { type: "button", onclick: load }, "Refresh")),
    h("form", { class: "row end", role: "search", onsubmit }, controls),
    card(null, results, progress, pages),
  ];
}

/** @type {(isFiltered: boolean) => HTMLElement} */
const nothing = (isFiltered) =>
  isFiltered
    ? empty("No subscription matches. A filter takes a whole name.")
    : empty("There are no subscriptions yet. Make one with ", h("code", {}, "rioni subscription create TYPE --owner APPLICATION"), ".");

/**
 * @param {HTMLElement} place
 * @param {Subscription[]} subscriptions
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
async function showRows(place, subscriptions, signal) {
  /** @type {Row[]} */
  const rows = subscriptions.map((subscription) => ({ subscription, state: badge("plain", "Checking…"), rank: RANK_OF_UNKNOWN }));
  const seen = histories();
  const draw = () => signal.aborted || redraw(place, rowsTable(rows));
  draw();
  await fewAtATime(rows, signal, async (row) => {
    const { subscription } = row;
    try {
      const now = await observe(subscription, signal);
      const letters = parksEvents(subscription) ? await countLetters(subscription, LETTERS_LOOKED_AT, signal) : null;
      const [worst] = diagnose({ subscription, now, letters, history: extended(seen.get(subscription.id) ?? NO_HISTORY, now) });
      const lag = now.partitions.some(isStarted) ? total(now.partitions, lagOf) : undefined;
      Object.assign(row, { state: badge(worst.tone, worst.state), rank: rank(worst), lag, age: oldestAge(now.partitions) });
    } catch (error) {
      row.state = error instanceof ApiError && error.status === 403 ? badge("plain", "Not allowed") : badge("warn", "No stats");
    }
    draw();
  });
  // Once, so that rows do not keep moving under the pointer.
  rows.sort((a, b) => a.rank - b.rank || (b.lag ?? 0) - (a.lag ?? 0));
  draw();
}

/** @type {(rows: Row[]) => HTMLElement} */
const rowsTable = (rows) =>
  table(
    "Subscriptions",
    ["Application and group", "State", ["Event types", "optional"], ["Mode", "optional"], ["Lag", "number"], ["Oldest", "number optional"]],
    rows.map(({ subscription, state, lag, age }) => [
      h("a", { href: path`#/subscriptions/${subscription.id}` }, h("strong", {}, subscription.owning_application), ` / ${subscription.consumer_group}`),
      state,
      typeLinks(subscription.event_types, 2),
      modeOf(subscription),
      lag === undefined ? "–" : number(lag),
      lag && age ? duration(age) : "–",
    ]),
  );
