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
  const reply = await call("POST", path`/event-types/${name}/cursor-distances`, { body, signal, changes: false });
  return reply.map(({ distance }) => Math.max(distance, 0));
}
