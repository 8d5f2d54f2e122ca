// Who publishes and who consumes each event type.

import { get } from "../lib/api.js";
import { eventTypes, isBusOwn } from "../lib/catalog.js";
import { fill, h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { empty, failure, field, heading, notice, paged } from "../lib/ui.js";
import { mapRow, writers } from "./row.js";

/** @typedef {import("../lib/catalog.js").EventType} EventType */
/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {import("../lib/ui.js").Context} Context */
/** @typedef {import("./row.js").Consumer} Consumer */

const PAGE_ROWS = 25;
const MAX_SUBSCRIPTIONS = 20_000;

/**
 * @param {Context} context
 * @returns {Promise<Child>}
 */
export default async function (context) {
  const [types, { byType, warning }, published] = await Promise.all([eventTypes(), findConsumers(context), get("/publishers", { signal: context.signal })]);
  const publishers = Map.groupBy(/** @type {{ event_type: string, name: string }[]} */ (published.items), (one) => one.event_type);
  /** @type {(type: EventType) => string[]} */
  const seen = (type) => (publishers.get(type.name) ?? []).map(({ name }) => name).sort();
  const title = heading("Map", "Who publishes each event type, and who subscribes to it.");
  if (types.every(({ name }) => isBusOwn(name))) {
    return [title, h("div", { class: "card" }, empty("There are no event types yet. ", h("a", { href: "#/new-type" }, "Create one"), "."))];
  }
  const searchable = types.map((type) => {
    const consumers = (byType.get(type.name) ?? []).flatMap((one) => [one.owning_application, one.consumer_group]);
    return { type, text: [type.name, type.owning_application, ...seen(type), ...writers(type), ...consumers].join("\n").toLowerCase() };
  });

  const results = h("div", { class: "card" });
  const found = h("span", { class: "muted", role: "status" });
  const search = h("input", { type: "search", value: context.query.get("q"), placeholder: "Type, publisher or consumer" });

  /** @type {(shown: EventType[], wanted: string) => Child} */
  const showRows = (shown, wanted) => {
    const rows = shown.map((type) => mapRow(type, seen(type), byType.get(type.name) ?? [], wanted));
    const titles = ["Publishers", "Event type", "Consumers"].map((text) => h("span", {}, text));
    return h("div", {}, h("div", { class: "map-head", "aria-hidden": "true" }, titles), rows);
  };

  const show = () => {
    const wanted = search.value.trim().toLowerCase();
    const matches = searchable.filter(({ type, text }) => (wanted ? text.includes(wanted) : !isBusOwn(type.name))).map(({ type }) => type);
    fill(found, count(matches.length, "event type"));
    fill(results, matches.length ? paged(context, matches, PAGE_ROWS, (shown) => showRows(shown, wanted)) : empty("Nothing matches."));
  };
  search.addEventListener("input", () => {
    context.setQuery({ q: search.value, page: null });
    show();
  });
  show();

  const legend =
    "Solid lines lead from those who have published in the last 30 days, and dashed ones from other owners and listed writers. " +
    "Readers without a subscription are not shown, nor who has published to a type that you may not view.";
  return [title, h("div", { class: "row end" }, field("Search", search), found), warning, results, h("p", { class: "muted" }, legend)];
}

/**
 * The map is still of use without them, so a failure only gives a warning.
 * @param {Context} context
 * @returns {Promise<{ byType: Map<string, Consumer[]>, warning: Child }>}
 */
async function findConsumers({ signal, reload }) {
  /** @type {Consumer[]} */
  const all = [];
  /** @type {Child} */
  let warning = null;
  try {
    let next = "/subscriptions?token=new&limit=1000";
    while (next && all.length < MAX_SUBSCRIPTIONS) {
      const page = await get(next, { signal });
      all.push(...page.items);
      next = page.items.length ? page._links.next?.href : "";
    }
    if (next) warning = notice("warn", `Only ${number(all.length)} subscriptions are shown`);
  } catch (error) {
    warning = failure(new Error(`Consumers are missing below. ${/** @type {Error} */ (error).message}`), reload);
  }
  all.sort((one, other) => one.owning_application.localeCompare(other.owning_application) || one.consumer_group.localeCompare(other.consumer_group));
  /** @type {Map<string, Consumer[]>} */
  const byType = new Map();
  for (const consumer of all) {
    for (const name of consumer.event_types) {
      if (!byType.get(name)?.push(consumer)) byType.set(name, [consumer]);
    }
  }
  return { byType, warning };
}
