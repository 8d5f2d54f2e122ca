// Reads an event type's stream, and goes on where it was after any break.
// It asks for Server-Sent Events because their ids hold the position; an EventSource could not send a token.

import { ApiError, lines, path, request } from "../lib/api.js";
import { pause } from "../lib/tasks.js";

const BATCH_LIMIT = 50;
/** Keep-alives come each second, so this much silence is a dead connection. */
const SILENCE_MS = 8000;
const RETRY_MS = 1000;

/**
 * @typedef {import("../lib/search.js").StoredEvent} StoredEvent
 * @typedef {{ filter: string, last: number, id?: string }} Place It starts `last` offsets before the end of each partition.
 * @typedef {object} Listener
 * @property {(events: StoredEvent[], filterFailure?: string) => void} batch
 * @property {() => void} connected
 * @property {(cause: string) => void} interrupted
 */

/**
 * Runs until the signal is aborted, and moves `place` along. Throws if the server refuses for good.
 * @param {import("../lib/catalog.js").EventType} type
 * @param {Place} place
 * @param {Listener} listener
 * @param {AbortSignal} signal
 */
export async function follow(type, place, listener, signal) {
  while (!signal.aborted) {
    try {
      await readOnce(type, place, listener, signal);
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof ApiError && error.status >= 400 && error.status < 500 && error.status !== 429) throw error;
      listener.interrupted(error instanceof ApiError ? error.message : "The server does not answer, so new events may be missing here.");
    }
    await pause(RETRY_MS * (1 + Math.random()), signal);
  }
}

/** @type {typeof follow} */
async function readOnce(type, place, listener, signal) {
  const silence = new AbortController();
  let timer = setTimeout(() => silence.abort(), SILENCE_MS);
  try {
    const response = await request("GET", path`/event-types/${type.name}/events`, {
      query: { event_format: "records", logical_types: true, batch_limit: BATCH_LIMIT, batch_flush_timeout: 1, filter: place.filter, last: place.last },
      headers: { accept: "text/event-stream", ...(place.id && { "last-event-id": place.id }) },
      signal: AbortSignal.any([signal, silence.signal]),
    });
    /** @type {Record<string, string>} */
    let message = {};
    for await (const line of lines(response)) {
      if (signal.aborted) return;
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), SILENCE_MS);
      const [, name, value] = /^(\w*):? ?(.*)$/s.exec(line) ?? [];
      message[name] = value;
      // Each message ends with its one line of data.
      if (name !== "data") continue;
      const data = JSON.parse(value);
      place.id = message.id ?? place.id;
      if (message.event === "problem") throw new ApiError(503, data.detail);
      if (message.event === "start") listener.connected();
      else listener.batch((data.events ?? []).map((/** @type {any} */ record) => stored(data.cursor.partition, record)), data.info?.debug);
      message = {};
    }
  } finally {
    clearTimeout(timer);
  }
}

/**
 * @param {string} partition
 * @param {any} record Its value is the event's exact text, or `{"base64": ...}` if it is not text.
 * @returns {StoredEvent}
 */
function stored(partition, { offset, time_ms, value }) {
  return { partition, offset, time_ms, value: typeof value === "string" ? value : JSON.stringify(value ?? null) };
}
