// Cursor arithmetic, which the server does: offsets are opaque.

import { call, path } from "../lib/api.js";

/**
 * @param {string} name
 * @param {[partition: string, from: string, to: string][]} spans Offsets, `BEGIN`, `END` or times.
 * @param {AbortSignal} signal
 * @returns {Promise<number[]>}
 */
export async function distances(name, spans, signal) {
  const body = spans.map(([partition, from, to]) => ({
    initial_cursor: { partition, offset: from },
    final_cursor: { partition, offset: to },
  }));
  /** @type {{ distance: number }[]} */
  const reply = await call("POST", path`/event-types/${name}/cursor-distances`, { body, signal });
  return reply.map(({ distance }) => Math.max(distance, 0));
}

/**
 * Cursors that stand about `wanted` events before the end, in all.
 * @param {import("../lib/catalog.js").EventType} type
 * @param {number} wanted
 * @param {AbortSignal} signal
 * @returns {Promise<{ partition: string, offset: string }[]>}
 */
export async function nearTheEnd(type, wanted, signal) {
  const partitions = Array.from({ length: type.partition_count }, (_, index) => String(index));
  const kept = await distances(type.name, partitions.map((partition) => [partition, "BEGIN", "END"]), signal);
  const each = Math.ceil(wanted / partitions.length);
  const body = partitions.map((partition, index) =>
    kept[index] > each ? { partition, offset: "END", shift: -each } : { partition, offset: "BEGIN", shift: 0 },
  );
  return call("POST", path`/event-types/${type.name}/shifted-cursors`, { body, signal });
}
