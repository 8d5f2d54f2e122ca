// The publish rate and the partitions, from how offsets move. That counts every node's events.

import { get, path } from "../lib/api.js";
import { lineChart } from "../lib/chart.js";
import { fill, h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { live } from "../lib/live.js";
import { pause } from "../lib/tasks.js";
import { card, facts, paged, table } from "../lib/ui.js";
import { distances } from "./offsets.js";

/** @typedef {{ partition: string, oldest_available_offset: string, newest_available_offset: string }} Partition */
/** @typedef {Partition & { kept: number, added: number }} Measured */

const HOUR_MS = 3_600_000;
const SAMPLE_MS = 3000;
/** Each is a search by time in the log, so more partitions get a coarser past. */
const MAX_LOOKUPS = 240;
const MIN_STEPS = 4;
const PAGE_SIZE = 32;

/**
 * @param {import("../lib/ui.js").Context} context
 * @param {string} name
 */
export async function traffic(context, name) {
  const { signal } = context;
  let last = await measure(name, [], signal);
  const past = await lastHour(name, last, signal);
  let points = past?.points ?? [];
  /** @type {number | null} Of the latest sample. */
  let seconds = null;

  const rate = h("div", { class: "stack fades" });
  // Only the cells change, so that the focus stays where it is.
  const cells = last.partitions.map(() => [h("span", { class: "mono" }), h("span", { class: "mono" }), h("span"), h("span")]);
  const show = () => {
    const latest = seconds === null ? "…" : `${number(points.at(-1)?.[1] ?? 0)} a second`;
    const total = sum(last.partitions.map(({ kept }) => kept));
    fill(
      rate,
      facts([
        ["Now", latest],
        ["The hour before", past ? count(past.total, "event") : "Too many partitions to look back"],
        ["Kept", count(total, "event")],
      ]),
      lineChart("Events published each second", [{ name: "Events a second", points }]),
    );
    for (const [index, row] of cells.entries()) {
      const { oldest_available_offset: oldest, newest_available_offset: newest, kept, added } = last.partitions[index];
      const texts = [kept ? oldest : "–", kept ? newest : "–", number(kept), seconds === null ? "…" : number(added / seconds)];
      for (const [column, cell] of row.entries()) if (cell.textContent !== texts[column]) fill(cell, texts[column]);
    }
  };
  const { warning, refresh } = live(SAMPLE_MS, signal, async (until) => {
    const next = await measure(name, last.partitions, until);
    if (next.partitions.length !== cells.length) return context.reload();
    seconds = (next.at - last.at) / 1000;
    points = points.filter(([at]) => at >= next.at - HOUR_MS);
    points.push([next.at, sum(next.partitions.map(({ added }) => added)) / seconds]);
    last = next;
    show();
  });
  show();
  pause(SAMPLE_MS, signal).then(refresh);

  const rows = cells.map((row, index) => [last.partitions[index].partition, ...row]);
  /** @type {(string | [string, string])[]} */
  const columns = ["Partition", ["Oldest offset", "optional"], ["Newest offset", "optional"], ["Kept", "number"], ["A second", "number"]];
  const note = h("small", { class: "muted" }, "Counted in offsets, so tombstones and gaps count too.");
  return [
    card("Publish rate", warning, rate),
    card("Partitions", paged(context, rows, PAGE_SIZE, (shown) => table("Partitions", columns, shown)), note),
  ];
}

/** @param {number[]} values */
function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/**
 * @param {string} name
 * @param {Partition[]} before
 * @param {AbortSignal} signal
 * @returns {Promise<{ at: number, partitions: Measured[] }>}
 */
async function measure(name, before, signal) {
  /** @type {Partition[]} */
  const now = await get(path`/event-types/${name}/partitions`, { query: { with_markers: true }, signal });
  const at = Date.now();
  /** @type {[string, string, string][]} */
  const spans = now.flatMap(({ partition, newest_available_offset: newest }, index) => [
    [partition, "BEGIN", newest],
    [partition, before[index]?.newest_available_offset ?? newest, newest],
  ]);
  const found = await distances(name, spans, signal);
  return { at, partitions: now.map((one, index) => ({ ...one, kept: found[2 * index], added: found[2 * index + 1] })) };
}

/**
 * @param {string} name
 * @param {{ at: number, partitions: Partition[] }} now
 * @param {AbortSignal} signal
 * @returns {Promise<{ total: number, points: [number, number][] } | null>}
 */
async function lastHour(name, { at, partitions }, signal) {
  const steps = Math.min(Math.floor(MAX_LOOKUPS / partitions.length), 60);
  if (steps < MIN_STEPS) return null;
  const stepMs = HOUR_MS / steps;
  const starts = Array.from({ length: steps }, (_, step) => at - HOUR_MS + step * stepMs);
  /** @type {[string, string, string][]} */
  const spans = starts.flatMap((start) =>
    partitions.map((one) => /** @type {[string, string, string]} */ ([one.partition, new Date(start).toISOString(), one.newest_available_offset])),
  );
  const found = await distances(name, spans, signal);
  const since = (/** @type {number} */ step) => sum(found.slice(step * partitions.length, (step + 1) * partitions.length));
  return { total: since(0), points: starts.map((start, step) => [start + stepMs, ((since(step) - since(step + 1)) * 1000) / stepMs]) };
}
