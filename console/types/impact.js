// What a change of schema would break: a counterexample, stored events, and filters.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { jsonBlock } from "../lib/json.js";
import { table } from "../lib/ui.js";

/**
 * @typedef {object} Impact
 * @property {number} events_checked
 * @property {number} events_refused
 * @property {{ partition: string, offset: string, detail: string }[]} refused_events
 * @property {{ subscription_id: string, paths: string[] }[]} broken_filters
 */

/**
 * @param {{ counterexample?: unknown, impact?: Impact }} verdict A dry run's reply, or its refusal.
 * @returns {import("../lib/dom.js").Child}
 */
export function evidence({ counterexample, impact }) {
  const proof = counterexample !== undefined && [
    h("h2", {}, "Counterexample"),
    h("p", { class: "muted" }, "One version of the schema takes this, and the other refuses it."),
    jsonBlock(JSON.stringify(counterexample)),
  ];
  if (!impact) return proof;
  const { events_checked: checked, events_refused: refused, refused_events: examples, broken_filters: filters } = impact;
  const sample = checked ? `Of the newest ${count(checked, "event")}, the new schema would refuse ${refused ? number(refused) : "none"}.` : "There are no stored events to try it on.";
  const filterRows = filters.map(({ subscription_id: id, paths }) => [h("a", { href: path`#/subscriptions/${id}` }, id), h("code", {}, paths.join(", ") || "–")]);
  return [
    proof,
    h("h2", {}, "Impact"),
    h("p", {}, sample, filters.length ? ` It breaks the filter of ${count(filters.length, "subscription")}.` : " It breaks no subscription's filter."),
    examples.length > 0 && table("Refused events", ["Partition", ["Offset", "optional"], "Cause"], examples.map((one) => [one.partition, h("code", {}, one.offset), one.detail])),
    filters.length > 0 && table("Broken filters", ["Subscription", "No longer declared"], filterRows),
  ];
}
