// What the page has seen of a subscription. The bus keeps no history, so the browser's tab does.

import { keyOf, lagOf } from "./observe.js";

const STORED = "rioni.lag";
const MAX_SAMPLES = 300;
const MAX_AGE_MS = 30 * 60_000;
const MAX_SUBSCRIPTIONS = 5;
const MAX_STREAMS = 10;

/**
 * @typedef {{ at: number, lag: Record<string, number> }} Sample Partitions without lag are left out.
 * @typedef {{ offset: string, since: number, streams: string[] }} Standstill A cursor that has events waiting behind it.
 * @typedef {{ samples: Sample[], still: Record<string, Standstill> }} History
 */

/** @type {History} */
export const NO_HISTORY = { samples: [], still: {} };

/**
 * @param {History} history
 * @param {import("./observe.js").Observation} observation
 * @returns {History}
 */
export function extended(history, { at, partitions }) {
  const recent = history.samples.filter((sample) => sample.at < at && at - sample.at < MAX_AGE_MS);
  /** @type {Sample} */
  const sample = { at, lag: {} };
  /** @type {History["still"]} */
  const still = {};
  for (const partition of partitions.filter(lagOf)) {
    const [key, offset] = [keyOf(partition), partition.offset];
    sample.lag[key] = lagOf(partition);
    if (offset === undefined) continue;
    const before = history.still[key];
    const { since, streams } = before?.offset === offset ? before : { since: at, streams: [] };
    still[key] = { offset, since, streams: [...new Set([...streams, partition.stream_id])].filter(Boolean).slice(-MAX_STREAMS) };
  }
  return { samples: [...recent, sample].slice(-MAX_SAMPLES), still };
}

/** @returns {[string, History][]} The latest first. */
function stored() {
  try {
    return JSON.parse(sessionStorage.getItem(STORED) ?? "[]");
  } catch {
    return [];
  }
}

/** @returns {Map<string, History>} By the subscription's id. */
export function histories() {
  return new Map(stored());
}

/**
 * @param {string} id
 * @param {History} history
 * @returns {void}
 */
export function keep(id, history) {
  const all = [[id, history], ...stored().filter(([other]) => other !== id)];
  try {
    sessionStorage.setItem(STORED, JSON.stringify(all.slice(0, MAX_SUBSCRIPTIONS)));
  } catch {
    // Full or switched off: the chart then starts anew after a reload.
  }
}
