// All subscriptions, the worst first. The server searches and sorts them.

import { get, path } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { ago, count, duration, number } from "../lib/format.js";
import { live } from "../lib/live.js";
import { card, empty, field, heading, loading, table } from "../lib/ui.js";
import { STATES, stateBadge, titleOf, toneOf } from "./health.js";
import { modeOf } from "./observe.js";
import { pageOf, pager, typeLinks } from "./parts.js";

const PAGE_SIZE = 50;
const REFRESH_MS = 5000;
const TYPING_MS = 150;

/**
 * @typedef {import("./observe.js").Subscription & { health: import("./health.js").Health }} Listed
 * @typedef {{ items: Listed[], total: number, states: Record<string, number>, _links: { next?: unknown } }} Page
 */

/**
 * @param {import("../lib/ui.js").Context} context
 * @returns {Promise<import("../lib/dom.js").Child>}
 */
export default async function list(context) {
  const { query } = context;
  const [results, pages] = [h("div", { class: "stack subs-list fades" }, loading()), h("div", { class: "subs-slot" })];
  const chips = h("div", { class: "row subs-slot subs-chips fades", role: "group", "aria-label": "States" });
  const total = h("span", { role: "status" });

  const { warning, refresh } = live(REFRESH_MS, context.signal, async (signal) => {
    const conditions = { search: query.get("q"), state: query.get("state"), owning_application: query.get("application"), event_type: query.get("type") };
    const offset = (pageOf(context) - 1) * PAGE_SIZE;
    /** @type {Page} */
    const page = await get("/subscriptions", { query: { ...conditions, sort: "health", offset, limit: PAGE_SIZE }, signal });
    const isNarrowed = offset > 0 || Object.values(conditions).some(Boolean);
    redraw(total, count(page.total, "subscription"), page.total > 1 && ", the worst first");
    redraw(chips, stateChips(page.states), ["application", "type"].map(conditionChip));
    redraw(results, page.items.length ? rowsTable(page.items) : empty(isNarrowed ? "No subscription matches." : "There are no subscriptions yet."));
    redraw(pages, pager(context, Boolean(page._links.next), refresh));
  });

  /** @type {(changes: Record<string, string | null>) => void} */
  const narrow = (changes) => {
    context.setQuery({ ...changes, page: null });
    refresh();
  };
  /** @type {(counts: Page["states"]) => HTMLElement[]} */
  function stateChips(counts) {
    const shown = [...STATES.keys()].filter((state) => counts[state] || state === query.get("state"));
    return shown.map((state) => {
      const isChosen = state === query.get("state");
      const attributes = { type: "button", class: toneOf(state), "data-key": state, "aria-pressed": String(isChosen) };
      return h("button", { ...attributes, onclick: () => narrow({ state: isChosen ? null : state }) }, `${titleOf(state)} ${number(counts[state] ?? 0)}`);
    });
  }
  /** @type {(name: string) => HTMLElement | false} */
  const conditionChip = (name) =>
    query.has(name) && h("button", { type: "button", class: "plain", "aria-pressed": "true", onclick: () => narrow({ [name]: null }) }, `Only the ${name} ${query.get(name)}`);

  const search = h("input", { type: "search", value: query.get("q"), maxlength: 200, autocapitalize: "none", spellcheck: "false" });
  let typing = 0;
  search.addEventListener("input", () => {
    context.setQuery({ q: search.value.trim(), page: null });
    clearTimeout(typing);
    typing = setTimeout(refresh, TYPING_MS);
  });
  refresh();
  return [
    heading("Subscriptions", total, h("a", { class: "button primary", href: "#/new-subscription" }, "New subscription")),
    warning,
    card(null, h("div", { role: "search" }, field("Search by any name or id", search)), chips, results, pages),
  ];
}

/** @type {(items: Listed[]) => HTMLElement} */
const rowsTable = (items) =>
  table(
    "Subscriptions",
    ["Subscription", "State", ["Lag", "number"], ["Oldest", "number optional"], ["Last commit", "number optional"]],
    items.map(({ health, ...one }) => [
      [
        h("a", { href: path`#/subscriptions/${one.id}` }, h("strong", {}, one.owning_application), ` / ${one.consumer_group}`),
        h("small", { class: "muted" }, `${modeOf(one)} of `, typeLinks(one.event_types, 2)),
      ],
      [stateBadge(health), !["good", "plain"].includes(toneOf(health.state)) && h("small", { class: "muted optional" }, health.cause)],
      health.unconsumed_events === undefined ? "–" : number(health.unconsumed_events),
      health.oldest_waiting_seconds === undefined ? "–" : duration(health.oldest_waiting_seconds * 1000),
      health.last_commit_at ? ago(health.last_commit_at, health.measured_at) : "–",
    ]),
  );
