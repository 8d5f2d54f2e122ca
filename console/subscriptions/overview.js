// The lag over time, who holds each partition, and the event at which one is stuck.

import { lineChart } from "../lib/chart.js";
import { fill, h } from "../lib/dom.js";
import { count, duration, number, time } from "../lib/format.js";
import { badge, card, empty, facts, table } from "../lib/ui.js";
import { isStarted } from "./diagnosis.js";
import { nextEvent } from "./next-event.js";
import { ageOf, keyOf, lagOf, modeOf, total } from "./observe.js";
import { redraw } from "./parts.js";
import { webhookCard } from "./webhook.js";

const MAX_LINES = 8;
const MAX_ROWS = 100;

/**
 * @typedef {import("./observe.js").Partition} Partition
 * @typedef {import("./detail.js").State} State
 */

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {import("./detail.js").Watched} watched
 * @returns {import("../lib/dom.js").Child}
 */
export default function overview(context, watched) {
  const unknown = () => h("div", { class: "stack" }, empty("There are no stats."));
  const [chart, rows] = [unknown(), unknown()];
  const event = h("div", { class: "subs-slot", tabindex: -1 });
  let shown = "";

  /** @type {(state: State) => void} */
  function showEvent({ now, findings }) {
    const asked = now.partitions.find((one) => keyOf(one) === context.query.get("partition") && hasNext(one));
    const blamed = findings.flatMap((finding) => finding.partitions ?? []).filter(hasNext);
    const partition = asked ?? blamed.find((one) => shown.startsWith(`${keyOf(one)}@`)) ?? blamed.sort((a, b) => ageOf(b) - ageOf(a))[0];
    const position = partition ? `${keyOf(partition)}@${partition.offset}` : "";
    if (position !== shown) fill(event, partition && nextEvent(watched.subscription, partition, context.signal));
    shown = position;
  }

  let latest = /** @type {State | null} */ (null);
  /** @type {(partition: Partition) => void} */
  const pick = (partition) => {
    context.setQuery({ partition: keyOf(partition) });
    if (latest) showEvent(latest);
    event.focus();
  };
  watched.onSample((state) => {
    latest = state;
    redraw(chart, lagChart(state));
    redraw(rows, partitionTable(state, pick));
    showEvent(state);
  });
  return [
    modeOf(watched.subscription) === "webhook" && webhookCard(watched),
    h("div", { class: "subs-columns" }, h("div", { class: "stack" }, card("Lag", chart), card("Partitions", rows)), event),
    h("div", { class: "subs-facts" }, card("Settings", settings(watched.subscription))),
  ];
}

/** @type {(partition: Partition) => boolean} */
const hasNext = (partition) => lagOf(partition) > 0 && partition.offset !== undefined;

/**
 * Those furthest behind, in their own order, so that rows and colours keep their places.
 * @param {Partition[]} partitions
 * @param {number} most
 * @returns {Partition[]}
 */
function furthestBehind(partitions, most) {
  const chosen = new Set([...partitions].sort((a, b) => lagOf(b) - lagOf(a)).slice(0, most));
  return partitions.filter((one) => chosen.has(one));
}

/** @type {(state: State) => import("../lib/dom.js").Child} */
function lagChart({ now, history }) {
  if (!now.partitions.some(isStarted)) return empty("There is no lag until the start is fixed.");
  /** @type {import("../lib/chart.js").Series[]} */
  const series = furthestBehind(now.partitions, MAX_LINES).map((one) => ({
    name: one.name,
    points: history.samples.map(({ at, lag }) => [at, lag[keyOf(one)] ?? 0]),
  }));
  const which = now.partitions.length > MAX_LINES ? ` The chart has the ${MAX_LINES} partitions furthest behind.` : "";
  const note = `${count(total(now.partitions, lagOf), "unconsumed event")} in all, sampled while this page is open.${which}`;
  return [lineChart("Unconsumed events over time", series), h("small", { class: "muted" }, note)];
}

/** @type {(state: State, pick: (partition: Partition) => void) => import("../lib/dom.js").Child} */
function partitionTable({ subscription, now, findings }, pick) {
  const hasStreams = modeOf(subscription) === "stream";
  const tones = new Map([...findings].reverse().flatMap(({ tone, partitions = [] }) => partitions.map((one) => [one, tone])));
  const rows = furthestBehind(now.partitions, MAX_ROWS).map((one) => {
    const [tone, lag] = [tones.get(one), isStarted(one) ? number(lagOf(one)) : "–"];
    const name = one.name.replace(/^partition /, "");
    const peek = { type: "button", class: "subs-link", "aria-label": `Show the next event of ${one.name}`, onclick: () => pick(one) };
    return [
      [name, one.lost_events ? [" ", badge("warn", `${number(one.lost_events)} lost`)] : null],
      hasStreams ? holder(one) : h("code", {}, one.offset ?? "–"),
      tone ? badge(tone, lag) : lag,
      lagOf(one) && one.consumer_lag_seconds !== undefined ? duration(ageOf(one)) : "–",
      hasNext(one) && h("button", peek, "Show"),
    ];
  });
  /** @type {Parameters<typeof table>[1]} */
  const columns = ["Partition", hasStreams ? "Stream" : ["Cursor", "optional"], ["Lag", "number"], ["Oldest", "number"], ["Next", "number"]];
  const notes = [
    now.delivery && `${count(now.delivery.open_events, "event")} open, ${number(now.delivery.leased_events)} of them being delivered.`,
    now.partitions.length > MAX_ROWS && `These are the ${MAX_ROWS} of ${number(now.partitions.length)} partitions that are furthest behind.`,
  ];
  return [table("Partitions", columns, rows), notes.map((note) => note && h("small", { class: "muted" }, note))];
}

/** @type {(partition: Partition) => import("../lib/dom.js").Child} */
function holder({ stream_id, state, assignment_type }) {
  if (!stream_id) return h("span", { class: "muted" }, "none");
  const id = h("code", { title: stream_id }, stream_id.slice(0, 8), h("span", { class: "subs-rest" }, stream_id.slice(8)));
  return [id, state === "reassigning" && [" ", badge("warn", "handing over")], assignment_type === "direct" && [" ", badge("plain", "claimed")]];
}

/** @type {(subscription: import("./observe.js").Subscription) => import("../lib/dom.js").Child} */
function settings({ id, created_at, read_from, read_from_time, filter }) {
  return facts([
    ["Created", time(created_at)],
    ["Read from", read_from_time ? time(read_from_time) : read_from],
    ["Filter", filter ? h("code", {}, filter) : "none"],
    ["Id", h("code", {}, id)],
  ]);
}
