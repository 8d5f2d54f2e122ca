// The figures behind the state, the lag over time, who holds each partition, and the events at which one is stuck.

import { lineChart } from "../lib/chart.js";
import { fill, h, redraw } from "../lib/dom.js";
import { ago, duration, number, time } from "../lib/format.js";
import { badge, card, empty, facts, loading, table } from "../lib/ui.js";
import { findingsOf, toneOf } from "./health.js";
import { nextEvents } from "./next-event.js";
import { ageOf, isStarted, keyOf, lagOf, modeOf, observe } from "./observe.js";
import { webhookCard } from "./webhook.js";

const MAX_ROWS = 100;
const MAX_OWN_SAMPLES = 1200;

/**
 * @typedef {import("./observe.js").Partition} Partition
 * @typedef {import("../lib/dom.js").Child} Child
 * @typedef {object} Sampled
 * @property {import("./observe.js").Subscription} subscription
 * @property {import("./health.js").Health} health
 * @property {Map<string, number | undefined>} batchLimits By partition.
 *
 * @typedef {Sampled & import("./observe.js").Observation} State
 */

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {import("./detail.js").Watched} watched
 * @returns {Child}
 */
export default function overview(context, watched) {
  const { subscription } = watched;
  const part = () => h("div", { class: "stack fades" }, loading());
  const [figures, chart, rows] = [part(), part(), part()];
  const event = h("div", { class: "subs-slot", tabindex: -1 });
  const webhook = modeOf(subscription) === "webhook" ? webhookCard(watched) : null;
  /** @type {[number, number][]} What this page has seen since the server's last sample. */
  let recent = [];
  let shown = "";
  /** @type {State} */
  let latest;

  /** @type {(state: State) => void} */
  function showEvents({ partitions, health, batchLimits }) {
    /** @type {(key: string | null) => Partition[]} */
    const find = (key) => partitions.filter((one) => keyOf(one) === key && hasNext(one));
    const blamed = findingsOf(health).flatMap((finding) => finding.partitions ?? []).flatMap((place) => find(keyOf(place)));
    const [partition] = [...find(context.query.get("partition")), ...blamed.filter((one) => shown.startsWith(`${keyOf(one)}@`)), ...blamed];
    const batchLimit = (partition && batchLimits.get(keyOf(partition))) ?? subscription.delivery?.batch_limit ?? 1;
    const position = partition ? `${keyOf(partition)}@${partition.offset} ${batchLimit}` : "";
    if (position !== shown) fill(event, partition && nextEvents(subscription, partition, batchLimit, context.signal));
    shown = position;
  }

  /** @type {(partition: Partition) => void} */
  const pick = (partition) => {
    context.setQuery({ partition: keyOf(partition) });
    showEvents(latest);
    event.focus();
  };

  watched.onSample(async ({ health, history, partitions }, signal) => {
    /** @type {[number, number][]} */
    const points = history.map(({ at, unconsumed_events }) => [Date.parse(at), unconsumed_events]);
    recent = recent.filter(([at]) => at > (points.at(-1)?.[0] ?? 0)).slice(-MAX_OWN_SAMPLES);
    if (health.unconsumed_events !== undefined) recent.push([Date.parse(health.measured_at), health.unconsumed_events]);
    points.push(...recent);
    redraw(chart, points.length ? lineChart("Lag over time", [{ name: "Unconsumed events", points }]) : empty("No lag has been measured."));

    const batchLimits = new Map(partitions.map((one) => [keyOf(one), one.batch_limit]));
    latest = { ...(await observe(subscription, signal)), subscription, health, batchLimits };
    redraw(figures, figuresOf(latest));
    redraw(rows, partitionTable(latest, pick));
    showEvents(latest);
    await webhook?.show(latest, signal);
  });
  return [
    h("div", { class: "subs-facts" }, card(null, figures)),
    webhook?.element,
    h("div", { class: "subs-columns" }, h("div", { class: "stack" }, card("Lag", chart), card("Partitions", rows)), event),
    h("div", { class: "subs-facts" }, card("Settings", settings(subscription))),
  ];
}

/** @type {(partition: Partition) => boolean} */
const hasNext = (partition) => lagOf(partition) > 0 && partition.offset !== undefined;

/** @type {(state: State) => Child} */
function figuresOf({ subscription, health, delivery }) {
  /** @type {(moment: string | undefined) => Child} */
  const when = (moment) => (moment ? h("span", { title: time(moment) }, ago(moment, health.measured_at)) : "None recorded");
  /** @type {(value: number | undefined, otherwise?: string) => string} */
  const figure = (value, otherwise = "–") => (value === undefined ? otherwise : number(value));
  /** @type {[string, Child][]} */
  const all = [
    ["Unconsumed", figure(health.unconsumed_events)],
    ["Oldest waiting", health.oldest_waiting_seconds === undefined ? "–" : duration(health.oldest_waiting_seconds * 1000)],
    ["Open", delivery && number(delivery.open_events)],
    ["Leased", delivery && number(delivery.leased_events)],
    ["Deferred", delivery && figure(health.deferred_events)],
    ["Dead letters", figure(health.dead_letters, "Not checked")],
    [delivery ? "Last accepted or parked" : "Last commit", when(health.last_commit_at)],
    ["A worker last asked", modeOf(subscription) === "queue" && when(health.last_asked_at)],
  ];
  return facts(all.filter(([, value]) => value));
}

/**
 * Those furthest behind, in their own order, so that rows keep their places.
 * @param {Partition[]} partitions
 * @param {number} most
 * @returns {Partition[]}
 */
function furthestBehind(partitions, most) {
  const chosen = new Set([...partitions].sort((a, b) => lagOf(b) - lagOf(a)).slice(0, most));
  return partitions.filter((one) => chosen.has(one));
}

/** @type {(state: State, pick: (partition: Partition) => void) => Child} */
function partitionTable({ subscription, partitions, health }, pick) {
  const hasStreams = modeOf(subscription) === "stream";
  const tones = new Map(findingsOf(health).reverse().flatMap(({ state, partitions: blamed = [] }) => blamed.map((one) => [keyOf(one), toneOf(state)])));
  const rows = furthestBehind(partitions, MAX_ROWS).map((one) => {
    const [tone, lag] = [tones.get(keyOf(one)), isStarted(one) ? number(lagOf(one)) : "–"];
    const name = one.name.replace(/^partition /, "");
    const peek = { type: "button", class: "subs-link", "aria-label": `Show the next event of ${one.name}`, onclick: () => pick(one) };
    return [
      [name, missed(one)],
      hasStreams ? holder(one) : h("code", {}, one.offset ?? "–"),
      tone ? badge(tone, lag) : lag,
      lagOf(one) && one.consumer_lag_seconds !== undefined ? duration(ageOf(one)) : "–",
      hasNext(one) && h("button", peek, "Show"),
    ];
  });
  /** @type {Parameters<typeof table>[1]} */
  const columns = ["Partition", hasStreams ? "Stream" : ["Cursor", "optional"], ["Lag", "number"], ["Oldest", "number"], ["Next", "number"]];
  const notes = [
    partitions.length > MAX_ROWS && `These are the ${MAX_ROWS} of ${number(partitions.length)} partitions that are furthest behind.`,
    partitions.map((one) => one.last_filter_failure && `The filter last failed in ${one.name} at ${one.last_filter_failure}`).find(Boolean),
    partitions.map((one) => one.last_invalid_record && `The last invalid record of ${one.name} is at ${one.last_invalid_record}`).find(Boolean),
  ];
  return [table("Partitions", columns, rows), notes.map((note) => note && h("small", { class: "muted" }, note))];
}

/** @type {(partition: Partition) => Child} */
function missed({ lost_events, filter_failures, invalid_records }) {
  const counts = Object.entries({ lost: lost_events, "failed the filter": filter_failures, invalid: invalid_records });
  return counts.map(([what, amount]) => amount !== undefined && [" ", badge("warn", `${number(amount)} ${what}`)]);
}

/** @type {(partition: Partition) => Child} */
function holder({ stream_id, state, assignment_type }) {
  if (!stream_id) return h("span", { class: "muted" }, "none");
  const id = h("code", { title: stream_id }, stream_id.slice(0, 8), h("span", { class: "subs-rest" }, stream_id.slice(8)));
  return [id, state === "reassigning" && [" ", badge("warn", "handing over")], assignment_type === "direct" && [" ", badge("plain", "claimed")]];
}

/** @type {(subscription: import("./observe.js").Subscription) => Child} */
function settings({ id, created_at, read_from, read_from_time, filter }) {
  return facts([
    ["Created", time(created_at)],
    ["Read from", read_from_time ? time(read_from_time) : read_from],
    ["Filter", filter ? h("code", {}, filter) : "none"],
    ["Id", h("code", {}, id)],
  ]);
}
