// The first unconsumed event of a partition, read from the low-level stream so that no cursor moves.

import { ApiError, lines, path, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { items, jsonBlock, member } from "../lib/json.js";
import { card, deferred, empty } from "../lib/ui.js";
import { typeLink } from "./parts.js";

const PATIENCE_SECONDS = 3;

/**
 * @param {import("./observe.js").Subscription} subscription
 * @param {import("./observe.js").Partition} partition
 * @param {AbortSignal} signal
 * @returns {HTMLElement}
 */
export function nextEvent({ filter }, { name, event_type, partition, offset = "BEGIN" }, signal) {
  /** @type {(after: string) => Promise<Response>} */
  const open = (after) =>
    request("GET", path`/event-types/${event_type}/events`, {
      query: { filter, stream_limit: 1, stream_timeout: PATIENCE_SECONDS, batch_flush_timeout: 1 },
      headers: { "x-nakadi-cursors": JSON.stringify([{ partition, offset: after }]) },
      signal,
    });

  async function load() {
    const response = await open(offset).catch((error) => {
      if (!(error instanceof ApiError)) throw error;
      // Retention has overtaken the cursor, and the consumer too goes on from the oldest event.
      if (error.body?.oldest_usable_offset) return open("BEGIN");
      if (error.status === 403) return null;
      throw error;
    });
    if (!response) return empty("You may not read ", typeLink(event_type), ".");
    for await (const line of lines(response)) {
      const [event] = items(member(line, "events") ?? "[]");
      if (event) return [h("p", { class: "muted" }, "Offset ", h("code", {}, JSON.parse(line).cursor.offset)), jsonBlock(event)];
    }
    return empty(`No event that you may read${filter ? " and that passes the filter" : ""} follows the cursor.`);
  }

  return card(`Next event of ${name}`, deferred(load));
}
