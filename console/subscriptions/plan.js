// Turns a rewind's target into fixed cursors, and counts what moving there replays or skips.

import { call, get, path } from "../lib/api.js";
import { fewAtATime } from "../lib/tasks.js";
import { keyOf, routeOf } from "./observe.js";

/**
 * @typedef {import("./observe.js").Cursor} Cursor
 * @typedef {import("./observe.js").Subscription} Subscription
 * @typedef {{ cursor: Cursor, replayed: number, skipped: number }} Move
 */

/**
 * @param {Subscription} subscription
 * @param {string} target `BEGIN`, `END` or a time.
 * @param {AbortSignal} signal
 * @returns {Promise<Move[]>} One for each partition.
 */
export async function planRewind(subscription, target, signal) {
  /** @type {{ items: Cursor[] }} */
  const committed = await get(`${routeOf(subscription)}/cursors`, { signal });
  const offsets = new Map([...subscription.initial_cursors, ...committed.items].map((cursor) => [keyOf(cursor), cursor.offset]));
  // Without a cursor, a partition stands where it would start.
  const start = committed.items.length || subscription.read_from !== "end" ? (subscription.read_from_time ?? "BEGIN") : "END";
  /** @type {Map<string, Move[]>} */
  const moves = new Map();
  await fewAtATime(subscription.event_types, signal, async (event_type) => {
    /** @type {(partition: string) => string} */
    const current = (partition) => offsets.get(keyOf({ event_type, partition })) ?? start;
    moves.set(event_type, await planType(event_type, current, target, signal));
  });
  signal.throwIfAborted();
  return subscription.event_types.flatMap((name) => moves.get(name) ?? []);
}

/**
 * @param {string} event_type
 * @param {(partition: string) => string} current
 * @param {string} target
 * @param {AbortSignal} signal
 * @returns {Promise<Move[]>}
 */
async function planType(event_type, current, target, signal) {
  const route = path`/event-types/${event_type}`;
  /** @type {{ partition: string, newest_available_offset: string }[]} */
  const partitions = await get(`${route}/partitions`, { query: { with_markers: true }, signal });
  const anchors = partitions.map(({ partition, newest_available_offset }) => ({ partition, offset: newest_available_offset }));
  /** @type {(from: (partition: string) => string) => Promise<number[]>} */
  const distancesToAnchors = async (from) => {
    const body = anchors.map((anchor) => ({ initial_cursor: { ...anchor, offset: from(anchor.partition) }, final_cursor: anchor }));
    /** @type {{ distance: number }[]} */
    const found = await call("POST", `${route}/cursor-distances`, { body, signal });
    return found.map(({ distance }) => distance);
  };
  // Offsets are opaque and the log moves on, so all is measured from one fixed cursor in each partition.
  const targets = await distancesToAnchors(() => target);
  const [nows, begins] = [await distancesToAnchors(current), await distancesToAnchors(() => "BEGIN")];
  const body = anchors.map((anchor, index) => ({ ...anchor, shift: -(targets[index] ?? 0) }));
  /** @type {{ partition: string, offset: string }[]} */
  const cursors = await call("POST", `${route}/shifted-cursors`, { body, signal });
  return cursors.map(({ partition, offset }, index) => {
    // What retention has taken would not have been delivered anyway.
    const forward = Math.min(nows[index] ?? 0, begins[index] ?? 0) - (targets[index] ?? 0);
    return { cursor: { event_type, partition, offset }, replayed: Math.max(-forward, 0), skipped: Math.max(forward, 0) };
  });
}
