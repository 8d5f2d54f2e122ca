// An event type at a glance.

import { get, path } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { duration, number, time } from "../lib/format.js";
import { live } from "../lib/live.js";
import { badge, card, deferred, empty, facts, loading, table } from "../lib/ui.js";
import { stateBadge } from "../subscriptions/health.js";
import { traffic } from "./traffic.js";

/** @typedef {import("../lib/catalog.js").EventType} EventType */

const MAX_SUBSCRIPTIONS = 50;
const REFRESH_MS = 10_000;

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {EventType} type
 * @returns {import("../lib/dom.js").Child}
 */
export function overview(context, type) {
  const subscribe = h("a", { class: "button", href: path`#/new-subscription?type=${type.name}` }, "Subscribe");
  return [
    card("Settings", facts(settings(type))),
    deferred(() => traffic(context, type.name)),
    card(null, h("div", { class: "row spread" }, h("h2", {}, "Subscriptions"), subscribe), subscriptions(type.name, context.signal)),
    card("Publishers", deferred(() => publishers(type.name, context.signal))),
  ];
}

/**
 * @param {EventType & { audience?: string, labels?: Record<string, string> }} type
 * @returns {[string, import("../lib/dom.js").Child][]}
 */
function settings(type) {
  const { source } = type;
  const keys = type.partition_key_fields.length ? ` of ${type.partition_key_fields.join(", ")}` : "";
  const version = `${type.schema.version} (${type.schema.type === "avro_schema" ? "Avro" : "JSON"})`;
  const who = (/** @type {"admins" | "readers" | "writers"} */ role) =>
    type.authorization?.[role].map(({ data_type, value }) => h("div", {}, `${data_type}:${value}`));
  const toTheMinute = (/** @type {string} */ moment) => time(moment).replace(/:\d\d UTC$/, " UTC");
  const labels = Object.entries(type.labels ?? {}).map(([key, value]) => [badge("plain", `${key}=${value}`), " "]);
  /** @type {[string, import("../lib/dom.js").Child][]} */
  const all = [
    ["Category", type.category],
    ["Schema", h("a", { href: path`#/types/${type.name}/schema` }, version)],
    ["Compatibility", type.compatibility_rule ?? type.compatibility_mode],
    ["Source topic", source && `${source.topic} on ${source.storage}${source.publishing ? "" : ", read only"}`],
    ["Schema registry", source?.schema_registry],
    ["Invalid records", source && (source.invalid_records === "wrap" ? "Delivered wrapped" : "Passed over")],
    ["Partitioning", (source?.publishing ?? true) && type.partition_strategy + keys],
    ["Cleanup", !source && type.cleanup_policy],
    ["Retention", type.cleanup_policy !== "compact" && (type.options.retention_time < 0 ? "Unlimited" : duration(type.options.retention_time))],
    ["Audience", type.audience],
    ["Admins", who("admins")],
    ["Writers", who("writers")],
    ["Readers", who("readers")],
    ["Labels", labels.length > 0 && labels],
    ["Created", toTheMinute(type.created_at)],
    ["Changed", toTheMinute(type.updated_at)],
  ];
  return all.filter(([, value]) => value);
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
function subscriptions(name, signal) {
  const place = h("div", { class: "stack fades" }, loading());
  const { warning, refresh } = live(REFRESH_MS, signal, async (until) => {
    const { items } = await get("/subscriptions", { query: { event_type: name, sort: "health", limit: MAX_SUBSCRIPTIONS + 1 }, signal: until });
    redraw(place, subscriptionTable(name, items));
  });
  refresh();
  return [warning, place];
}

/**
 * @param {string} name
 * @param {any[]} items
 */
function subscriptionTable(name, items) {
  if (items.length === 0) return empty("No subscription reads this event type.");
  const rows = items.slice(0, MAX_SUBSCRIPTIONS).map((one) => [
    h("a", { href: path`#/subscriptions/${one.id}` }, one.owning_application),
    one.consumer_group,
    one.delivery?.mode ?? "stream",
    stateBadge(one.health),
    one.health.unconsumed_events === undefined ? "–" : number(one.health.unconsumed_events),
  ]);
  return [
    table("Subscriptions", ["Application", "Group", ["Delivery", "optional"], "State", ["Lag", "number"]], rows),
    items.length > MAX_SUBSCRIPTIONS &&
      h("p", {}, `These are the worst ${MAX_SUBSCRIPTIONS}. `, h("a", { href: path`#/subscriptions?type=${name}` }, "See all")),
  ];
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
async function publishers(name, signal) {
  /** @type {{ items: { name: string, last_published_at: string }[] }} */
  const { items } = await get("/publishers", { query: { event_type: name }, signal });
  if (items.length === 0) return empty("Nobody has been seen publishing through the bus in the last 30 days.");
  return table("Publishers", ["Caller", ["Last seen", "number"]], items.map((one) => [one.name, time(one.last_published_at)]));
}
