// Searches an event type's events, a step at a time.

import { path, request, warningsOf } from "./api.js";
import { items, member } from "./json.js";

const TOO_LARGE = '"This event is too large to show. Read it with a stream."';

/**
 * @typedef {{ partition: string, offset: string, time_ms: number, value: string }} StoredEvent `value` is its exact text.
 * @typedef {{ partition: string, after: string, through: string }} Range
 * @typedef {{ events: StoredEvent[], searched: number, remaining: number, rest: Range[], filter_failures: number, last_filter_failure?: string, warnings: string[] }} Step
 */

/**
 * @param {string} type
 * @param {{ filter?: string, from?: string, rest?: Range[], limit: number }} body
 * @param {AbortSignal} signal
 * @returns {Promise<Step>}
 */
export async function searchStep(type, body, signal) {
  const response = await request("POST", path`/event-types/${type}/search`, { body: { ...body, logical_types: true }, signal, changes: false });
  const text = await response.text();
  const { items: found, ...progress } = JSON.parse(text);
  const events = items(member(text, "items") ?? "[]").map((item, index) => {
    const { partition, offset, appended_at } = found[index];
    return { partition, offset, time_ms: Date.parse(appended_at), value: member(item, "event") ?? TOO_LARGE };
  });
  return { ...progress, events, warnings: warningsOf(response) };
}
