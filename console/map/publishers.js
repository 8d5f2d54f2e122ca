// Finds out who published an event type's newest events.

import { call, lines, path, request } from "../lib/api.js";

/** Events may be large, so few are read. */
const SAMPLE_EVENTS = 24;
const SAMPLE_PARTITIONS = 12;

/**
 * @param {import("../lib/catalog.js").EventType} type
 * @param {AbortSignal} signal
 * @returns {Promise<string[] | null>} Sorted names, or null if it has no events.
 */
export async function recentPublishers(type, signal) {
  const route = path`/event-types/${type.name}`;
  const starts = Array.from({ length: type.partition_count }, (_, index) => ({ partition: String(index), offset: "BEGIN" }));
  /** @type {{ partition: string, newest_available_offset: string, unconsumed_events: number }[]} */
  const sizes = await call("POST", `${route}/cursors-lag`, { body: starts, signal });
  const fullest = sizes
    .filter((size) => size.unconsumed_events > 0)
    .sort((one, other) => other.unconsumed_events - one.unconsumed_events)
    .slice(0, SAMPLE_PARTITIONS);
  if (!fullest.length) return null;

  const shifts = fullest.map((size) => ({
    partition: size.partition,
    offset: size.newest_available_offset,
    shift: -Math.min(size.unconsumed_events, Math.floor(SAMPLE_EVENTS / fullest.length)),
  }));
  const cursors = await call("POST", `${route}/shifted-cursors`, { body: shifts, signal });
  const stream = await request("GET", `${route}/events`, {
    // Offsets have gaps, so fewer events may come than the limit. The timeout ends the stream then.
    query: { stream_limit: shifts.reduce((sum, { shift }) => sum - shift, 0), stream_timeout: 1, batch_flush_timeout: 1 },
    headers: { "x-nakadi-cursors": JSON.stringify(cursors) },
    signal,
  });
  /** @type {Set<string>} */
  const names = new Set();
  for await (const line of lines(stream)) {
    for (const event of JSON.parse(line).events ?? []) {
      const name = event.metadata?.published_by;
      if (typeof name === "string") names.add(name);
    }
  }
  return [...names].sort();
}
